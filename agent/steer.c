// SPDX-License-Identifier: MIT
/* Puts the tuner's and the arbiter's answers into force, each with its reason. */
#include "agent/steer.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "agent/cpus.h"
#include "agent/describe.h"
#include "agent/knobs.h"
#include "agent/placement/placement.h"
#include "agent/teams/teams.h"
#include "agent/units.h"

/* Between rounds: during trials and just after joining; with cores on loan; and otherwise. */
#define TRIAL_PERIOD (3 * MILLISECOND)
#define LOAN_PERIOD (20 * MILLISECOND)
#define RESTING_PERIOD (50 * MILLISECOND)
#define YOUTH (100 * MILLISECOND)

/* How often a placement is gone over for new threads and children. */
#define PLACEMENT_PERIOD (100 * MILLISECOND)

static bool is_dry(const struct client *client)
{
	return client->settings.flags & CORELEND_RUN_DRY;
}

static void explain_loan(const struct client *client, char *text, size_t size)
{
	const struct borrower *borrower = &client->borrower;
	const char *obstacle = describe_obstacle(&client->handle.channel->functions);
	char cpus[CPUS_TEXT_SIZE];
	const char *why;

	if (obstacle && !client->totals.calls_dispatched) {
		snprintf(text, size, "its calls run serially: %s", obstacle);
		return;
	}
	if (cpus_count(&borrower->lent)) {
		snprintf(text, size, "%s idle CPU%s %.60s", is_dry(client) ? "would lend" : "lent",
			 cpus_count(&borrower->lent) > 1 ? "s" : "",
			 cpus_format(&borrower->lent, cpus, sizeof(cpus)));
		return;
	}
	if (client->settings.knobs.dispatch == CORELEND_DISPATCH_NEVER ||
	    (knob_is_fixed(&client->settings, CORELEND_KNOB_WORKERS) &&
	     !client->settings.knobs.workers))
		why = "the user turned speculation off";
	else if (client->shape.cpus < 2)
		why = "its affinity or its quota allows one CPU";
	else if (!borrower->wanted)
		why = "it has stopped making calls";
	else if (!borrower->crowding.relieved)
		why = "the program itself has to wait for a CPU";
	else
		why = "none is idle and free";
	snprintf(text, size, "no core lent: %s", why);
}

static void explain(const struct client *client, char reason[CORELEND_REASON_SIZE])
{
	bool calls = client->totals.calls;
	bool parallel = (!calls && !client->teams) || client->totals.commits ||
			client->totals.progress;
	char loan[CORELEND_REASON_SIZE] = "", teams[CORELEND_REASON_SIZE];
	char whole[4 * CORELEND_REASON_SIZE];

	if (calls)
		explain_loan(client, loan, sizeof(loan));
	teams_explain(client, teams, sizeof(teams));
	snprintf(whole, sizeof(whole), "%s%s%s%s%s%s", is_dry(client) ? "dry run: " : "",
		 parallel ? client->tuner.reason : "", parallel && calls ? "; " : "", loan,
		 (parallel || calls) && *teams ? "; " : "", teams);
	snprintf(reason, CORELEND_REASON_SIZE, "%.*s", CORELEND_REASON_SIZE - 1, whole);
}

static void check_backend(struct client *client)
{
	uint32_t backend = client->settings.knobs.backend;
	char value[KNOB_VALUE_SIZE], trouble[PLATFORM_ERROR_SIZE];

	if (!backend || !client->shape.backends || client->shape.backends & (1U << backend))
		return;
	snprintf(trouble, sizeof(trouble),
		 "the runtime cannot run backend=%s here, so it ran untuned",
		 knob_format(&client->settings.knobs, CORELEND_KNOB_BACKEND, value));
	client_trouble(client, trouble);
}

static void unplace(struct client *client)
{
	if (client->placed_ns)
		placement_withdraw(&client->agent->guardian, client->handle.pid);
	client->placed_ns = 0;
}

static void place(struct client *client, const struct corelend_knobs *knobs, uint64_t now_ns)
{
	struct agent *agent = client->agent;
	struct task_status status;
	struct plan plan;

	if (!client->placed_ns &&
	    process_task_status(client->handle.pid, client->handle.pid, &status))
		client->anchor = status.cpu;
	plan_placement(&plan, agent_topology(agent), knobs, &client->borrower.allowed,
		       client->shape.threads, client->anchor);
	client->placed_ns = now_ns;
	if (placement_apply(&agent->guardian, &agent->platform, &client->handle, &plan,
			    client->tasks, client->task_count)) {
		client_trouble(client, agent->platform.error);
		client->unplaceable = true;
		unplace(client);
	}
}

static void follow_placement(struct client *client, const struct corelend_knobs *knobs,
			     uint64_t now_ns)
{
	const struct corelend_knobs *previous = &client->decision.knobs;

	if (!knobs->placement || client->unplaceable)
		unplace(client);
	else if (client->shape.threads &&
		 (knobs->placement != previous->placement || knobs->threads != previous->threads ||
		  now_ns - client->placed_ns >= PLACEMENT_PERIOD ||
		  now_ns - client->joined_ns < YOUTH))
		place(client, knobs, now_ns);
}

void steer_decide(struct client *client, uint64_t now_ns)
{
	struct platform *platform = &client->agent->platform;
	struct corelend_decision decision = { 0 };
	char reason[CORELEND_REASON_SIZE];
	int error;

	if (!is_dry(client)) {
		decision.knobs = client->tuner.knobs;
		decision.knobs.workers = cpus_count(&client->borrower.lent);
		decision.lent_cpus = client->borrower.lent;
	}
	teams_decide(client, &decision.knobs, now_ns);
	check_backend(client);
	follow_placement(client, &decision.knobs, now_ns);
	explain(client, reason);
	if (!memcmp(&decision, &client->decision, sizeof(decision)) &&
	    !strcmp(reason, client->reason))
		return;
	error = platform->operations->apply(platform, &client->handle, &decision, reason);
	if (error == -ESRCH) {
		client->ended = true;
	} else if (error) {
		/* The tuner must not credit its knobs with what happens under others. */
		tuner_interrupt(&client->tuner);
		if (error != -ETIME)
			client_trouble(client, platform->error);
	} else {
		client->decision = decision;
		memcpy(client->reason, reason, sizeof(reason));
		history_decide(&client->history, &decision, reason);
		log_at(LOG_DEBUG, "%s (%d): %s", client->name, client->handle.pid, reason);
	}
}

void steer_start(struct client *client, uint64_t now_ns)
{
	client->joined_ns = now_ns;
	client->sampled_ns = now_ns;
	steer_measure_shape(client, now_ns);
	tuner_init(&client->tuner, &client->settings, &client->shape, &client_memory, client);
	q_table_init(&client->learner.table);
	memory_recall_policy(client);
	learner_start(&client->learner, client->handle.channel);
	if (!client->ended)
		steer_decide(client, now_ns);
	/* The first client's round is due at once: judging a core idle takes two samples. */
	agent_hasten(client->agent,
		     TAILQ_FIRST(&client->agent->clients) == client ? 0 : TRIAL_PERIOD);
}

void steer_interrupt(struct client *client)
{
	unplace(client);
	tuner_interrupt(&client->tuner);
	client->decision = (struct corelend_decision){ 0 };
	client->reason[0] = '\0';
	history_decide(&client->history, &client->decision, "withdrawn, since the agent stalled");
}

uint64_t steer_period(const struct client *client, uint64_t now_ns)
{
	if (tuner_is_trying(&client->tuner) || now_ns - client->joined_ns < YOUTH)
		return TRIAL_PERIOD;
	return client->borrower.wanted || teams_are_busy(client) ? LOAN_PERIOD : RESTING_PERIOD;
}
