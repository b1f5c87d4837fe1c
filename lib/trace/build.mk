# SPDX-License-Identifier: MIT
# What "corelend trace record" preloads into a program. No ordinary run loads it.

RECORDER := $(OFFERED)/libcorelend-trace.so
PRODUCTS += $(RECORDER)

# These run where libc is not ready, or not there, so the compiler may add no calls of its own.
$(BUILD)/obj/lib/trace/%.o: PART_CFLAGS += -ffreestanding -fno-stack-protector -U_FORTIFY_SOURCE

$(RECORDER): $(call objects,$(wildcard lib/trace/*.c))
	$(call link,$(SHARED) -Xlinker -z -Xlinker initfirst)
