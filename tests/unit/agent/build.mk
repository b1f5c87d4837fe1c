# SPDX-License-Identifier: MIT

UNIT_SOURCES_agent := $(filter-out agent/main.c,$(AGENT_SOURCES)) $(COMMON_SOURCES)
UNIT_LIBS_agent := $(AGENT_LIBS)

$(BUILD)/tests/unit/agent/isolation: $(call objects,lib/client/join.c)
$(BUILD)/tests/sanitized/agent/isolation: $(call sanitized_objects,lib/client/join.c)

$(BUILD)/tests/unit/agent/controller: $(call objects,tests/unit/agent/toy/toy.c)
$(BUILD)/tests/sanitized/agent/controller: $(call sanitized_objects,tests/unit/agent/toy/toy.c)

# These reach a model of the kernel instead.
MODELLED := cpus_get_affinity cpus_set_affinity mask_read_whole cgroup_cpus process_threads \
	    process_list process_newest clock_gettime nanosleep
$(addprefix $(BUILD)/tests/,unit/agent/masks sanitized/agent/masks): \
	private UNIT_LIBS_agent += $(MODELLED:%=-Wl,--wrap=%)

MODELLED_FOR_LOOPS := process_cpu_ns process_schedule process_times process_task_status \
		      process_runnable process_status_value posix_spawn
$(addprefix $(BUILD)/tests/,unit/agent/loops sanitized/agent/loops): \
	private UNIT_LIBS_agent += $(MODELLED_FOR_LOOPS:%=-Wl,--wrap=%)
