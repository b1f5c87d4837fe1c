# SPDX-License-Identifier: MIT

UNIT_SOURCES_agent := $(filter-out agent/main.c agent/platform/kernel%,$(AGENT_SOURCES))
UNIT_LIBS_agent := $(AGENT_LIBS)

$(BUILD)/tests/unit/agent/tenants: $(call objects,lib/client/join.c)
$(BUILD)/tests/sanitized/agent/tenants: $(call sanitized_objects,lib/client/join.c)
