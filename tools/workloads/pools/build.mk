# SPDX-License-Identifier: MIT
# The jobs of the benchmark's section "pools". They need packages that the tests do not, so they are
# not among the WORKLOADS.

JOB_SOURCES := tools/workloads/pools
JOBS := $(BUILD)/workloads/pools
JOB_SCRIPTS := $(patsubst $(JOB_SOURCES)/%,$(JOBS)/%,$(wildcard $(addprefix $(JOB_SOURCES)/*.,py R sh)))
RENAMED_LIBGOMP := $(JOBS)/wheel.libs/libgomp-5d1c7e42.so.1.0.0

.PHONY: pool-jobs
pool-jobs: $(JOB_SCRIPTS) $(addprefix $(JOBS)/,barrier bursts-libgomp bursts-libomp rectify.so \
	   stencil-libomp stencil-wheel)

$(JOB_SCRIPTS): $(JOBS)/%: $(JOB_SOURCES)/%
	$(Q)install -D $< $@

$(call objects,$(addprefix $(JOB_SOURCES)/,bursts.c rectify.c stencil.c)): PART_CFLAGS += -fopenmp -fPIC

$(JOBS)/%-libomp: private override CC := clang
$(JOBS)/%-libomp: $(BUILD)/obj/$(JOB_SOURCES)/%-libomp.o
	$(call link,-fopenmp)

$(BUILD)/obj/$(JOB_SOURCES)/%-libomp.o: private override CC := clang
$(BUILD)/obj/$(JOB_SOURCES)/%-libomp.o: $(JOB_SOURCES)/%.c
	$(call compile,-fopenmp)

$(JOBS)/bursts-libgomp: $(call objects,$(JOB_SOURCES)/bursts.c)
	$(call link,-fopenmp)

$(JOBS)/rectify.so: $(call objects,$(JOB_SOURCES)/rectify.c)
	$(call link,-fopenmp -shared)

$(JOBS)/barrier: $(call objects,$(JOB_SOURCES)/barrier.c)
	$(call link,-static)

# As in a Python wheel: a copy of libgomp under another name, which DT_RPATH finds.
$(RENAMED_LIBGOMP):
	$(call announce,GEN)
	$(Q)patchelf --set-soname $(@F) --output $@ "$$($(CC) -print-file-name=libgomp.so.1)"

$(JOBS)/stencil-wheel: private PART_LIBS = $(RENAMED_LIBGOMP) \
	-Wl,--disable-new-dtags,-rpath,'$$ORIGIN/wheel.libs'
$(JOBS)/stencil-wheel: $(call objects,$(JOB_SOURCES)/stencil.c) $(RENAMED_LIBGOMP)
	$(link)

# For guests: "make demo-kernel", and the benchmark of named programs.
WORKLOADS += $(BUILD)/workloads/life
$(call objects,tools/workloads/pools/life.c): PART_CFLAGS += -fopenmp
$(BUILD)/workloads/life: $(call objects,tools/workloads/pools/life.c)
	$(call link,-fopenmp)
