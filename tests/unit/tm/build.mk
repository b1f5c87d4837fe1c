# SPDX-License-Identifier: MIT
# The runtime, with a scripted RTM in place of the real one.

UNIT_SOURCES_tm := $(filter-out lib/tm/rtm.c,$(TM_SOURCES)) $(addprefix lib/client/,client.c join.c sandbox.c) \
		   $(wildcard tests/unit/tm/support/*.c)

# A restart runs again only what changes no local variable.
$(BUILD)/obj/tests/unit/tm/%.o $(BUILD)/sanitized/tests/unit/tm/%.o: PART_CFLAGS += -Wno-clobbered
