# SPDX-License-Identifier: MIT

COMMAND := $(BUILD)/bin/corelend
PRODUCTS += $(COMMAND)

$(COMMAND): private PART_LIBS = $(COMMON_LIBS) -lelf -lcsv -lncursesw -ltinfo -lz
$(COMMAND): $(call objects,$(wildcard tools/eval/*.c tools/matrix/*.c))
$(COMMAND): $(call objects,$(wildcard tools/corelend/*.c tools/corelend/*/*.c) lib/tm/rtm.c) $(COMMON_ARCHIVE)
	$(link)

$(call objects,tools/corelend/explain/annotate.c) $(BUILD)/lint/tools/corelend/explain/annotate.c.tidy: \
	$(BUILD)/generated/system_calls.inc

$(BUILD)/generated/system_calls.inc:
	$(call announce,GEN)
	$(Q)$(CC) -E -dM -include asm/unistd.h - </dev/null | \
		sed -n 's/^#define __NR_\([a-z0-9_]*\) \([0-9]*\)$$/[\2] = "\1",/p' >$@
