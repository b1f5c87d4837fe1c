// SPDX-License-Identifier: MIT
#include "agent/leave.h"

#include "agent/placement/placement.h"
#include "agent/reason.h"

static void finish_controllers(struct client *client)
{
	client_probe(client);
	for_each_controller(controller, client, finish)
		controller->ops->finish(controller->state);
	history_count_regions(&client->history, client_stats(client).regions);
	reason_finalize(client);
}

void client_leave(struct client *client)
{
	struct agent *agent = client->agent;

	if (!client_is_hidden(client))
		user_log(client->view.user, LOG_INFO, "%s (%d) left: %s", client->name,
			 client->view.pid,
			 client->reason[0] ? client->reason : "nothing was decided");
	counts_accumulate(&agent->totals.departed, NULL, &client->view.totals);
	finish_controllers(client);
	if (client->group)
		client->group->on_leave(client->group, client);
	placement_dismiss(agent->watchdog.journal, client->view.pid);
	if (client->source->detach)
		client->source->detach(client);
	arbiter_remove(&agent->arbiter, &client->cpus);
	agent->client_count--;
	client->view.user->clients--;
	TAILQ_REMOVE(&agent->clients, client, link);
	client_free(client);
}
