# SPDX-License-Identifier: MIT

UNIT_SOURCES_common := $(COMMON_SOURCES)
UNIT_LIBS_common := $(COMMON_LIBS)

RELEASED_STORE := -DRELEASED_STORE='"$(CURDIR)/tests/fixtures/store.db"'
%/tests/unit/common/released_store.o: PART_CFLAGS += $(RELEASED_STORE)
%/tests/unit/common/released_store.c.tidy: PART_TIDY_FLAGS += $(RELEASED_STORE)
