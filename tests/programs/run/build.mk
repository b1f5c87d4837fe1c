# SPDX-License-Identifier: MIT

RUN_FIXTURES := $(BUILD)/tests/run
TEST_NEEDS += $(addprefix $(RUN_FIXTURES)/,bystander-static bystander-asan bystander-libitm pool rival closer sandboxed \
	signals spinner.so)

$(BUILD)/obj/tests/programs/run/closer.o: PART_CFLAGS += $(TM_FLAGS) -Wno-clobbered

$(RUN_FIXTURES)/bystander-static: $(call objects,tests/programs/run/bystander.c)
	$(call link,-static)

$(RUN_FIXTURES)/bystander-asan: $(call sanitized_objects,tests/programs/run/bystander.c)
	$(call link,$(SANITIZE))

$(RUN_FIXTURES)/bystander-libitm: private PART_LIBS = -Wl,--no-as-needed -litm
$(RUN_FIXTURES)/bystander-libitm: $(call objects,tests/programs/run/bystander.c)
	$(link)

RUN_CLIENTS := $(addprefix $(RUN_FIXTURES)/,pool rival sandboxed)
$(RUN_CLIENTS): private PART_LIBS = $(LINK_CORELEND)
$(RUN_CLIENTS): $(RUN_FIXTURES)/%: $(call objects,tests/programs/run/%.c) $(LIBCORELEND)
	$(link)

$(RUN_FIXTURES)/closer: $(call objects,tests/programs/run/closer.c)
	$(call link,$(TM_FLAGS))

$(RUN_FIXTURES)/signals: $(call objects,tests/programs/run/signals.c)
	$(link)

$(BUILD)/obj/tests/programs/run/spinner.o: PART_CFLAGS += -fPIC
$(RUN_FIXTURES)/spinner.so: $(call objects,tests/programs/run/spinner.c)
	$(call link,-shared)
