# SPDX-License-Identifier: MIT
# "make lint". The module and the BPF program add their own checks through LINTS.

SOURCE_DIRECTORIES := $(wildcard agent bpf common include kmod lib tests tools)
C_FILES := $(shell find $(SOURCE_DIRECTORIES) -name '*.[ch]' -o -name '*.cc' -o -name '*.hpp')
SHELL_FILES := $(shell grep -rlE '^\#!/bin/(ba)?sh|^\# shellcheck shell' .ci debian etc scripts tests tools)

TIDIED := $(patsubst %,$(BUILD)/lint/%.tidy,$(filter-out kmod/% bpf/% %.h %.hpp,$(C_FILES)))

# Clang has no transactional memory, so it reads a transaction as a plain block.
TIDY_FLAGS := -D__transaction_atomic= -D__transaction_relaxed= \
	      '-D__transaction_cancel=__builtin_trap()' -Wno-unknown-attributes

# The analyser is a tenth faster with its heap in huge pages.
$(BUILD)/lint/%.tidy: export GLIBC_TUNABLES = glibc.malloc.hugetlb=1
$(BUILD)/lint/%.tidy: % .clang-tidy
	$(call announce,TIDY)
	$(Q)$(CC) $(filter-out -std=%,$(LANGUAGE)) $(PART_TIDY_FLAGS) -MM -MP -MT $@ -MF $@.d $<
	$(Q)clang-tidy --quiet $< -- $(TIDY_FLAGS) $(PART_TIDY_FLAGS) \
		$(if $(filter %.cc,$<),$(filter-out -std=%,$(LANGUAGE)),$(LANGUAGE)) >$@ 2>&1 || \
		{ cat $@; false; }

.PHONY: lint lint-format lint-shell lint-licences lint-dependencies format
lint: lint-format lint-shell lint-licences lint-dependencies $(TIDIED) $(LINTS) $(PRODUCTS) $(WORKLOADS)

lint-format:
	$(Q)clang-format --dry-run --Werror $(C_FILES)

lint-shell:
	$(Q)shellcheck --external-sources $(SHELL_FILES)

lint-licences:
	$(Q)! grep -L SPDX-License-Identifier $(C_FILES) $(SHELL_FILES) | sed 's/$$/: no SPDX line/' | grep .

lint-dependencies:
	$(Q)scripts/check-dependencies

format:
	$(Q)clang-format -i $(C_FILES)
