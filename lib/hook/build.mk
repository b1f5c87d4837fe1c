# SPDX-License-Identifier: MIT
# The loader hook, which "corelend run" names in LD_AUDIT.

HOOK := $(OFFERED)/libcorelend-hook.so
PRODUCTS += $(HOOK)

# It has no libc, so the compiler may add no calls of its own.
$(BUILD)/obj/lib/hook/%.o: PART_CFLAGS += -ffreestanding -minline-all-stringops \
	-fno-stack-protector -U_FORTIFY_SOURCE

# It runs inside a program's loop, whose vector registers it must leave alone.
$(call objects,lib/hook/loop_calls.c lib/hook/loop_park.c): private PART_CFLAGS += -mgeneral-regs-only

$(HOOK): private PART_LIBS = -Wl,-z,defs,-z,noexecstack,-z,noseparate-code,-z,norelro
$(HOOK): $(call objects,$(wildcard lib/hook/*.[cS]) lib/base/arch_x86_64.S lib/engine/apply.c) \
		lib/hook/hook.lds
	$(call link,-shared -nostdlib -T lib/hook/hook.lds)

$(BUILD)/bin/corelend: $(call objects,lib/hook/program.c lib/base/arch_x86_64.S)
