# SPDX-License-Identifier: MIT
# Programs that test the transactional-memory runtime. Like users' programs, they link libitm.

TM_TESTS := $(BUILD)/tests/tm

TEST_NEEDS += $(TM_TESTS)/steer.so

$(BUILD)/obj/tests/programs/tm/steer.o: PART_CFLAGS += -fPIC
$(TM_TESTS)/steer.so: private PART_LIBS = $(LINK_CORELEND)
$(TM_TESTS)/steer.so: $(call objects,tests/programs/tm/steer.c) | $(LIBCORELEND)
	$(call link,-shared)
