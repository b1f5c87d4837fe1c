# SPDX-License-Identifier: MIT
# Serial programs that use corelend_call(), built as a user would build them. NAME-plain is the same
# program without corelend, and NAME-openmp is there where a parallel loop gives the same output.

SERIAL := tools/workloads/serial
SERIAL_WORKLOADS := $(patsubst $(SERIAL)/%.c,$(BUILD)/workloads/%,$(wildcard $(SERIAL)/*.c))
PLAIN_WORKLOADS := $(SERIAL_WORKLOADS:=-plain)
OPENMP_WORKLOADS := $(patsubst %,$(BUILD)/workloads/%-openmp,anneal compress darts lookup match sweep)
WORKLOADS += $(SERIAL_WORKLOADS) $(PLAIN_WORKLOADS) $(OPENMP_WORKLOADS)

$(BUILD)/obj/$(SERIAL)/%.o: PART_CFLAGS += -Wno-unknown-pragmas
$(BUILD)/obj/$(SERIAL)/compress-openmp.o: PART_CFLAGS += -DORDERED_ACTIONS

$(BUILD)/obj/$(SERIAL)/%-plain.o: $(SERIAL)/%.c
	$(call compile,-include $(SERIAL)/plain.h)

$(BUILD)/obj/$(SERIAL)/%-openmp.o: $(SERIAL)/%.c
	$(call compile,-include $(SERIAL)/plain.h -fopenmp)

$(SERIAL_WORKLOADS): private PART_LIBS = $(LINK_CORELEND) -lz -lbz2 -lm
$(SERIAL_WORKLOADS): $(LIBCORELEND)
$(PLAIN_WORKLOADS): private PART_LIBS = -lz -lbz2 -lm
$(OPENMP_WORKLOADS): private PART_LIBS = -fopenmp -lz -lbz2 -lm
$(SERIAL_WORKLOADS) $(PLAIN_WORKLOADS) $(OPENMP_WORKLOADS): $(BUILD)/workloads/%: \
		$(BUILD)/obj/$(SERIAL)/%.o
	$(link)
