# SPDX-License-Identifier: MIT
# Transactional workloads: ordinary programs, linked with GCC's libitm.

TM_WORKLOAD_NAMES := tree hashmap list bank readers compute kmeans reservation queue pingpong \
		     relay occupancy overhead phases assembly
TM_WORKLOADS := $(TM_WORKLOAD_NAMES:%=$(BUILD)/workloads/%)
WORKLOADS += $(TM_WORKLOADS)

$(BUILD)/obj/tools/workloads/tm/%.o: PART_CFLAGS += $(TM_FLAGS) -fno-lto -Wno-clobbered

$(addprefix $(BUILD)/workloads/,tree hashmap list): $(call objects,tools/workloads/tm/set.c)

$(TM_WORKLOADS): $(BUILD)/workloads/%: $(call objects,tools/workloads/tm/%.c tools/workloads/tm/harness.c)
	$(call link,$(TM_FLAGS))
