# SPDX-License-Identifier: MIT

AGENT := $(BUILD)/bin/corelend-agent
AGENT_SOURCES := $(wildcard agent/*.c agent/*/*.c)
AGENT_PACKAGES := libbpf libnl-genl-3.0 libsystemd hwloc jansson lapacke
AGENT_CFLAGS := $(patsubst -I%,-isystem %,$(shell pkg-config --silence-errors --cflags $(AGENT_PACKAGES)))
AGENT_LIBS := $(shell pkg-config --silence-errors --libs $(AGENT_PACKAGES)) -lm
PRODUCTS += $(AGENT)

$(BUILD)/obj/agent/%.o $(BUILD)/sanitized/agent/%.o: PART_CFLAGS += $(AGENT_CFLAGS)
$(BUILD)/lint/agent/%: PART_TIDY_FLAGS += $(AGENT_CFLAGS)

$(AGENT): private PART_LIBS = $(AGENT_LIBS)
$(AGENT): $(call objects,$(AGENT_SOURCES))
	$(link)
