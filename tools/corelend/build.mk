# SPDX-License-Identifier: MIT

COMMAND := $(BUILD)/bin/corelend
PRODUCTS += $(COMMAND)

$(COMMAND): private PART_LIBS = -ljansson -lelf -lcsv -lm
$(COMMAND): $(call objects,$(wildcard tools/matrix/*.c))
$(COMMAND): $(call objects,$(wildcard tools/corelend/*.c) agent/knobs.c agent/wire.c lib/tm/rtm.c)
	$(link)
