# SPDX-License-Identifier: MIT
# The transactional-memory runtime, which stands in for GCC's libitm.

LIBCORELEND_TM := $(BUILD)/lib/libcorelend-tm.so
TM_SOURCES := $(wildcard lib/tm/*.c lib/tm/*.S)
PRODUCTS += $(LIBCORELEND_TM) $(OFFERED)/libitm.so.1

$(LIBCORELEND_TM).0: private PART_LIBS = -L$(BUILD)/lib -lcorelend -Wl,-rpath,'$$ORIGIN'
$(LIBCORELEND_TM).0: $(call objects,$(TM_SOURCES)) lib/tm/libitm.map | $(LIBCORELEND)
	$(call link,$(SHARED) -z initfirst -Xlinker -soname=$(@F) \
		-Xlinker --version-script=lib/tm/libitm.map)

$(OFFERED)/libitm.so.1: $(LIBCORELEND_TM).0 $(OFFERED)/libcorelend.so.0
	$(Q)ln -sf ../$(<F) $@
