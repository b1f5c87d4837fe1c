// SPDX-License-Identifier: MIT
#include "agent/sources/process.h"

#include <string.h>

#include "agent/client.h"

/* A new name stands for an exec. Looking at /proc/PID/exe could wait for a user's file system. */
static bool process_is_alive(const struct client *client)
{
	char name[PROCESS_NAME_SIZE];

	process_name(client->view.pid, name);
	return !strcmp(name, client->name);
}

static int process_sample(struct client *client, struct corelend_task_sample *tasks,
			  const char **error)
{
	client->view.ended = client->view.ended || !process_is_alive(client);
	return 0;
}

static int process_apply(struct client *client, const struct corelend_decision *decision,
			 const char *reason, const char **error)
{
	return 0;
}

const struct source_ops process_source = {
	.is_alive = process_is_alive,
	.sample = process_sample,
	.apply = process_apply,
};
