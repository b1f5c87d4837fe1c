# SPDX-License-Identifier: MIT
# The simulator, which runs the runtime's own scheduler, and the agent's learner.

SIM_SOURCES := $(wildcard tools/sim/*.c tools/sim/*/*.c) $(wildcard lib/speculate/model/*.c)
SIM_NEEDS = $(SIM_SOURCES) $(TRACE_SOURCES) $(wildcard common/learn/dispatch/*.c) tools/eval/support.c

$(BUILD)/bin/corelend: $(call objects,$(SIM_SOURCES))

$(BUILD)/sim/generate: private PART_LIBS = $(TRACE_LIBS) -lm
$(BUILD)/sim/generate: $$(call objects,$$(wildcard tools/sim/calls/values/*.c) $$(SIM_NEEDS))
	$(link)
TEST_NEEDS += $(BUILD)/sim/generate

# The result is committed, so that building the agent runs nothing that was built.
.PHONY: dispatch-values
dispatch-values: $(BUILD)/sim/generate
	$(Q)$< >$(BUILD)/sim/initial_values.c
	$(Q)cp $(BUILD)/sim/initial_values.c common/learn/dispatch/

$(BUILD)/bench/bench: $$(call objects,$$(SIM_NEEDS) $(addprefix tools/bench/,choice.c policy.c simulation.c))

BASELINE_POLICY := $(BUILD)/bench/baseline_policy/libcorelend.so.0
BASELINE_POLICY_WRAPS := $(addprefix -Xlinker --wrap=,loss_budget_allows job_sizing_pause policy_state policy_choose)
$(call objects,tools/bench/baseline_policy.c): PART_CFLAGS += $(LIBRARY_CFLAGS)
$(BASELINE_POLICY): private PART_LIBS += $(LIBCORELEND_LIBS)
$(BASELINE_POLICY): $(call objects,$(LIBCORELEND_SOURCES) tools/bench/baseline_policy.c) lib/libcorelend.map
	$(call link,$(SHARED) $(BASELINE_POLICY_WRAPS) -Xlinker --version-script=lib/libcorelend.map)
TEST_NEEDS += $(BASELINE_POLICY)
bench: $(BASELINE_POLICY) traces
