// SPDX-License-Identifier: MIT
#include "agent/decide.h"

#include <errno.h>
#include <string.h>

#include "agent/affinity.h"
#include "agent/reason.h"
#include "common/cpus.h"
#include "common/knobs.h"

/* Threads in lockstep need a faster answer than the arbiter's, so their controller limits them. */
static unsigned int enforced_share(const struct arbiter_client *cpus)
{
	return cpus->grant.enforced && !cpus->demand.lockstep ? cpus->grant.share : 0;
}

bool decision_is_stale(const struct client *client)
{
	const struct cpu_grant *grant = &client->cpus.grant;

	return client->stale || grant->share != client->decided_share ||
	       enforced_share(&client->cpus) != client->view.enforced_share ||
	       (!is_dry_run(&client->view) &&
		!cpus_equal(&grant->lent, &client->decision.lent_cpus));
}

static struct corelend_decision ask_controllers(struct client *client, uint64_t now_ns)
{
	const struct cpu_grant *grant = &client->cpus.grant;
	struct proposal proposal = { 0 };

	client_probe(client);
	if (!is_dry_run(&client->view)) {
		proposal.knobs = client->view.settings.knobs;
		/* Nothing of a discovered process is changed but by its runner. */
		if (client->view.discovered && !client->view.named)
			proposal.knobs.placement = 0;
		/* With no runtime to obey it, a limit on threads would only crowd them. */
		if (client->view.discovered && client->view.named)
			proposal.knobs = (struct corelend_knobs){
				.placement = proposal.knobs.placement, .gang = proposal.knobs.gang
			};
		proposal.knobs.workers = cpus_count(&grant->lent);
	}
	for_each_controller(controller, client, decide)
		controller->ops->decide(controller->state, grant, &proposal, now_ns);
	history_count_regions(&client->history, client_stats(client).regions);
	if (is_dry_run(&client->view))
		return (struct corelend_decision){ 0 };
	return (struct corelend_decision){ .knobs = proposal.knobs, .lent_cpus = grant->lent };
}

static void apply(struct client *client, const struct corelend_decision *decision,
		  const char reason[CORELEND_REASON_SIZE])
{
	const char *message = "";
	int error = client->source->apply(client, decision, reason, &message);

	if (error == -ESRCH) {
		client->view.ended = true;
	} else if (error) {
		/* A controller must not credit its knobs with what happens under others. */
		client_interrupt(client);
		client->stale |= !knobs_same_configuration(&decision->knobs,
							   &client->decision.knobs);
		if (error != -ETIME)
			client_warn(client, message);
	} else {
		client->decision = *decision;
		memcpy(client->reason, reason, strlen(reason) + 1);
		history_decide(&client->history, decision, reason);
		log_at(LOG_DEBUG, "%s (%d): %s", client->name, client->view.pid, reason);
	}
}

void decide(struct client *client, uint64_t now_ns)
{
	struct corelend_decision decision;
	char reason[CORELEND_REASON_SIZE];

	client->view.enforced_share = enforced_share(&client->cpus);
	client->decided_share = client->cpus.grant.share;
	client->stale = false;
	decision = ask_controllers(client, now_ns);
	affinity_update(client, &decision.knobs, now_ns);
	reason_write(client, reason);
	if (memcmp(&decision, &client->decision, sizeof(decision)) ||
	    strcmp(reason, client->reason))
		apply(client, &decision, reason);
}

void decision_withdraw(struct client *client, const char *reason)
{
	affinity_restore(client);
	client_interrupt(client);
	client->decision = (struct corelend_decision){ 0 };
	client->reason[0] = '\0';
	client->stale = true;
	client->due_ns = 0;
	history_decide(&client->history, &client->decision, reason);
}

void decision_reconfigure(struct client *client)
{
	struct corelend_settings settings = configuration_settings(&client->agent->configuration,
								   &client->requested);

	if (!memcmp(&settings, &client->view.settings, sizeof(settings)))
		return;
	client->view.settings = settings;
	decision_withdraw(client, "withdrawn, since a reload changed the settings");
	for_each_controller(controller, client, reconfigure)
		controller->ops->reconfigure(controller->state);
	client_wake(client);
}
