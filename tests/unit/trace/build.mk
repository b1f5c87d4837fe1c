# SPDX-License-Identifier: MIT

TRACE_FUZZ_SOURCES := tests/fuzz/trace.c $(TRACE_SOURCES) tools/eval/support.c common/escape.c \
		      $(addprefix tools/corelend/trace/,expand.c summary.c)
UNIT_SOURCES_trace := $(TRACE_FUZZ_SOURCES) tools/trace/events.c tools/corelend/explain/symbols.c
UNIT_LIBS_trace := $(TRACE_LIBS) -ljansson -lelf

# make fuzz-trace [FUZZ_SECONDS=300]: libFuzzer on the reader, from a real trace of each kind.
FUZZ_SECONDS ?= 300

$(BUILD)/fuzz/trace: $(TRACE_FUZZ_SOURCES) $(wildcard tools/trace/*.h)
	$(call announce,CLANG)
	$(Q)clang $(LANGUAGE) -O1 -g $(SANITIZE) -fsanitize=fuzzer -o $@ $(filter %.c,$^) \
		$(UNIT_LIBS_trace) -lm

.PHONY: fuzz-trace
fuzz-trace: $(BUILD)/fuzz/trace \
		$(addprefix $(BUILD)/tests/trace/,paths calls) $(PRODUCTS) $(BUILD)/workloads/loops/render
	$(Q)mkdir -p $<-corpus
	$(Q)$(COMMAND) trace record -o $<-corpus/paths -- $(BUILD)/tests/trace/paths work 3
	$(Q)$(COMMAND) trace record -o $<-corpus/calls -- $(BUILD)/tests/trace/calls chain 9
	$(Q)$(COMMAND) trace record --loops -o $<-corpus/loops -- $(BUILD)/workloads/loops/render
	$(Q)$< -max_total_time=$(FUZZ_SECONDS) -timeout=60 -artifact_prefix=$(<D)/ $<-corpus
