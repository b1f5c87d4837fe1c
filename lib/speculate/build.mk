# SPDX-License-Identifier: MIT

# A worker has no libc and no thread-local storage of its own, so nothing that runs there may be
# given calls or canaries by the compiler. tests/programs/speculate checks that none was.
WORKER_SOURCES := $(wildcard lib/base/*.c lib/engine/*.c lib/speculate/worker/*.c \
			     lib/speculate/shared/*.c)
$(call objects,$(WORKER_SOURCES) lib/speculate/api/call.c lib/speculate/api/hints.c): PART_CFLAGS += \
	-ffreestanding -fno-stack-protector -U_FORTIFY_SOURCE

# A short call feels each jump.
$(call objects,lib/speculate/api/call.c lib/speculate/parent/dispatch.c): PART_CFLAGS += -fno-plt

# coroutines.c has an unwinder of its own, so that programs need no libgcc_s.
LIBCORELEND_LIBS := -static-libgcc -Wl,--wrap=_Unwind_Find_FDE
$(LIBCORELEND).0: private PART_LIBS += $(LIBCORELEND_LIBS)

UNIT_SOURCES_speculate := $(wildcard lib/speculate/model/*.c) $(PREDICT_SOURCES) lib/base/decode.c \
			  lib/speculate/worker/read_ahead.c
