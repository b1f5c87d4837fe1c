# SPDX-License-Identifier: GPL-2.0
# The kselftests. Each kernel is booted once, for all of them.

SELFTEST_PROGRAMS := $(addprefix $(BUILD)/tests/selftests/,netlink lease sampling sysfs)
SELFTEST_SUITES := $(SELFTEST_PROGRAMS) $(wildcard tests/selftests/*.sh)
SELFTEST_SOURCES := $(wildcard tests/selftests/*.c)
SELFTEST_SUPPORT := tests/selftests/subject.c agent/platform/platform.c \
		    $(wildcard agent/platform/kernel*.c)
SELFTEST_PACKAGES := libbpf libnl-genl-3.0

KSELFTEST := $(CORELEND_CACHE)/linux-source/tools/testing/selftests
SELFTEST_CFLAGS = -isystem $(KSELFTEST) \
		  $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(SELFTEST_PACKAGES)))

SELFTEST_REFERENCE := $(BUILD)/tests/selftests/plain/arguments

TEST_NEEDS += $(SELFTEST_PROGRAMS) $(SELFTEST_REFERENCE)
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

$(BUILD)/tests/selftests/linux-%: tests/selftests/build.mk $(SELFTEST_SUITES)
	$(call announce,GEN)
	$(Q)printf '#!/bin/sh\ncd %s && exec tools/guest --kernel %s -- tests/selftests/run %s\n' \
		'$(CURDIR)' $* '$(SELFTEST_SUITES)' >$@ && chmod +x $@
