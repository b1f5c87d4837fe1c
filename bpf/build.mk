# SPDX-License-Identifier: MIT
# The BPF program, which reaches the agent as a skeleton header.

CLANG ?= clang
# Debian keeps it off an ordinary user's PATH.
BPFTOOL ?= $(or $(shell PATH="$$PATH:/usr/sbin:/sbin"; command -v bpftool),bpftool)

# For its own target, clang does not look where libc keeps <asm/types.h>.
BPF_FLAGS = -target bpf -O2 -g -Iinclude/uapi -idirafter /usr/include/$(shell $(CC) -print-multiarch)
BPF_SKELETON := $(BUILD)/generated/maps.skel.h

$(BUILD)/obj/bpf/%.bpf.o: bpf/%.bpf.c
	$(call announce,BPF)
	$(Q)$(CLANG) $(BPF_FLAGS) -Wall -Wextra -Wno-unused-parameter $(WERROR) -MMD -MP -c -o $@ $<

# The static analyser cannot see that libbpf frees a skeleton.
$(BPF_SKELETON): $(BUILD)/obj/bpf/maps.bpf.o
	$(call announce,SKEL)
	$(Q){ echo '/* NOLINTBEGIN */' && $(BPFTOOL) gen skeleton $< name maps_bpf && \
	      echo '/* NOLINTEND */'; } >$@

$(BUILD)/obj/agent/platform/kernel_maps.o $(BUILD)/sanitized/agent/platform/kernel_maps.o \
$(BUILD)/lint/agent/platform/kernel_maps.c.tidy: $(BPF_SKELETON)

LINTS += $(BUILD)/lint/bpf/maps.bpf-tidy

$(BUILD)/lint/bpf/%.bpf-tidy: bpf/%.bpf.c $(BUILD)/obj/bpf/%.bpf.o .clang-tidy
	$(call announce,TIDY)
	$(Q)clang-tidy --quiet $< -- $(BPF_FLAGS) >$@ 2>&1 || { cat $@; false; }
