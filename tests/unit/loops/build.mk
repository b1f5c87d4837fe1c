# SPDX-License-Identifier: MIT

LOOP_FUZZ_SOURCES := tests/fuzz/loops.c $(LOOP_CODE_SOURCES) \
		     $(addprefix common/,escape.c process.c stall_timer.c transfer.c)
UNIT_SOURCES_loops += $(LOOP_FUZZ_SOURCES) tests/unit/loops/code_cases.S
UNIT_LIBS_loops += $(LOOP_CODE_LIBS)

TEST_NEEDS += $(BUILD)/tests/loops/code_hooker
$(BUILD)/tests/loops/code_hooker: private PART_LIBS = $(LOOP_CODE_LIBS)
$(BUILD)/tests/loops/code_hooker: \
		$(call objects,tests/programs/loops/code_hooker.c $(LOOP_CODE_SOURCES)) $(COMMON_ARCHIVE)
	$(link)

# make fuzz-loops [FUZZ_SECONDS=300]: libFuzzer on what reads a program's code and tables.
$(BUILD)/fuzz/loops: $(LOOP_FUZZ_SOURCES) $(wildcard agent/loops/runner/code/*.h)
	$(call announce,CLANG)
	$(Q)clang $(LANGUAGE) -O1 -g $(SANITIZE) -fsanitize=fuzzer -o $@ $(filter %.c,$^) \
		$(LOOP_CODE_LIBS)

.PHONY: fuzz-loops
fuzz-loops: $(BUILD)/fuzz/loops
	$(Q)mkdir -p $<-corpus
	$(Q)gcc -O2 -s -o $<-corpus/gcc tests/programs/loops/code_nests.c
	$(Q)clang -O0 -s -o $<-corpus/clang tests/programs/loops/code_nests.c
	$(Q)gcc -s -nostartfiles -Wl,-e,calls -o $<-corpus/cases tests/unit/loops/code_cases.S
	$(Q)$< -max_total_time=$(FUZZ_SECONDS) -timeout=60 -artifact_prefix=$(<D)/ $<-corpus
