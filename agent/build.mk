# SPDX-License-Identifier: MIT

AGENT := $(BUILD)/bin/corelend-agent
AGENT_SOURCES := $(wildcard agent/*.c agent/*/*.c)
AGENT_PACKAGES := libbpf libnl-genl-3.0 libsystemd hwloc inih jansson lapacke sqlite3
AGENT_CFLAGS := $(patsubst -I%,-isystem %,$(shell pkg-config --silence-errors --cflags $(AGENT_PACKAGES)))
# LAPACKE is loaded on first use: see agent/recommend/lapack.c.
AGENT_LIBS := $(shell pkg-config --silence-errors --libs $(filter-out lapacke,$(AGENT_PACKAGES))) -lm
PRODUCTS += $(AGENT)

$(BUILD)/obj/agent/%.o $(BUILD)/sanitized/agent/%.o: PART_CFLAGS += $(AGENT_CFLAGS)
$(BUILD)/lint/agent/%: PART_TIDY_FLAGS += $(AGENT_CFLAGS)

# Where Debian keeps the reference libraries, whichever alternative is the system's default.
LAPACK_LIBDIR := $(shell pkg-config --silence-errors --variable=libdir lapacke)
REFERENCE_BLAS ?= $(LAPACK_LIBDIR)/blas/libblas.so.3
REFERENCE_LAPACK ?= $(LAPACK_LIBDIR)/lapack/liblapack.so.3
REFERENCE_LAPACKE ?= $(LAPACK_LIBDIR)/liblapacke.so.3
REFERENCE_PATHS := $(foreach part,BLAS LAPACK LAPACKE,-DREFERENCE_$(part)='"$(REFERENCE_$(part))"')
%/agent/recommend/lapack.o: PART_CFLAGS += $(REFERENCE_PATHS)
%/agent/recommend/lapack.c.tidy: PART_TIDY_FLAGS += $(REFERENCE_PATHS)

# The command takes from this what it needs.
AGENT_ARCHIVE := $(BUILD)/obj/agent.a
$(AGENT_ARCHIVE): $(call objects,$(filter-out agent/main.c,$(AGENT_SOURCES)))
	$(call announce,AR)
	$(Q)rm -f $@ && $(AR) qcs $@ $^

$(AGENT): private PART_LIBS = $(AGENT_LIBS)
$(AGENT): $(call objects,agent/main.c) $(AGENT_ARCHIVE)
	$(link)
