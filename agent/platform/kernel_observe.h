/* SPDX-License-Identifier: MIT */
/* The module's commands that concern the whole machine. Each returns 0 or a negative errno. */
#ifndef CORELEND_AGENT_KERNEL_OBSERVE_H
#define CORELEND_AGENT_KERNEL_OBSERVE_H

#include "agent/platform/platform.h"

/* Says that @cpu is lent to the workers of process @pid, or with 0 to nobody. */
int kernel_lend(struct platform *platform, unsigned int cpu, pid_t pid);

/* Sets the content of the file "tasks" in sysfs. */
int kernel_publish(struct platform *platform, const char *text);

#endif
