# SPDX-License-Identifier: MIT
# The OpenMP runtime, which stands in front of GCC's libgomp.

LIBCORELEND_OMP := $(BUILD)/lib/libcorelend-omp.so
OMP_SOURCES := $(wildcard lib/omp/*.c lib/omp/*.S)
OMP_EXPORTS := $(BUILD)/generated/libgomp_exports.inc
OMP_VERSIONS := $(BUILD)/generated/libgomp.map

# Offered in place of its parent to a program whose libgomp has symbols that the stand-in lacks.
WITHOUT_OPENMP := $(addprefix $(OFFERED)/without-openmp/,libcorelend.so.0 libitm.so.1)
PRODUCTS += $(LIBCORELEND_OMP) $(OFFERED)/libgomp.so.1 $(WITHOUT_OPENMP)

# One line for each symbol, sorted by name: EXPORT(name, "version", is_default, is_later).
$(OMP_EXPORTS): $(realpath $(shell $(CC) -print-file-name=libgomp.so)) lib/omp/later.symbols \
		lib/omp/exports.awk
	$(call announce,GEN)
	$(Q)nm --dynamic --defined-only $< >$@.nm
	$(Q)awk -f lib/omp/exports.awk $@.nm lib/omp/later.symbols | LC_ALL=C sort >$@

$(OMP_VERSIONS): $(OMP_EXPORTS) lib/omp/versions.awk
	$(call announce,GEN)
	$(Q)awk -f lib/omp/versions.awk $< >$@

# It runs before libc has started, so its loops must not be turned into calls.
$(call objects,lib/omp/newer.c): private PART_CFLAGS += -ffreestanding

OMP_EXPORT_USERS := lib/omp/forward.S lib/omp/libgomp.c tools/corelend/run/elf_check.c
$(call objects,$(OMP_EXPORT_USERS)) $(OMP_EXPORT_USERS:%=$(BUILD)/lint/%.tidy): $(OMP_EXPORTS)

$(LIBCORELEND_OMP).0: private PART_LIBS = -L$(BUILD)/lib -lcorelend -Wl,-rpath,'$$ORIGIN'
$(LIBCORELEND_OMP).0: $(call objects,$(OMP_SOURCES)) $(OMP_VERSIONS) | $(LIBCORELEND)
	$(call link,$(SHARED) -Xlinker -soname=$(@F) -Xlinker --version-script=$(OMP_VERSIONS))

$(OFFERED)/libgomp.so.1: $(LIBCORELEND_OMP).0 $(OFFERED)/libcorelend.so.0
	$(Q)ln -sf ../$(<F) $@

$(WITHOUT_OPENMP): $(OFFERED)/without-openmp/%: | $(OFFERED)/%
	$(Q)mkdir -p $(@D) && ln -sf ../$* $@

# The command looks for libgomp as the runtime does.
$(BUILD)/bin/corelend: $(call objects,lib/omp/search.c)
