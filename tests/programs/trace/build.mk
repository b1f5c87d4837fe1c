# SPDX-License-Identifier: MIT

TRACE_FIXTURES := $(BUILD)/tests/trace
TEST_NEEDS += $(addprefix $(TRACE_FIXTURES)/,paths paths-listed paths-no-table plugin.so calls)

# As Documentation/traces.md tells users to build.
COVERAGE := -fsanitize-coverage=bb,no-prune,trace-pc-guard,pc-table

define build_with_clang
$(call announce,CLANG)
$(Q)clang $(LANGUAGE) $(WARNINGS) -O2 $(1) -o $@ $(filter %.c %.o,$^)
endef

$(TRACE_FIXTURES)/paths: tests/programs/trace/paths.c
	$(call build_with_clang,$(COVERAGE))

$(TRACE_FIXTURES)/paths-listed: tests/programs/trace/paths.c \
		$(call objects,tests/programs/trace/list_blocks.c)
	$(call build_with_clang,$(COVERAGE))

$(TRACE_FIXTURES)/paths-no-table: tests/programs/trace/paths.c
	$(call build_with_clang,$(COVERAGE:%,pc-table=%))

$(TRACE_FIXTURES)/plugin.so: tests/programs/trace/plugin.c
	$(call build_with_clang,$(COVERAGE) -shared -fPIC)

$(TRACE_FIXTURES)/calls: private PART_LIBS = $(LINK_CORELEND) -Wl,-z,now
$(TRACE_FIXTURES)/calls: $(call objects,tests/programs/trace/calls.c) $(LIBCORELEND)
	$(link)
