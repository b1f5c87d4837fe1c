/* SPDX-License-Identifier: MIT */
/* The operations of a source whose clients the platform knows. source.h describes them. */
#ifndef CORELEND_AGENT_SOURCES_PLATFORM_H
#define CORELEND_AGENT_SOURCES_PLATFORM_H

#include "agent/source.h"

const char *platform_source_attach(struct client *client);
int platform_source_sample(struct client *client, struct corelend_task_sample *tasks,
			   const char **error);
int platform_source_apply(struct client *client, const struct corelend_decision *decision,
			  const char *reason, const char **error);
void platform_source_detach(struct client *client);

#endif
