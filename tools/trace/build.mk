# SPDX-License-Identifier: MIT

# What reads, writes and builds traces.
TRACE_SOURCES := $(addprefix tools/trace/,builder.c key_table.c read.c trace.c write.c) \
		 lib/speculate/sequitur.c
TRACE_LIBS := -lz

$(BUILD)/bin/corelend: private PART_LIBS += $(TRACE_LIBS)
$(BUILD)/bin/corelend: $(call objects,$(TRACE_SOURCES) $(wildcard tools/trace/*.c))
