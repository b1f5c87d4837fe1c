# SPDX-License-Identifier: MIT
# The pools runtime, which the loader hook loads beside libgomp, libomp or OpenBLAS.

LIBCORELEND_POOLS := $(OFFERED)/libcorelend-pools.so
PRODUCTS += $(LIBCORELEND_POOLS)

$(LIBCORELEND_POOLS): private PART_LIBS = -L$(BUILD)/lib -lcorelend -Wl,-rpath,'$$ORIGIN'
$(LIBCORELEND_POOLS): $(call objects,$(wildcard lib/pools/*.[cS])) | $(LIBCORELEND) \
		$(OFFERED)/libcorelend.so.0
	$(call link,$(SHARED))
