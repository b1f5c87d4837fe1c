# SPDX-License-Identifier: MIT

SCENARIO_OBJECTS := $(BUILD)/obj/tests/programs/speculate
SCENARIO_PROGRAMS := $(addprefix $(BUILD)/tests/speculate/, \
			       ordinary memory process workers policy random batches hints environment \
			       coroutines processor file_mappings obstacles self_inspection)
CXX_SCENARIO_PROGRAMS := $(addprefix $(BUILD)/tests/speculate/,exceptions lambdas)
TESTS += $(SCENARIO_PROGRAMS) $(CXX_SCENARIO_PROGRAMS)
GUEST_TESTS += tests/selftests/eight-workers tests/selftests/high-addresses
TEST_NEEDS += $(addprefix $(BUILD)/tests/speculate/,chain-sanitized allocator.so \
		sandboxed_caller sandboxed_caller.so load_caller replace_exit direct-O0 direct-O2)

$(BUILD)/tests/speculate/%: private PART_LIBS = $(LINK_CORELEND) -lz -lbz2 -lm -lstdc++

$(SCENARIO_PROGRAMS) $(CXX_SCENARIO_PROGRAMS): $(BUILD)/tests/speculate/%: \
		$(SCENARIO_OBJECTS)/%.o $(SCENARIO_OBJECTS)/scenario.o $(LIBCORELEND)
	$(link)

$(SCENARIO_OBJECTS)/%.o: tests/programs/speculate/%.cc
	$(call announce,CXX)
	$(Q)$(CXX) $(filter-out -std=%,$(LANGUAGE)) -Wall -Wextra $(WERROR) $(CFLAGS) -MMD -MP \
		-c -o $@ $<

$(BUILD)/tests/speculate/chain-sanitized: $(BUILD)/sanitized/tools/workloads/serial/chain.o \
		$(LIBCORELEND)
	$(call link,$(SANITIZE))

$(SCENARIO_OBJECTS)/allocator.o: PART_CFLAGS += -fPIC -fno-builtin
$(BUILD)/tests/speculate/allocator.so: $(SCENARIO_OBJECTS)/allocator.o
	$(call link,-shared)

# One program that sandboxes itself late: linked, as a library for dlopen(), and without libc's help.
CALLER := $(BUILD)/tests/speculate/sandboxed_caller
$(SCENARIO_OBJECTS)/sandboxed_caller.o: PART_CFLAGS += -fPIC
$(CALLER): $(SCENARIO_OBJECTS)/sandboxed_caller.o $(LIBCORELEND)
	$(link)
$(CALLER).so: $(SCENARIO_OBJECTS)/sandboxed_caller.o $(LIBCORELEND)
	$(call link,-shared -Xlinker -z -Xlinker now)
$(addprefix $(BUILD)/tests/speculate/,load_caller replace_exit): $(BUILD)/tests/speculate/%: \
		$(SCENARIO_OBJECTS)/%.o
	$(link)
$(BUILD)/tests/speculate/direct-%: tests/programs/speculate/sandboxed_caller.c $(LIBCORELEND)
	$(call announce,CC)
	$(Q)$(CC) $(LANGUAGE) $(WARNINGS) -$* -DDIRECT -o $@ $< $(LINK_CORELEND)
