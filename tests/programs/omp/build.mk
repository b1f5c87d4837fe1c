# SPDX-License-Identifier: MIT

OMP_FIXTURES := $(BUILD)/tests/omp
OMP_PROGRAMS := $(addprefix $(OMP_FIXTURES)/,fixed entries fixtures pools)
TEST_NEEDS += $(OMP_PROGRAMS) $(addprefix $(OMP_FIXTURES)/,host plugin.so pool-example)
TEST_NEEDS += $(OMP_FIXTURES)/pools-clang

$(BUILD)/obj/tests/programs/omp/%.o: PART_CFLAGS += -fopenmp -fPIC

# Clang reads the programs as serial ones, with GCC's header.
OMP_TIDY_FLAGS := -idirafter $(shell $(CC) -print-file-name=include) '-D__malloc__(...)=__malloc__'
$(BUILD)/lint/tests/programs/omp/%: PART_TIDY_FLAGS += $(OMP_TIDY_FLAGS)

$(OMP_PROGRAMS) $(OMP_FIXTURES)/host: $(OMP_FIXTURES)/%: $(call objects,tests/programs/omp/%.c)
	$(call link,-fopenmp)

$(OMP_FIXTURES)/pools-clang: tests/programs/omp/pools.c
	$(call announce,CLANG)
	$(Q)clang -O2 -D_GNU_SOURCE -fopenmp -o $@ $<

$(OMP_FIXTURES)/plugin.so: $(call objects,tests/programs/omp/plugin.c)
	$(call link,-fopenmp -shared)

$(OMP_FIXTURES)/pool-example: private PART_LIBS = $(LINK_CORELEND)
$(OMP_FIXTURES)/pool-example: $(call objects,Documentation/examples/pool.c) $(LIBCORELEND)
	$(link)
