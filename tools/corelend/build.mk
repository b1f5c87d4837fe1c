# SPDX-License-Identifier: MIT

COMMAND := $(BUILD)/bin/corelend
PRODUCTS += $(COMMAND)

$(COMMAND): private PART_LIBS = $(AGENT_LIBS) -lelf -lcsv
$(COMMAND): $(call objects,$(wildcard tools/matrix/*.c))
$(COMMAND): $(call objects,$(wildcard tools/corelend/*.c) lib/tm/rtm.c) $(AGENT_ARCHIVE)
	$(link)
