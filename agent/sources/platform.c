// SPDX-License-Identifier: MIT
#include "agent/sources/platform.h"

#include "agent/client.h"

const char *platform_source_attach(struct client *client)
{
	struct platform *platform = &client->agent->platform;

	return platform->operations->attach(platform, &client->handle) ? platform->error : NULL;
}

int platform_source_sample(struct client *client, struct corelend_task_sample *tasks,
			   const char **error)
{
	struct platform *platform = &client->agent->platform;

	*error = platform->error;
	return platform->operations->read_tasks(platform, &client->handle, tasks);
}

int platform_source_apply(struct client *client, const struct corelend_decision *decision,
			  const char *reason, const char **error)
{
	struct platform *platform = &client->agent->platform;

	*error = platform->error;
	return platform->operations->apply(platform, &client->handle, decision, reason);
}

void platform_source_detach(struct client *client)
{
	struct platform *platform = &client->agent->platform;

	platform->operations->release(platform, &client->handle);
}
