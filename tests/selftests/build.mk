# SPDX-License-Identifier: GPL-2.0
# The kselftests. tests/selftests/boot runs them.

SELFTEST_PROGRAMS := $(addprefix $(BUILD)/tests/selftests/,netlink lease hold sampling sysfs identity races)
SELFTEST_PROGRAMS += $(BUILD)/tests/selftests/loans
SELFTEST_SOURCES := $(wildcard tests/selftests/*.c)
SELFTEST_SUPPORT := tests/selftests/test_process.c tests/selftests/stress.c agent/platform/platform.c \
		    $(wildcard agent/platform/kernel*.c)
SELFTEST_PACKAGES := libbpf libnl-genl-3.0

KSELFTEST := $(CORELEND_CACHE)/linux-source/tools/testing/selftests
SELFTEST_CFLAGS = -isystem $(KSELFTEST) \
		  $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(SELFTEST_PACKAGES)))

SELFTEST_REFERENCE := $(BUILD)/tests/selftests/plain/arguments

OTHER_VERSION := $(BUILD)/tests/selftests/other-version
SELFTEST_NEEDS := $(SELFTEST_PROGRAMS) $(SELFTEST_REFERENCE) \
		  $(addprefix $(BUILD)/tests/selftests/,caller changer fuzz_client load) \
		  $(addprefix $(BUILD)/tests/gang/,barrier barrier-static calls parent) \
		  $(addprefix $(OTHER_VERSION)/,corelend-agent libcorelend.so.0)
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

$(BUILD)/tests/selftests/caller: private PART_LIBS = $(LINK_CORELEND)
$(BUILD)/tests/selftests/caller: $(call objects,tests/selftests/caller.c) | $(LIBCORELEND)
	$(link)

$(BUILD)/tests/selftests/load: private PART_LIBS = $(LINK_CORELEND)
$(BUILD)/tests/selftests/load: $(call objects,tests/selftests/load.c common/process.c common/escape.c) | $(LIBCORELEND)
	$(link)

$(BUILD)/tests/selftests/changer: $(call objects,tests/selftests/changer.c)
	$(link)

$(BUILD)/tests/selftests/fuzz_client: private PART_LIBS = -ljansson
$(BUILD)/tests/selftests/fuzz_client: $(call objects,$(addprefix tests/selftests/,fuzz_client.c stress.c) common/protocol.c)
	$(link)

# An agent and a runtime that differ from the real ones only in the version that they give.
$(BUILD)/obj/other-version/%.o: %.c
	$(call compile,$(AGENT_CFLAGS) $(LIBRARY_CFLAGS) -include tests/selftests/other_version.h)

$(OTHER_VERSION)/corelend-agent: private PART_LIBS = $(AGENT_LIBS)
$(OTHER_VERSION)/corelend-agent: $(call objects,agent/main.c other-version/agent/platform/kernel.c) \
				 $(AGENT_ARCHIVE)
	$(link)

$(OTHER_VERSION)/libcorelend.so.0: private PART_LIBS += $(LIBCORELEND_LIBS)
$(OTHER_VERSION)/libcorelend.so.0: \
	$(call objects,$(patsubst lib/client/%,other-version/lib/client/%,$(LIBCORELEND_SOURCES)))
	$(call link,$(SHARED) -Xlinker --version-script=lib/libcorelend.map)

$(SELFTEST_REFERENCE): tests/selftests/reference $(BUILD)/workloads/compress $(BUILD)/workloads/bank
	$(call announce,GEN)
	$(Q)$< $(abspath $(BUILD)/workloads $(@D))

$(BUILD)/tests/selftests/linux-%: tests/selftests/build.mk
	$(call announce,GEN)
	$(Q)printf '#!/bin/sh\nexec %s %s\n' '$(CURDIR)/tests/selftests/boot' $* >$@ && chmod +x $@

# Both are too long for CI. The time limit is there only to end a guest that hangs.
.PHONY: selftests test-debug test-stress
test-debug test-stress: export BUILD := $(BUILD)
test-debug test-stress: export CORELEND_GUEST_SECONDS ?= 3600

selftests: $$(PRODUCTS) $$(WORKLOADS) $(SELFTEST_NEEDS)

test-debug: selftests
	@tests/selftests/boot debug

test-stress: selftests
	@$(foreach kernel,$(GUEST_KERNELS),CORELEND_TEST_FULL=1 tests/selftests/boot $(kernel) &&) true
