// SPDX-License-Identifier: MIT
/* Puts the tuner's and the arbiter's answers into force, each with its reason. */
#include "agent/decide.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "agent/controllers/pools/pools.h"
#include "agent/controllers/search/rtm_check.h"
#include "agent/placement/placement.h"
#include "agent/report/report.h"
#include "common/cpus.h"
#include "common/knobs.h"
#include "common/units.h"

/* Between rounds: during trials and just after joining; with cores on loan; and otherwise. */
#define TRIAL_PERIOD (3 * MILLISECOND)
#define LOAN_PERIOD (20 * MILLISECOND)
#define RESTING_PERIOD (60 * MILLISECOND)
#define YOUTH (100 * MILLISECOND)

/* With more clients than this, the last two are longer: ten take under 0.5% of a core. */
#define FEW_CLIENTS 4
#define CROWD_FACTOR 2

/* A program joins at the start of its first call, which is counted a moment later. */
#define FIRST_PERIOD MILLISECOND

/* How often a placement is gone over for new threads and children. */
#define PLACEMENT_PERIOD (100 * MILLISECOND)

/* A client that has had no loan for this long gives up its learner, whose table goes to the store. */
#define LEARNER_LINGER (10 * SECOND)

static bool is_dry(const struct client *client)
{
	return client->settings.flags & CORELEND_RUN_DRY;
}

static void explain_loan(const struct client *client, char *text, size_t size)
{
	const struct consumer *consumer = &client->consumer;
	const char *obstacle = client->totals.calls_dispatched ? NULL : describe_obstacle(client);
	char cpus[CPUS_TEXT_SIZE];
	const char *why;

	if (obstacle) {
		snprintf(text, size, "its calls run serially: %s", obstacle);
		return;
	}
	if (cpus_count(&consumer->lent)) {
		snprintf(text, size, "%s idle CPU%s %.60s", is_dry(client) ? "would lend" : "lent",
			 cpus_count(&consumer->lent) > 1 ? "s" : "",
			 cpus_format(&consumer->lent, cpus, sizeof(cpus)));
		return;
	}
	if (client->limits_read_ns && !client->worker_room) {
		steer_explain_no_room(client, text, size);
		return;
	}
	if (client->settings.knobs.dispatch == CORELEND_DISPATCH_NEVER ||
	    (knob_is_fixed(&client->settings, CORELEND_KNOB_WORKERS) &&
	     !client->settings.knobs.workers))
		why = "the user turned speculation off";
	else if (!cpus_count(&client->last_mask))
		why = "it ended before the agent met it";
	else if (client->limit < 2)
		why = client->quota < 2 ? "its quota pays for less than two CPUs" :
					  "its affinity allows one CPU";
	else if (!consumer->wanted)
		why = "it has stopped making calls";
	else if (!cpus_count(&client->agent->arbiter.online))
		why = "/proc/stat does not show which of its CPUs are idle; see \"corelend doctor\"";
	else if (!consumer->crowding.relieved)
		why = "the program itself has to wait for a CPU";
	else
		why = consumer->reclaimed ?: arbiter_why_no_loan(&client->agent->arbiter, consumer);
	snprintf(text, size, "no core lent: %s", why);
}

static void explain(const struct client *client, char reason[CORELEND_REASON_SIZE])
{
	bool calls = client->totals.calls;
	bool parallel = (!calls && !client->teams) || client->totals.commits ||
			client->totals.progress;
	char loan[CORELEND_REASON_SIZE] = "", teams[CORELEND_REASON_SIZE];
	char share[48] = "", whole[4 * CORELEND_REASON_SIZE];

	if (client->has_other_clock) {
		snprintf(
			reason, CORELEND_REASON_SIZE,
			"runs untuned: it is in another time namespace than the agent, and cannot tell when a decision expires");
		return;
	}
	if (calls)
		explain_loan(client, loan, sizeof(loan));
	teams_explain(client, teams, sizeof(teams));
	if (client->tuner.terms.share)
		snprintf(share, sizeof(share),
			 "sharing, with %u of %u CPUs: ", client->tuner.terms.share, client->limit);
	snprintf(whole, sizeof(whole), "%s%s%s%s%s%s", is_dry(client) ? "dry run: " : share,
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

/* The user or the store may name a hardware back end, which the tuner would not have tried. */
static void check_hardware(struct client *client, struct corelend_knobs *knobs, uint64_t now_ns)
{
	if (rtm_trusted_backends(1U << knobs->backend, now_ns))
		return;
	client_trouble(
		client,
		"htm and hybrid have not passed the check of atomicity here, so the default back end ran");
	knobs->backend = CORELEND_BACKEND_UNTUNED;
}

static void unplace(struct client *client)
{
	if (client->placed_ns)
		placement_withdraw(&client->agent->watchdog, client->handle.pid);
	client->placed_ns = 0;
}

static unsigned int find_anchor(const struct client *client)
{
	struct task_status status;

	if (client->handle.uid == geteuid() &&
	    process_task_status(client->handle.pid, client->handle.pid, &status))
		return status.cpu;
	for (size_t slot = 0; slot < client->task_count; slot++)
		if (client->tasks[slot].tid)
			return client->tasks[slot].cpu;
	return 0;
}

static void place(struct client *client, const struct corelend_knobs *knobs, uint64_t now_ns)
{
	const struct consumer *consumer = &client->consumer;
	struct agent *agent = client->agent;
	struct plan plan;

	if (!client->placed_ns)
		client->anchor = find_anchor(client);
	plan_placement(&plan, &agent->topology, knobs,
		       consumer->bound && cpus_count(&consumer->share_cpus) >= consumer->share ?
			       &consumer->share_cpus :
			       &consumer->allowed,
		       client->shape.threads, client->anchor);
	client->placed_ns = now_ns;
	if (placement_apply(&agent->watchdog, &agent->platform, &client->handle, &plan,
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
	else if (client->shape.threads && client->agent->topology.count &&
		 (knobs->placement != previous->placement || knobs->threads != previous->threads ||
		  now_ns - client->placed_ns >= PLACEMENT_PERIOD ||
		  now_ns - client->joined_ns < YOUTH))
		place(client, knobs, now_ns);
}

static void start_learner(struct client *client)
{
	client->learner = calloc(1, sizeof(*client->learner));
	if (!client->learner) {
		client_trouble(client, "the agent is out of memory");
		return;
	}
	q_table_init(&client->learner->table);
	learner_start(client->learner, &client->handle.channel->speculation);
	client->learner->tail = client->first_option;
	memory_recall_policy(client);
}

static void end_learner(struct client *client)
{
	struct corelend_channel *channel = client->handle.channel;

	memory_keep_policy(client);
	client->first_option = client->learner->tail;
	client->options_learnt += client->learner->table.updates;
	free(client->learner);
	client->learner = NULL;
	/* The program keeps these pages. The agent has no more use for them. */
	madvise(&channel->ring, (char *)(channel + 1) - (char *)&channel->ring, MADV_DONTNEED);
}

/* Only a program with a worker has choices to make, so the tables go by the CPUs and not the clients. */
static void follow_loan(struct client *client, bool lent, uint64_t now_ns)
{
	if (lent)
		client->lent_ns = now_ns;
	if (lent && !client->learner)
		start_learner(client);
	else if (client->learner && saturating_delta(client->lent_ns, now_ns) > LEARNER_LINGER)
		end_learner(client);
}

static unsigned int binding_share(const struct client *client)
{
	return client->consumer.bound && !client->team_threads ? client->consumer.share : 0;
}

static void follow_share(struct client *client)
{
	const struct consumer *consumer = &client->consumer;
	bool grew = client->searched_share && consumer->share > client->searched_share;
	struct terms terms = { .share = binding_share(client) };

	terms.assured = terms.share ? consumer->assured : 0;
	client->shape.cpus = MIN(terms.share ?: client->limit, client->limit);
	tuner_set_terms(&client->tuner, &terms, client->shape.cpus);
	/* A choice that was made beside other work is in doubt once that has gone. */
	if (grew && !terms.share)
		tuner_reconsider(&client->tuner, consumer->share);
	if (grew || tuner_is_trying(&client->tuner))
		client->searched_share = consumer->share < consumer->parallel ? consumer->share : 0;
	client->followed_share = consumer->share;
}

bool steer_is_behind(const struct client *client)
{
	const struct corelend_decision *decision = &client->decision;

	if (client->consumer.share != client->followed_share ||
	    binding_share(client) != client->tuner.terms.share)
		return true;
	return !is_dry(client) && !client->teams &&
	       (!cpus_equal(&client->consumer.lent, &decision->lent_cpus) ||
		!knobs_same_configuration(&client->tuner.knobs, &decision->knobs));
}

void steer_decide(struct client *client, uint64_t now_ns)
{
	struct platform *platform = &client->agent->platform;
	struct corelend_decision decision = { 0 };
	char reason[CORELEND_REASON_SIZE];
	int error;

	follow_share(client);
	if (!is_dry(client)) {
		decision.knobs = client->tuner.knobs;
		decision.knobs.workers = cpus_count(&client->consumer.lent);
		decision.lent_cpus = client->consumer.lent;
	}
	follow_loan(client, decision.knobs.workers, now_ns);
	teams_decide(client, &decision.knobs, now_ns);
	check_backend(client);
	check_hardware(client, &decision.knobs, now_ns);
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
	agent_inspect(client->agent, now_ns);
	steer_measure_shape(client, now_ns);
	tuner_init(&client->tuner, &client->settings, &client->shape, &client_memory, client);
	if (!client->ended)
		steer_decide(client, now_ns);
	memory_prepare(client, &(struct shape){ .cpus = client->shape.cpus }, now_ns);
	/* The first client's round is due at once: judging a core idle may take two samples. */
	agent_reschedule(client->agent,
			 TAILQ_FIRST(&client->agent->clients) == client ? 0 : FIRST_PERIOD);
}

void steer_withdraw(struct client *client, const char *reason)
{
	unplace(client);
	tuner_interrupt(&client->tuner);
	client->decision = (struct corelend_decision){ 0 };
	client->reason[0] = '\0';
	client->due_ns = 0;
	history_decide(&client->history, &client->decision, reason);
}

static uint64_t steer_period(const struct client *client, uint64_t now_ns)
{
	if (now_ns - client->joined_ns < TRIAL_PERIOD && !client->counted_ns)
		return FIRST_PERIOD;
	if (tuner_is_trying(&client->tuner) || teams_are_trying(client) ||
	    (now_ns - client->joined_ns < YOUTH && !teams_have_settled(client)))
		return TRIAL_PERIOD;
	if (teams_are_busy(client))
		return LOAN_PERIOD;
	return (cpus_count(&client->consumer.lent) || client->tuner.wants_turn ? LOAN_PERIOD :
										 RESTING_PERIOD) *
	       (client->agent->client_count > FEW_CLIENTS ? CROWD_FACTOR : 1);
}

void steer_schedule(struct client *client, uint64_t now_ns)
{
	uint64_t period_ns = steer_period(client, now_ns);

	/* On multiples of the period, so that clients share their rounds. */
	client->due_ns = (now_ns + period_ns + period_ns / 2) / period_ns * period_ns;
}

void steer_throttle(struct client *client, uint64_t now_ns)
{
	client_trouble(client, "its user has had too much of the agent's time, so tuning paused");
	/* Nothing would end a trial or a loan that goes unmeasured. */
	tuner_interrupt(&client->tuner);
	client->tuner.wants_turn = false;
	client->consumer.wanted = 0;
	client->consumer.parallel = 0;
	client->due_ns = now_ns + RESTING_PERIOD;
}
