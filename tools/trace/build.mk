# SPDX-License-Identifier: MIT

# What reads, writes and builds traces.
TRACE_SOURCES := $(addprefix tools/trace/,builder.c key_table.c read.c trace.c write.c) \
		 $(PREDICT_SOURCES)
TRACE_LIBS := -lz

$(BUILD)/bin/corelend: private PART_LIBS += $(TRACE_LIBS)
$(BUILD)/bin/corelend: $(call objects,$(TRACE_SOURCES) $(wildcard tools/trace/*.c))

# "make traces": real programs, each on two inputs. The first time needs the network.
TRACED_PROGRAMS := gzip mawk tcc
TRACE_FILES := $(foreach input,train test,$(TRACED_PROGRAMS:%=$(BUILD)/traces/%-$(input).trace))

$(BUILD)/traces/%-train.trace $(BUILD)/traces/%-test.trace: scripts/record-traces $(RECORDER) \
		| $(BUILD)/bin/corelend
	$(call announce,RECORD)
	$(Q)scripts/record-traces $(BUILD)/bin/corelend $(@D) $*

$(BUILD)/traces/gzip-long.trace: scripts/record-traces $(RECORDER) | $(BUILD)/bin/corelend
	$(call announce,RECORD)
	$(Q)scripts/record-traces $(BUILD)/bin/corelend $(@D) gzip long

.PHONY: traces
traces: $(TRACE_FILES)

$(BUILD)/bench/bench: private PART_LIBS += $(TRACE_LIBS)
$(BUILD)/bench/bench: $(call objects,tools/bench/traces.c $(TRACE_SOURCES))
bench: $(BUILD)/traces/gzip-train.trace $(BUILD)/traces/gzip-long.trace
