# SPDX-License-Identifier: GPL-2.0
# The kselftests. tests/selftests/boot runs them.

SELFTEST_PROGRAMS := $(addprefix $(BUILD)/tests/selftests/,netlink lease sampling sysfs)
SELFTEST_SOURCES := $(wildcard tests/selftests/*.c)
SELFTEST_SUPPORT := tests/selftests/subject.c agent/platform/platform.c \
		    $(wildcard agent/platform/kernel*.c)
SELFTEST_PACKAGES := libbpf libnl-genl-3.0

KSELFTEST := $(CORELEND_CACHE)/linux-source/tools/testing/selftests
SELFTEST_CFLAGS = -isystem $(KSELFTEST) \
		  $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(SELFTEST_PACKAGES)))

SELFTEST_REFERENCE := $(BUILD)/tests/selftests/plain/arguments

SELFTEST_NEEDS := $(SELFTEST_PROGRAMS) $(SELFTEST_REFERENCE)
TEST_NEEDS += $(SELFTEST_NEEDS)
GUEST_TESTS += tests/selftests/guest $(GUEST_KERNELS:%=$(BUILD)/tests/selftests/linux-%)

$(KSELFTEST)/kselftest_harness.h:
	$(Q)scripts/kernel-cache source >/dev/null

$(call objects,$(SELFTEST_SOURCES)) $(SELFTEST_SOURCES:%=$(BUILD)/lint/%.tidy): \
	| $(KSELFTEST)/kselftest_harness.h

# The harness declares its fixtures' functions neither static nor beforehand.
$(BUILD)/obj/tests/selftests/%.o: PART_CFLAGS += $(SELFTEST_CFLAGS) -Wno-missing-prototypes
$(BUILD)/lint/tests/selftests/%: PART_TIDY_FLAGS += $(SELFTEST_CFLAGS)

$(SELFTEST_PROGRAMS): private PART_LIBS = $(shell pkg-config --libs $(SELFTEST_PACKAGES))
$(SELFTEST_PROGRAMS): $(BUILD)/%: $(BUILD)/obj/%.o $(call objects,$(SELFTEST_SUPPORT))
	$(link)

$(SELFTEST_REFERENCE): tests/selftests/reference $(BUILD)/workloads/compress $(BUILD)/workloads/bank
	$(call announce,GEN)
	$(Q)$< $(abspath $(BUILD)/workloads $(@D))

$(BUILD)/tests/selftests/linux-%: tests/selftests/build.mk
	$(call announce,GEN)
	$(Q)printf '#!/bin/sh\nexec %s %s\n' '$(CURDIR)/tests/selftests/boot' $* >$@ && chmod +x $@

# Both are too long for CI. The time limit is there only to end a guest that hangs.
.PHONY: test-debug test-stress
test-debug test-stress: export BUILD := $(BUILD)
test-debug test-stress: export CORELEND_GUEST_SECONDS ?= 3600

test-debug: $$(PRODUCTS) $$(WORKLOADS) $(SELFTEST_NEEDS)
	@tests/selftests/boot debug

test-stress: $$(PRODUCTS) $$(WORKLOADS) $(SELFTEST_NEEDS)
	@$(foreach kernel,$(GUEST_KERNELS),CORELEND_TEST_FULL=1 tests/selftests/boot $(kernel) &&) true
