# SPDX-License-Identifier: MIT
# What loads into programs, on libc alone.

# A program's threads and fork handlers may outlive a dlclose(), so the code must too.
SHARED := -shared -Wl,-z,now,-z,relro,-z,defs,-z,nodelete,-z,noexecstack
LIBRARY_CFLAGS := -fPIC -fvisibility=hidden -ftls-model=initial-exec

# The loader hook, and what it loads.
OFFERED := $(BUILD)/lib/corelend

LIBCORELEND := $(BUILD)/lib/libcorelend.so
PREDICT_SOURCES := $(wildcard common/learn/predict/*.c)
LIBCORELEND_SOURCES := $(wildcard lib/base/*.[cS] lib/engine/*.c lib/client/*.c \
				  lib/speculate/*/*.[cS]) $(PREDICT_SOURCES)
PRODUCTS += $(LIBCORELEND) $(OFFERED)/libcorelend.so.0

$(BUILD)/obj/lib/%.o $(BUILD)/obj/common/learn/predict/%.o: PART_CFLAGS += $(LIBRARY_CFLAGS)

# These run before other libraries' constructors, so their loops must not be turned into calls.
$(call objects,lib/client/join.c lib/client/sandbox.c): private PART_CFLAGS += -ffreestanding

$(LIBCORELEND).0: $(call objects,$(LIBCORELEND_SOURCES)) lib/libcorelend.map
	$(call link,$(SHARED) -Xlinker -soname=$(@F) -Xlinker --version-script=lib/libcorelend.map)

$(BUILD)/lib/%.so: $(BUILD)/lib/%.so.0
	$(Q)ln -sf $(<F) $@

$(OFFERED)/libcorelend.so.0: $(LIBCORELEND).0
	$(Q)mkdir -p $(@D) && ln -sf ../$(<F) $@

include $(wildcard lib/*/build.mk)
