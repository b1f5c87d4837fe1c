# SPDX-License-Identifier: MIT

LOOP_TESTS := tests/programs/loops
LOOP_FIXTURES := $(BUILD)/tests/loops
NEST_HARNESS := $(call objects,$(LOOP_TESTS)/harness.c)
LOOP_TEST_NEEDS := $(NEST_HARNESS) $(addprefix $(LOOP_FIXTURES)/,kinds marked scenes start_worker static rows-23.so rows-31.so)
TEST_NEEDS += $(LOOP_TEST_NEEDS)

# The report is to name its lines, whatever CFLAGS are.
$(call objects,$(LOOP_TESTS)/rows.c): PART_CFLAGS += -g

$(LOOP_FIXTURES)/scenes: $(LOOP_TESTS)/scenes.cc $(call objects,$(LOOP_TESTS)/rows.c) \
			 tools/workloads/loops/digest.h
	$(call announce,CXX)
	$(Q)$(CXX) -I. -Wall -Wextra $(WERROR) -O2 -g -o $@ $(filter-out %.h,$^)

$(LOOP_FIXTURES)/kinds: $(LOOP_TESTS)/kinds.cc tools/workloads/loops/digest.h
	$(call announce,CXX)
	$(Q)$(CXX) -I. -Wall -Wextra $(WERROR) -O2 -g -frounding-math -o $@ $<

$(LOOP_FIXTURES)/marked: $(LOOP_TESTS)/marked.cc $(LIBCORELEND)
	$(call announce,CXX)
	$(Q)$(CXX) -Iinclude -Wall -Wextra $(WERROR) -O2 -g -o $@ $< $(LINK_CORELEND)

$(LOOP_FIXTURES)/start_worker: $(call objects,$(LOOP_TESTS)/start_worker.c)
	$(link)

$(LOOP_FIXTURES)/static: $(call objects,$(LOOP_TESTS)/static.c $(LOOP_TESTS)/rows.c)
	$(call link,-static)

$(LOOP_FIXTURES)/rows-%.so: $(LOOP_TESTS)/rows.c $(LOOP_TESTS)/rows.h
	$(call announce,CC)
	$(Q)$(CC) $(LANGUAGE) $(WARNINGS) $(CFLAGS) -DSHIFT=$* -fPIC -shared -o $@ $<

.PHONY: loop-fixtures test-loops-long test-loops-guest
loop-fixtures: $(LOOP_TEST_NEEDS)

# Both are outside CI, since they take minutes.
test-loops-long: $(PRODUCTS) $(NEST_HARNESS)
	@BUILD=$(abspath $(BUILD)) CORELEND_TEST_SEEDS=300 $(LOOP_TESTS)/differential.sh
	@BUILD=$(abspath $(BUILD)) CORELEND_TEST_SEED=25 CORELEND_TEST_STRIDE=25 CORELEND_TEST_PASS_MS=800 \
		CORELEND_TEST_COMMITTED=100000000 $(LOOP_TESTS)/differential.sh test_generated_nests

test-loops-guest: $(PRODUCTS) $(NEST_HARNESS)
	@BUILD=$(abspath $(BUILD)) $(LOOP_TESTS)/many-workers
