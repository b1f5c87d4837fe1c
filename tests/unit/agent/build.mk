# SPDX-License-Identifier: MIT

UNIT_SOURCES_agent := $(filter-out agent/main.c agent/platform/kernel%,$(AGENT_SOURCES))
UNIT_LIBS_agent := $(AGENT_LIBS)
