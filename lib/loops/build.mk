# SPDX-License-Identifier: MIT
# The worker that runs stretches of a program's own loops. Its runner is in agent/loops/.

LOOP_WORKER := $(OFFERED)/corelend-worker
PRODUCTS += $(LOOP_WORKER)

# It has no libc, so the compiler may add no calls of its own.
$(BUILD)/obj/lib/loops/%.o: PART_CFLAGS += -ffreestanding -minline-all-stringops \
	-fno-stack-protector -U_FORTIFY_SOURCE

# Far from where the kernel puts anything of a program's.
$(LOOP_WORKER): $(call objects,$(wildcard lib/loops/*.[cS] lib/engine/*.c) lib/base/arch_x86_64.S \
		lib/base/proc_maps.c)
	$(call link,-static -nostdlib -Xlinker -Ttext-segment=0x2c0000000000)
