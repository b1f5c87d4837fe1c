# SPDX-License-Identifier: MIT

AGENT := $(BUILD)/bin/corelend-agent
AGENT_SOURCES := $(wildcard agent/*.c agent/*/*.c)
AGENT_PACKAGES := libbpf libnl-genl-3.0 libsystemd hwloc inih jansson lapacke sqlite3
AGENT_CFLAGS := $(patsubst -I%,-isystem %,$(shell pkg-config --silence-errors --cflags $(AGENT_PACKAGES)))
# LAPACKE is loaded on first use: see agent/recommend/lapack.c.
AGENT_LIBS := $(shell pkg-config --silence-errors --libs $(filter-out lapacke,$(AGENT_PACKAGES))) -lm
PRODUCTS += $(AGENT)

$(BUILD)/obj/agent/%.o $(BUILD)/sanitized/agent/%.o: PART_CFLAGS += $(AGENT_CFLAGS)
$(BUILD)/lint/agent/%: PART_TIDY_FLAGS += $(AGENT_CFLAGS)

# The command takes from this what it needs.
AGENT_ARCHIVE := $(BUILD)/obj/agent.a
$(AGENT_ARCHIVE): $(call objects,$(filter-out agent/main.c,$(AGENT_SOURCES)))
	$(call announce,AR)
	$(Q)rm -f $@ && $(AR) qcs $@ $^

$(AGENT): private PART_LIBS = $(AGENT_LIBS)
$(AGENT): $(call objects,agent/main.c) $(AGENT_ARCHIVE)
	$(link)
