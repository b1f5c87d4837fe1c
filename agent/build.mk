# SPDX-License-Identifier: MIT

include agent/loops/runner/code/build.mk

AGENT := $(BUILD)/bin/corelend-agent
TRACER_SOURCES := $(wildcard agent/gang/tracer/*.c)
AGENT_SOURCES := $(filter-out $(TRACER_SOURCES) agent/loops/runner/% agent/observer/spin/% agent/scan/%,$(sort $(shell find agent -name '*.c')))
AGENT_PACKAGES := libbpf libnl-genl-3.0 libsystemd inih
AGENT_CFLAGS := $(call package_cflags,$(AGENT_PACKAGES)) $(COMMON_CFLAGS)
AGENT_LIBS := $(shell pkg-config --silence-errors --libs $(AGENT_PACKAGES)) $(COMMON_LIBS)
PRODUCTS += $(AGENT)

$(BUILD)/obj/agent/%.o $(BUILD)/sanitized/agent/%.o: PART_CFLAGS += $(AGENT_CFLAGS)
$(BUILD)/lint/agent/%: PART_TIDY_FLAGS += $(AGENT_CFLAGS)

# Tests take from this what they need.
AGENT_ARCHIVE := $(BUILD)/obj/agent.a
$(AGENT_ARCHIVE): $(call objects,$(filter-out agent/main.c,$(AGENT_SOURCES)) $(COMMON_SOURCES))
	$(archive)

$(AGENT): private PART_LIBS = $(AGENT_LIBS)
$(AGENT): $(call objects,agent/main.c) $(AGENT_ARCHIVE)
	$(link)

TRACER := $(BUILD)/lib/corelend/corelend-gang
PRODUCTS += $(TRACER)

$(TRACER): private PART_LIBS = -lZydis $(COMMON_LIBS)
$(TRACER): $(call objects,$(TRACER_SOURCES)) $(COMMON_ARCHIVE)
	$(link)

CLASSIFIER := $(BUILD)/lib/corelend/corelend-spin
PRODUCTS += $(CLASSIFIER)

$(CLASSIFIER): private PART_LIBS = -lZydis
$(CLASSIFIER): $(call objects,agent/observer/spin/main.c agent/gang/tracer/spin.c)
	$(link)

RUNNER := $(BUILD)/lib/corelend/corelend-loops
RUNNER_SOURCES := $(wildcard agent/loops/runner/*.c) $(LOOP_CODE_SOURCES)
PRODUCTS += $(RUNNER)

$(RUNNER): private PART_LIBS = $(LOOP_CODE_LIBS) $(COMMON_LIBS)
$(RUNNER): $(call objects,$(RUNNER_SOURCES)) $(COMMON_ARCHIVE)
	$(link)

SCAN := $(BUILD)/lib/corelend/corelend-scan
PRODUCTS += $(SCAN)

$(SCAN): private PART_LIBS = -ljansson
$(SCAN): $(call objects,agent/scan/main.c) $(COMMON_ARCHIVE)
	$(link)
