# SPDX-License-Identifier: MIT

HOOK_FIXTURES := $(BUILD)/tests/hook
TEST_NEEDS += $(addprefix $(HOOK_FIXTURES)/,runtime.so self starter)

$(call objects,tests/programs/hook/runtime.c): PART_CFLAGS += -fPIC
$(HOOK_FIXTURES)/runtime.so: $(call objects,tests/programs/hook/runtime.c)
	$(call link,-shared)

$(HOOK_FIXTURES)/self $(HOOK_FIXTURES)/starter: $(HOOK_FIXTURES)/%: $(call objects,tests/programs/hook/%.c)
	$(link)

# Outside CI, since it takes minutes.
.PHONY: test-libgomp
test-libgomp: $(PRODUCTS)
	@BUILD=$(abspath $(BUILD)) ONLY='$(ONLY)' tests/programs/hook/libgomp-suite
