// SPDX-License-Identifier: MIT
#include "agent/affinity.h"

#include <string.h>
#include <unistd.h>

#include "agent/placement/placement.h"
#include "agent/schedule.h"
#include "common/cpus.h"

/* How often a placement is applied again, for new threads and children. */
#define PLACEMENT_PERIOD (100 * MILLISECOND)

void affinity_restore(struct client *client)
{
	if (client->view.placed_ns)
		placement_withdraw(client->agent->watchdog.journal, client->view.pid);
	client->view.placed_ns = 0;
}

static unsigned int find_anchor(const struct client_view *view)
{
	struct task_status status;

	if (view->uid == geteuid() && process_task_status(view->pid, view->pid, &status))
		return status.cpu;
	for (size_t slot = 0; slot < view->task_count; slot++)
		if (view->tasks[slot].tid)
			return view->tasks[slot].cpu;
	return 0;
}

/* On failure, platform.error says why. */
static int apply_plan(struct client *client, const struct plan *plan)
{
	struct agent *agent = client->agent;
	int error = watchdog_ensure(&agent->watchdog);

	/* Without a watchdog, nobody would restore the masks if the agent died. */
	if (error)
		return platform_fail(&agent->platform, error, "cannot start the watchdog: %s",
				     strerror(-error));
	return placement_apply(agent->watchdog.journal, &agent->platform, &client->handle, plan,
			       client->view.tasks, client->view.task_count);
}

static void place(struct client *client, const struct corelend_knobs *knobs, uint64_t now_ns)
{
	const struct cpu_grant *grant = &client->cpus.grant;
	bool within_share = grant->enforced && cpus_count(&grant->share_cpus) >= grant->share;
	struct plan plan;

	if (!client->view.placed_ns)
		client->anchor = find_anchor(&client->view);
	plan_placement(&plan, &client->agent->topology, knobs,
		       within_share ? &grant->share_cpus : &client->cpus.allowed,
		       client->view.threads, client->anchor);
	client->view.placed_ns = now_ns;
	if (apply_plan(client, &plan)) {
		client_warn(client, client->agent->platform.error);
		client->unplaceable = true;
		affinity_restore(client);
	}
}

void affinity_update(struct client *client, const struct corelend_knobs *knobs, uint64_t now_ns)
{
	const struct corelend_knobs *previous = &client->decision.knobs;
	const struct client_view *view = &client->view;

	if (!knobs->placement || client->unplaceable)
		affinity_restore(client);
	else if (view->threads && client->agent->topology.count &&
		 (knobs->placement != previous->placement || knobs->threads != previous->threads ||
		  now_ns - view->placed_ns >= PLACEMENT_PERIOD ||
		  now_ns - view->joined_ns < STARTUP_TIME))
		place(client, knobs, now_ns);
}
