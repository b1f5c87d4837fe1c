# SPDX-License-Identifier: MIT

GANG_FIXTURES := $(BUILD)/tests/gang
GANG_PROGRAMS := $(addprefix $(GANG_FIXTURES)/,barrier calls parent)
TEST_NEEDS += $(GANG_PROGRAMS) $(GANG_FIXTURES)/barrier-static

$(GANG_PROGRAMS): $(GANG_FIXTURES)/%: $(call objects,tests/programs/gang/%.c)
	$(link)

$(BUILD)/obj/unoptimized/%.o: %.c
	$(call compile,-O0 -U_FORTIFY_SOURCE)

$(GANG_FIXTURES)/barrier-static: $(call objects,unoptimized/tests/programs/gang/barrier.c)
	$(call link,-static)
