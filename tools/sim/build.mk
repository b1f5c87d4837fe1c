# SPDX-License-Identifier: MIT
# The simulator, which runs the runtime's own predictor, pace and account, and the agent's learner.

SIM_SOURCES := $(wildcard tools/sim/*.c) $(addprefix lib/speculate/,account.c pace.c policy.c predictor.c)
SIM_NEEDS = $(SIM_SOURCES) $(TRACE_SOURCES) $(wildcard agent/dispatch/*.c) tools/eval/support.c

$(BUILD)/bin/corelend: $(call objects,$(SIM_SOURCES))

$(BUILD)/sim/generate: private PART_LIBS = $(TRACE_LIBS) -lm
$(BUILD)/sim/generate: $$(call objects,tools/sim/values/generate.c $$(SIM_NEEDS))
	$(link)
TEST_NEEDS += $(BUILD)/sim/generate

# The result is committed, so that building the agent runs nothing that was built.
.PHONY: dispatch-values
dispatch-values: $(BUILD)/sim/generate
	$(Q)$< >$(BUILD)/sim/initial_values.c
	$(Q)cp $(BUILD)/sim/initial_values.c agent/dispatch/
