// SPDX-License-Identifier: MIT
/*
 * Runs tuners (common/learn/recommend/) for each client. It takes every client that has joined,
 * since any may begin to commit transactions or to report progress.
 */
#include "agent/controllers/search/search.h"

#include <stdio.h>
#include <sys/param.h>

#include "agent/controllers/search/phases.h"
#include "agent/controllers/search/report.h"
#include "agent/controllers/search/rows.h"
#include "agent/controllers/search/rtm_check.h"
#include "agent/controllers/search/search_queue.h"
#include "common/knobs.h"

/*
 * A new phase runs untuned until the next round. So that this is a small part of the run, a
 * transactional program is sampled as in a trial up to the first age, and often up to the second.
 */
#define FIRST_AGE (200 * MILLISECOND)
#define SECOND_AGE (4 * SECOND)

/* Looking for loops in vain can cost 20 ms, which is a few percent of this. */
#define PRELUDE (500 * MILLISECOND)

static bool is_measurable(const struct search_state *search)
{
	return search->client->totals.commits || search->client->totals.progress;
}

static bool search_probe(void *state, const struct client_view *client,
			 const struct section *section)
{
	struct search_state *search = state;

	if (client->discovered)
		return false;
	search->client = client;
	search->section = section ? *section : (struct section){ 0 };
	search->now_ns = client->joined_ns;
	search->backends = rtm_trusted_backends(client->backends, client->joined_ns);
	rows_init(search);
	phases_start(search);
	search_queue_add(search);
	rows_prepare(search, &(struct search_bounds){ .cpus = usable_cpus(client) },
		     client->joined_ns);
	return true;
}

/* The tuner's trials are what tells the arbiter how much each CPU is worth. */
static void weigh_trials(struct phase *phase)
{
	const struct tuner *tuner = &phase->tuner;

	for (; phase->weighed_trials < tuner->trial_count; phase->weighed_trials++) {
		const struct trial_record *trial =
			&tuner->history[phase->weighed_trials % TUNER_HISTORY];
		unsigned int admitted = space_admitted(&tuner->bounds, &trial->knobs);

		if (phase->weighed_workloads != tuner->workloads)
			phase->measured = (struct gain_curve){ 0 };
		phase->weighed_workloads = tuner->workloads;
		gain_record(&phase->measured, MIN(admitted, tuner->bounds.cpus), trial->rate);
	}
}

static void search_observe(void *state, const struct interval *interval, uint64_t now_ns)
{
	struct search_state *search = state;

	search->backends = rtm_trusted_backends(search->client->backends, now_ns);
	search_queue_before_step(search);
	/* Its last best may be on its way from the store, and make a search unnecessary. */
	search->held |= search->rows.loading && !search->rows_shape.threads &&
			now_ns - search->client->joined_ns < STORE_TIMEOUT;
	phases_observe(search, interval, now_ns);
	search_queue_after_step(search, now_ns);
	for_each_phase(phase, search)
		weigh_trials(phase);
}

static bool may_transact(const struct search_state *search)
{
	uint64_t loaded = search->backends;

	if (!loaded && search->section.memory)
		section_read(&search->section, offsetof(struct corelend_phases, loaded), &loaded,
			     sizeof(loaded));
	return loaded;
}

static void search_demand(void *state, struct cpu_demand *demand, uint64_t now_ns)
{
	const struct search_state *search = state;
	const struct phase *longest = phases_longest(search);

	demand->prelude = now_ns - search->client->joined_ns < PRELUDE && may_transact(search);
	if (is_measurable(search))
		demand->threads = search->client->threads;
	/* Not earlier, or a search would move the very share that it is measuring. */
	if (longest->tuner.stage == TUNER_SETTLED)
		demand->gain = longest->measured;
}

static void follow_share(struct search_state *search, const struct cpu_grant *grant)
{
	const struct client_view *client = search->client;
	bool grew = search->searched_share && grant->share > search->searched_share;
	struct cpu_share cpu_share = { .share = client->enforced_share };

	cpu_share.assured = cpu_share.share ? grant->assured : 0;
	/* The other phases' choices are out of force while there is a share. */
	tuner_set_cpu_share(&search->latest->tuner, &cpu_share, usable_cpus(client));
	/* A choice that was made beside other work is in doubt once that has gone. */
	if (grew && !cpu_share.share)
		tuner_reconsider(&search->latest->tuner, grant->share);
	if (grew || tuner_is_trying(&search->latest->tuner))
		search->searched_share = grant->share < client->cpus->demand.threads ?
						 grant->share :
						 0;
}

static void check_backend(const struct search_state *search)
{
	const struct corelend_knobs *fixed = &search->client->settings.knobs;
	char value[KNOB_VALUE_SIZE], message[CORELEND_REASON_SIZE];

	if (!fixed->backend || !search->backends || search->backends & (1U << fixed->backend))
		return;
	snprintf(message, sizeof(message),
		 "the runtime cannot run backend=%s here, so it ran untuned",
		 knob_format(fixed, CORELEND_KNOB_BACKEND, value));
	search->client->warn(search->client, message);
}

/* The user or the store may name a hardware back end, which the tuner would not have tried. */
static void check_hardware(const struct client_view *client, struct corelend_knobs *knobs,
			   uint64_t now_ns)
{
	if (rtm_trusted_backends(1U << knobs->backend, now_ns))
		return;
	client->warn(
		client,
		"hardware transactions have not passed the atomicity check on this machine, so the default back end ran in place of htm or hybrid");
	knobs->backend = CORELEND_BACKEND_UNTUNED;
}

static void search_decide(void *state, const struct cpu_grant *grant, struct proposal *proposal,
			  uint64_t now_ns)
{
	const unsigned int knobs = KNOBS_OF_TRANSACTIONS | KNOBS_OF_THREADS;
	struct search_state *search = state;

	follow_share(search, grant);
	phases_publish(search);
	check_backend(search);
	if (is_measurable(search))
		proposal->claimed |= knobs;
	if (is_dry_run(search->client))
		return;
	for (enum corelend_knob knob = 0; knob < CORELEND_KNOB_COUNT; knob++)
		if (knobs & 1U << knob)
			knob_set(&proposal->knobs, knob,
				 knob_get(&search->latest->tuner.knobs, knob));
	check_hardware(search->client, &proposal->knobs, now_ns);
}

static bool search_explain(const void *state, char *text, size_t size)
{
	const struct search_state *search = state;

	snprintf(text, size, "%s", search->latest->tuner.reason);
	return is_measurable(search);
}

static enum sample_rate search_sample_rate(const void *state)
{
	const struct search_state *search = state;
	uint64_t age_ns = search->now_ns - search->client->joined_ns;

	if (phases_are_trying(search))
		return SAMPLE_TRIAL;
	if (age_ns < SECOND_AGE && may_transact(search))
		return age_ns < FIRST_AGE ? SAMPLE_TRIAL : SAMPLE_WATCHING;
	return search->latest->tuner.wants_turn ? SAMPLE_WATCHING : SAMPLE_IDLE;
}

static bool search_interrupt(void *state)
{
	struct search_state *search = state;
	struct tuner *tuner = &search->latest->tuner;
	struct corelend_knobs before = tuner->knobs;

	phases_interrupt(search);
	/* It asks again at its next step. Until then it must not keep the others waiting. */
	tuner->wants_turn = false;
	return !knobs_same_configuration(&before, &tuner->knobs);
}

static void search_reconfigure(void *state)
{
	phases_stop(state);
	phases_start(state);
}

static void search_stats(const void *state, struct controller_stats *stats)
{
	const struct search_state *search = state;
	bool has_transactions = search->backends || search->client->totals.commits;

	if (has_transactions || is_measurable(search))
		stats->knobs |= knobs_of_search(has_transactions);
	stats->speedup = phases_gain(search);
}

static void search_finish(void *state)
{
	phases_finish(state);
}

static void search_release(void *state)
{
	struct search_state *search = state;

	search_queue_remove(search);
	store_discard(&search->rows);
	phases_stop(search);
}

const struct controller_ops search_controller = {
	.name = "search",
	.state_size = sizeof(struct search_state),
	.section = { CORELEND_SECTION_PHASES, CORELEND_PHASES_VERSION,
		     sizeof(struct corelend_phases) },
	.probe = search_probe,
	.begin_round = search_queue_begin_round,
	.observe = search_observe,
	.demand = search_demand,
	.decide = search_decide,
	.explain = search_explain,
	.sample_rate = search_sample_rate,
	.interrupt = search_interrupt,
	.reconfigure = search_reconfigure,
	.stats = search_stats,
	.report = search_report,
	.finish = search_finish,
	.release = search_release,
};
