# SPDX-License-Identifier: MIT
# "make test" runs everything; "make test ONLY=pattern" the tests whose path matches.

# tests/unit/PART/NAME.c is a cmocka program. It is linked with the sources that its part's
# build.mk lists in UNIT_SOURCES_PART, and runs both plain and under ASan and UBSan.
UNITS := $(patsubst tests/unit/%.c,%,$(wildcard tests/unit/*/*.c))
unit_part = $(firstword $(subst /, ,$(1)))
unit_sources = tests/unit/$(1).c $(UNIT_SOURCES_$(call unit_part,$(1)))

$(BUILD)/tests/unit/% $(BUILD)/tests/sanitized/%: \
	private PART_LIBS = -lcmocka -lm $(UNIT_LIBS_$(notdir $(@D)))

$(BUILD)/tests/unit/%: $$(call objects,$$(call unit_sources,$$*))
	$(link)

$(BUILD)/tests/sanitized/%: $$(call sanitized_objects,$$(call unit_sources,$$*))
	$(call link,$(SANITIZE))

TESTS += $(UNITS:%=$(BUILD)/tests/unit/%) $(UNITS:%=$(BUILD)/tests/sanitized/%)
TESTS += $(wildcard tests/programs/*/*.sh)

include $(wildcard tests/unit/*/build.mk tests/programs/*/build.mk tests/selftests/build.mk)

.PHONY: test test-programs test-latest
test-programs: $(PRODUCTS) $(WORKLOADS) $(TEST_NEEDS) $(TESTS) $(GUEST_TESTS)

test: test-programs
	@BUILD=$(abspath $(BUILD)) ONLY='$(ONLY)' tests/run $(TESTS) --together $(GUEST_TESTS)

# Outside CI, since what it tests with changes daily.
test-latest:
	@BUILD=$(abspath $(BUILD)) ONLY='$(ONLY)' tests/latest
