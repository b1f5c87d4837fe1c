# SPDX-License-Identifier: MIT
# The module. "make kmod" builds $(BUILD)/kmod/corelend.ko for KDIR, by default the running kernel.

KDIR ?= /lib/modules/$(shell uname -r)/build
GUEST_KERNELS := 6.1 6.12

KMOD_SOURCES := $(wildcard kmod/*.[ch])
KMOD_INPUTS := Kbuild $(KMOD_SOURCES) $(wildcard include/uapi/corelend/*.h)

.PHONY: kmod demo-kernel
kmod:
	$(Q)scripts/build-module $(KDIR) $(BUILD)/kmod/native $(if $(V),V=1)
	$(Q)cp $(BUILD)/kmod/native/corelend.ko $(BUILD)/kmod/
	@echo '  KMOD    kmod/corelend.ko'

demo-kernel: $$(PRODUCTS) $$(WORKLOADS)
	@BUILD=$(abspath $(BUILD)) tools/guest --cpus 8 -- tools/demo-kernel

LINTS += $(BUILD)/lint/kmod/style $(GUEST_KERNELS:%=$(BUILD)/lint/kmod/build-%) \
	 $(patsubst %,$(BUILD)/lint/%.kernel-tidy,$(filter %.c,$(KMOD_SOURCES)))

$(BUILD)/lint/kmod/style: $(KMOD_INPUTS) scripts/lint-module
	$(call announce,STYLE)
	$(Q)scripts/lint-module style $(KMOD_SOURCES) && touch $@

$(BUILD)/lint/kmod/build-%: $(KMOD_INPUTS) scripts/lint-module
	$(call announce,SPARSE)
	$(Q)scripts/lint-module build $* $(@D)/$* && touch $@

$(BUILD)/lint/kmod/%.kernel-tidy: kmod/% $(BUILD)/lint/kmod/build-6.1 .clang-tidy
	$(call announce,TIDY)
	$(Q)scripts/lint-module tidy 6.1 $< && touch $@
