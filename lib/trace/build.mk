# SPDX-License-Identifier: MIT
# What "corelend trace record" preloads into a program, and the observer that it starts for a trace
# of calls. No ordinary run loads either.

RECORDER := $(OFFERED)/libcorelend-trace.so
OBSERVER := $(OFFERED)/corelend-observer
PRODUCTS += $(RECORDER) $(OBSERVER)

# These run where libc is not ready, or not there, so the compiler may add no calls of its own.
$(BUILD)/obj/lib/trace/%.o: PART_CFLAGS += -ffreestanding -minline-all-stringops \
	-fno-stack-protector -U_FORTIFY_SOURCE

$(RECORDER): $(call objects,$(wildcard lib/trace/*.c))
	$(call link,$(SHARED) -Xlinker -z -Xlinker initfirst)

# Far from where the kernel, a sanitizer or libcorelend puts anything of a program's.
OBSERVER_BASE := 0x2c0000000000

$(BUILD)/obj/lib/trace/observer/%.o: PART_CFLAGS += -DOBSERVER_BASE=$(OBSERVER_BASE)UL
$(BUILD)/lint/lib/trace/observer/%: PART_TIDY_FLAGS += -DOBSERVER_BASE=$(OBSERVER_BASE)UL

$(OBSERVER): $(call objects,$(wildcard lib/trace/observer/*.[cS]) lib/trace/nolibc.c \
		lib/base/decode.c lib/base/proc_maps.c)
	$(call link,-static -nostdlib -Xlinker -Ttext-segment=$(OBSERVER_BASE))
