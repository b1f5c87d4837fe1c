# SPDX-License-Identifier: MIT

SCENARIO_OBJECTS := $(BUILD)/obj/tests/programs/speculate
SCENARIO_PROGRAMS := $(addprefix $(BUILD)/tests/speculate/, \
			       ordinary memory process workers policy random batches hints surroundings \
			       coroutines)
TESTS += $(SCENARIO_PROGRAMS) $(BUILD)/tests/speculate/exceptions
GUEST_TESTS += tests/selftests/eight-workers
TEST_NEEDS += $(addprefix $(BUILD)/tests/speculate/,chain-sanitized allocator.so)

$(BUILD)/tests/speculate/%: private PART_LIBS = $(LINK_CORELEND) -lz -lbz2 -lm -lstdc++

$(SCENARIO_PROGRAMS) $(BUILD)/tests/speculate/exceptions: $(BUILD)/tests/speculate/%: \
		$(SCENARIO_OBJECTS)/%.o $(SCENARIO_OBJECTS)/scenario.o $(LIBCORELEND)
	$(link)

$(SCENARIO_OBJECTS)/exceptions.o: tests/programs/speculate/exceptions.cc
	$(call announce,CXX)
	$(Q)$(CXX) $(filter-out -std=%,$(LANGUAGE)) -Wall -Wextra $(WERROR) $(CFLAGS) -MMD -MP \
		-c -o $@ $<

$(BUILD)/tests/speculate/chain-sanitized: $(BUILD)/sanitized/tools/workloads/serial/chain.o \
		$(LIBCORELEND)
	$(call link,$(SANITIZE))

$(SCENARIO_OBJECTS)/allocator.o: PART_CFLAGS += -fPIC -fno-builtin
$(BUILD)/tests/speculate/allocator.so: $(SCENARIO_OBJECTS)/allocator.o
	$(call link,-shared)
