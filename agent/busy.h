/* SPDX-License-Identifier: MIT */
/* What the agent does, or would do, about each busy process. */
#ifndef CORELEND_AGENT_BUSY_H
#define CORELEND_AGENT_BUSY_H

#include "agent/agent.h"

/* One word for scripts, and a sentence for people. */
struct busy_action {
	const char *word;
	char text[CORELEND_REASON_SIZE];
};

struct busy_action busy_action(const struct agent *agent, const struct busy_process *process);

/* Gives the module the table that it shows in sysfs. */
void busy_publish(struct agent *agent);

#endif
