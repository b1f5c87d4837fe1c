# SPDX-License-Identifier: MIT
# Each part adds its rules in its own build.mk, and its name to the lists below.

BUILD ?= build
# Downloads and unpacked Debian packages, which outlive "make clean".
export CORELEND_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/corelend

ifeq ($(origin CC),default)
CC := gcc
endif
CFLAGS ?= -O2 -g
WERROR ?= -Werror

WARNINGS := -Wall -Wextra -Wshadow -Wmissing-prototypes -Wstrict-prototypes -Wvla \
	    -Wno-unused-parameter $(WERROR)
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -I. -Iinclude -Iinclude/uapi -I$(BUILD)/generated
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
# GCC 12 miscompiles transactions without the last two: see Documentation/transactions.md.
TM_FLAGS := -fgnu-tm -fno-tree-loop-distribute-patterns -fno-isolate-erroneous-paths-dereference
# Later versions need one more.
ifeq ($(filter 12 12.%,$(shell $(CC) -dumpversion 2>/dev/null)),)
TM_FLAGS += -fno-tree-coalesce-vars
endif
LINK_CORELEND := -L$(BUILD)/lib -lcorelend -Wl,-rpath,$(abspath $(BUILD)/lib)

PRODUCTS :=	# what "make" builds, and "make install" installs
WORKLOADS :=	# programs for the demo, the benchmarks and the tests
TEST_NEEDS :=	# whatever else must be built before the tests run
TESTS :=	# executables that print TAP
GUEST_TESTS :=	# the same, for those that boot a guest
LINTS :=	# further targets for "make lint"

MAKEFLAGS += --no-builtin-rules --jobs=$(shell nproc)
.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
.SECONDEXPANSION:

# "make V=1" shows whole commands.
Q := $(if $(V),,@)
announce = @mkdir -p $(@D)$(if $(V),,; printf '  %-7s %s\n' $(1) $(patsubst $(BUILD)/%,%,$@))

objects = $(patsubst %,$(BUILD)/obj/%.o,$(basename $(1)))
sanitized_objects = $(patsubst %,$(BUILD)/sanitized/%.o,$(basename $(1)))

# A target sets its own PART_CFLAGS and PART_LIBS, so that a user's CFLAGS take nothing away.
define compile
$(call announce,CC)
$(Q)$(CC) $(LANGUAGE) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(PART_CFLAGS) $(1) -MMD -MP -c -o $@ $<
endef

define archive
$(call announce,AR)
$(Q)rm -f $@ && $(AR) qcs $@ $^
endef

define link
$(call announce,LD)
$(Q)$(CC) $(CFLAGS) $(LDFLAGS) -pthread -Wl,--as-needed $(1) -o $@ $(filter %.o,$^) \
	$(filter %.a,$^) $(PART_LIBS)
endef

ifeq ($(and $(filter deps,$(MAKECMDGOALS)),$(filter-out deps,$(MAKECMDGOALS))),)

$(BUILD)/obj/%.o: %.c
	$(compile)

$(BUILD)/obj/%.o: %.S
	$(compile)

$(BUILD)/sanitized/%.o: %.c
	$(call compile,$(SANITIZE))

$(BUILD)/sanitized/%.o: %.S
	$(compile)

include $(wildcard lib/build.mk bpf/build.mk common/build.mk agent/build.mk kmod/build.mk tools/build.mk)
include $(wildcard scripts/install.mk) tests/build.mk scripts/lint.mk
-include $(shell find $(BUILD)/obj $(BUILD)/sanitized $(BUILD)/lint -name '*.d' 2>/dev/null)

.PHONY: all workloads clean
all: $(PRODUCTS)

workloads: $(WORKLOADS)

clean:
	rm -rf $(BUILD)

else

# The other goals need the packages even to be planned, so they get a make of their own.
GOALS := $(filter-out deps,$(MAKECMDGOALS))
.PHONY: $(GOALS) after-deps
$(GOALS): after-deps ; @:
after-deps: deps
	@env -u MAKEFLAGS $(MAKE) --no-print-directory $(MAKEOVERRIDES) $(GOALS)

endif

.PHONY: deps
deps:
	@scripts/install-packages $(filter-out deps,$(MAKECMDGOALS))
