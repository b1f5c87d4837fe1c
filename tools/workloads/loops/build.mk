# SPDX-License-Identifier: MIT
# Serial programs that know nothing of corelend, for the benchmark's section "loops" and the demo.
# For comparison, NAME-openmp obeys the pragmas, and GCC parallelises NAME-automatic by itself.
# NAME-long does ten times as much work.

STOCK_SOURCES := tools/workloads/loops
STOCK := $(BUILD)/workloads/loops
STOCK_PROGRAMS := $(patsubst $(STOCK_SOURCES)/%.c,$(STOCK)/%,$(wildcard $(STOCK_SOURCES)/*.c))
STOCK_CXX_PROGRAMS := $(patsubst $(STOCK_SOURCES)/%.cc,$(STOCK)/%,$(wildcard $(STOCK_SOURCES)/*.cc))
STOCK_RIVALS := $(foreach name,matrix orbits render,$(addprefix $(STOCK)/$(name)-,openmp automatic long))
STOCK_SCRIPTS := $(addprefix $(STOCK)/,distances.py groups.sql primes.py)
STOCK_BLAS := /usr/lib/x86_64-linux-gnu/blas
WORKLOADS += $(STOCK_PROGRAMS) $(STOCK_CXX_PROGRAMS)

.PHONY: loop-jobs
loop-jobs: $(STOCK_PROGRAMS) $(STOCK_CXX_PROGRAMS) $(STOCK_RIVALS) $(STOCK_SCRIPTS)

$(BUILD)/obj/$(STOCK_SOURCES)/%.o: PART_CFLAGS += -Wno-unknown-pragmas

$(BUILD)/obj/$(STOCK_SOURCES)/%-openmp.o: $(STOCK_SOURCES)/%.c
	$(call compile,-fopenmp)

$(BUILD)/obj/$(STOCK_SOURCES)/%-automatic.o: $(STOCK_SOURCES)/%.c
	$(call compile,-ftree-parallelize-loops=2)

$(BUILD)/obj/$(STOCK_SOURCES)/%-long.o: $(STOCK_SOURCES)/%.c
	$(call compile,-DSCALE=10)

$(STOCK_PROGRAMS): private PART_LIBS = -lm
$(STOCK_RIVALS): private PART_LIBS = -fopenmp -lm
$(STOCK)/dgemm: private PART_LIBS = $(STOCK_BLAS)/libblas.so.3 -Wl,-rpath,$(STOCK_BLAS)
$(STOCK_PROGRAMS) $(STOCK_RIVALS): $(STOCK)/%: $(BUILD)/obj/$(STOCK_SOURCES)/%.o
	$(link)

$(BUILD)/obj/$(STOCK_SOURCES)/%.o: $(STOCK_SOURCES)/%.cc
	$(call announce,CXX)
	$(Q)$(CXX) -std=gnu++17 -I. $(filter-out %-prototypes,$(WARNINGS)) $(CPPFLAGS) $(CFLAGS) \
		-MMD -MP -c -o $@ $<

$(STOCK_CXX_PROGRAMS): private override CC = $(CXX)
$(STOCK_CXX_PROGRAMS): $(STOCK)/%: $(BUILD)/obj/$(STOCK_SOURCES)/%.o
	$(link)

$(BUILD)/lint/$(STOCK_SOURCES)/%.cc.tidy: PART_TIDY_FLAGS = -std=gnu++17

$(STOCK_SCRIPTS): $(STOCK)/%: $(STOCK_SOURCES)/%
	$(Q)install -D -m 644 $< $@
