# SPDX-License-Identifier: MIT
# What the agent and the tools share. Each takes from the archive what it needs.

COMMON_SOURCES := $(sort $(shell find common -name '*.c'))
COMMON_PACKAGES := hwloc jansson sqlite3
package_cflags = $(patsubst -I%,-isystem %,$(shell pkg-config --silence-errors --cflags $(1)))
# LAPACKE is not linked, but loaded on first use: see common/lapack.c.
COMMON_CFLAGS := $(call package_cflags,$(COMMON_PACKAGES) lapacke)
COMMON_LIBS := $(shell pkg-config --silence-errors --libs $(COMMON_PACKAGES)) -lm

$(BUILD)/obj/common/%.o $(BUILD)/sanitized/common/%.o: PART_CFLAGS += $(COMMON_CFLAGS)
$(BUILD)/lint/common/%: PART_TIDY_FLAGS += $(COMMON_CFLAGS)

# Where Debian keeps the reference libraries, whichever alternative is the system's default.
LAPACK_LIBDIR := $(shell pkg-config --silence-errors --variable=libdir lapacke)
REFERENCE_BLAS ?= $(LAPACK_LIBDIR)/blas/libblas.so.3
REFERENCE_LAPACK ?= $(LAPACK_LIBDIR)/lapack/liblapack.so.3
REFERENCE_LAPACKE ?= $(LAPACK_LIBDIR)/liblapacke.so.3
REFERENCE_PATHS := $(foreach part,BLAS LAPACK LAPACKE,-DREFERENCE_$(part)='"$(REFERENCE_$(part))"')
%/common/lapack.o: PART_CFLAGS += $(REFERENCE_PATHS)
%/common/lapack.c.tidy: PART_TIDY_FLAGS += $(REFERENCE_PATHS)

COMMON_ARCHIVE := $(BUILD)/obj/common.a
$(COMMON_ARCHIVE): $(call objects,$(COMMON_SOURCES))
	$(archive)
