# SPDX-License-Identifier: MIT
# Serial programs that use corelend_call(), built as a user would build them.

SERIAL_WORKLOADS := $(patsubst tools/workloads/serial/%.c,$(BUILD)/workloads/%, \
			       $(wildcard tools/workloads/serial/*.c))
WORKLOADS += $(SERIAL_WORKLOADS)

$(SERIAL_WORKLOADS): private PART_LIBS = $(LINK_CORELEND) -lz -lm
$(SERIAL_WORKLOADS): $(BUILD)/workloads/%: $(BUILD)/obj/tools/workloads/serial/%.o $(LIBCORELEND)
	$(link)
