/* SPDX-License-Identifier: MIT */
/* The BPF program and its pinned maps. Errors are reported as platform.h says. */
#ifndef CORELEND_AGENT_KERNEL_MAPS_H
#define CORELEND_AGENT_KERNEL_MAPS_H

#include <corelend/maps.h>
#include <stdbool.h>

#include "agent/platform/platform.h"
#include "bpf/events.h"

struct kernel_maps;

int kernel_maps_open(struct platform *platform, struct kernel_maps **result);
int kernel_maps_pin(struct platform *platform, struct kernel_maps *maps);
void kernel_maps_close(struct kernel_maps *maps);
int kernel_maps_last_descriptor(const struct kernel_maps *maps);

int kernel_maps_cpus(struct platform *platform, const struct kernel_maps *maps,
		     struct corelend_cpu_sample *cpus);
int kernel_maps_tasks(struct platform *platform, const struct kernel_maps *maps,
		      const struct platform_client *client, struct corelend_task_sample *tasks);

bool kernel_maps_process(const struct kernel_maps *maps, pid_t pid,
			 struct corelend_sched_sample *sample);
size_t kernel_maps_most_processes(const struct kernel_maps *maps);
int kernel_maps_events(const struct kernel_maps *maps);
void kernel_maps_answer(const struct kernel_maps *maps, const struct code_place *place,
			const struct code_verdict *verdict);

#endif
