# SPDX-License-Identifier: MIT
# "make install", "uninstall", "man" and "deb". A part is installed by being in PRODUCTS:
#
#   $(BUILD)/bin/NAME             goes to PREFIX/bin
#   $(BUILD)/lib/libNAME.so       goes to LIBDIR, with libNAME.so.0
#   $(BUILD)/lib/corelend/...     goes to PREFIX/lib/corelend, where the command looks for it

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
UNITDIR ?= $(PREFIX)/lib/systemd/system
VERSION := $(shell sed -n 's/^\#define CORELEND_VERSION "\(.*\)"/\1/p' common/version.h)

MAN_PAGES := $(patsubst Documentation/man/%.scd,$(BUILD)/man/%,$(wildcard Documentation/man/*.scd))
TEST_NEEDS += $(MAN_PAGES)

$(BUILD)/man/%: Documentation/man/%.scd
	$(call announce,MAN)
	$(Q)scdoc <$< >$@

.PHONY: man install uninstall deb test-packages
man: $(MAN_PAGES)

install: $(PRODUCTS) $(MAN_PAGES)

install uninstall:
	$(Q)BUILD='$(BUILD)' DESTDIR='$(DESTDIR)' PREFIX='$(PREFIX)' LIBDIR='$(LIBDIR)' \
		UNITDIR='$(UNITDIR)' VERSION=$(VERSION) TM_FLAGS='$(TM_FLAGS)' \
		scripts/install-files $@ $(PRODUCTS:$(BUILD)/%=%)

deb:
	$(Q)scripts/build-packages $(VERSION) $(BUILD)/deb

test-packages: $(PRODUCTS) deb
	@BUILD=$(abspath $(BUILD)) tests/packages/run
