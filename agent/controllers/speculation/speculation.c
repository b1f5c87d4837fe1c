// SPDX-License-Identifier: MIT
/* Asks for CPUs while a program makes calls, and runs its dispatch learner while it has any. */
#include "agent/controllers/speculation/speculation.h"

#include <corelend/channel.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "agent/controllers/speculation/report.h"
#include "agent/controllers/speculation/state.h"
#include "common/cpus.h"
#include "common/knobs.h"

/* A program keeps its loan this long after a call, or for this many times its last gap in calls. */
#define LOAN_LINGER SECOND
#define LOAN_LINGER_GAPS 4

/* After this long without a loan, its learner's table is saved and the learner is freed. */
#define LEARNER_LINGER (10 * SECOND)

static bool read_policy(struct store *store, const struct workload_key *key, void *table)
{
	return store_get_policy(store, key, table);
}

static bool write_policy(struct store *store, const struct workload_key *key, const void *table)
{
	return store_put_policy(store, key, table);
}

static const struct store_type policy_type = {
	.size = sizeof(struct q_table),
	.read = read_policy,
	.write = write_policy,
};

static void publish_table(struct speculation_state *speculation)
{
	learner_start(speculation->learner, speculation->section->memory);
	speculation->learner->tail = speculation->first_option;
}

static void on_policy_load(struct store_entry *entry)
{
	struct speculation_state *speculation = container_of(entry, struct speculation_state,
							     policy);

	/* The ring is read again from the first option, so what was learnt meanwhile is kept. */
	if (speculation->learner) {
		speculation->learner->table = *(const struct q_table *)entry->data;
		publish_table(speculation);
	}
	store_discard(entry);
}

static void save_policy(void *state)
{
	struct speculation_state *speculation = state;

	if (speculation->learner && speculation->learner->table.updates &&
	    !is_dry_run(speculation->client))
		store_save(&speculation->policy, &speculation->learner->table);
}

static void start_learner(struct speculation_state *speculation)
{
	speculation->learner = calloc(1, sizeof(*speculation->learner));
	if (!speculation->learner) {
		speculation->client->warn(speculation->client, OUT_OF_MEMORY);
		return;
	}
	q_table_init(&speculation->learner->table);
	publish_table(speculation);
	store_load(&speculation->policy, &speculation->learner->table);
}

static void stop_learner(struct speculation_state *speculation)
{
	save_policy(speculation);
	speculation->first_option = speculation->learner->tail;
	speculation->options_learnt += speculation->learner->table.updates;
	free(speculation->learner);
	speculation->learner = NULL;
	/* The program keeps these pages. The agent has no more use for them. */
	madvise(speculation->section->memory, sizeof(struct corelend_speculation), MADV_DONTNEED);
}

static bool speculation_probe(void *state, const struct client_view *client,
			      const struct section *section)
{
	struct speculation_state *speculation = state;

	if (!section)
		return false;
	speculation->client = client;
	speculation->section = section;
	speculation->policy = (struct store_entry){ .client = client->store,
						    .type = &policy_type,
						    .on_load = on_policy_load };
	return true;
}

static void speculation_observe(void *state, const struct interval *interval, uint64_t now_ns)
{
	struct speculation_state *speculation = state;

	if (interval->counts.calls) {
		speculation->call_gap_ns = now_ns - (speculation->called_ns ?: now_ns);
		speculation->called_ns = now_ns;
	}
	if (speculation->learner)
		learner_drain(speculation->learner, speculation->section->memory);
}

static void speculation_demand(void *state, struct cpu_demand *demand, uint64_t now_ns)
{
	struct speculation_state *speculation = state;
	const struct corelend_settings *settings = &speculation->client->settings;

	if (!speculation->called_ns || settings->knobs.dispatch == CORELEND_DISPATCH_NEVER ||
	    now_ns - speculation->called_ns >
		    MAX(LOAN_LINGER, LOAN_LINGER_GAPS * speculation->call_gap_ns))
		return;
	demand->workers = loan_most_workers(&speculation->limits, speculation->client, now_ns);
}

/* Only a program with a worker has choices to make, so there are about as many learners as CPUs. */
static void speculation_decide(void *state, const struct cpu_grant *grant,
			       struct proposal *proposal, uint64_t now_ns)
{
	struct speculation_state *speculation = state;
	bool lent = proposal->knobs.workers && speculation->called_ns;

	if (lent)
		speculation->lent_ns = now_ns;
	if (lent && !speculation->learner)
		start_learner(speculation);
	else if (speculation->learner &&
		 saturating_delta(speculation->lent_ns, now_ns) > LEARNER_LINGER)
		stop_learner(speculation);
}

static enum sample_rate speculation_sample_rate(const void *state)
{
	const struct speculation_state *speculation = state;

	return cpus_count(&speculation->client->cpus->grant.lent) ? SAMPLE_WATCHING : SAMPLE_IDLE;
}

static void speculation_stats(const void *state, struct controller_stats *stats)
{
	const struct speculation_state *speculation = state;

	if (speculation->client->totals.calls)
		stats->knobs |= KNOBS_OF_CALLS;
}

static void speculation_release(void *state)
{
	struct speculation_state *speculation = state;

	free(speculation->learner);
}

const struct controller_ops speculation_controller = {
	.name = "speculation",
	.state_size = sizeof(struct speculation_state),
	.section = { CORELEND_SECTION_SPECULATION, CORELEND_SPECULATION_VERSION,
		     sizeof(struct corelend_speculation) },
	.probe = speculation_probe,
	.observe = speculation_observe,
	.demand = speculation_demand,
	.decide = speculation_decide,
	.explain = speculation_explain,
	.sample_rate = speculation_sample_rate,
	.stats = speculation_stats,
	.report = speculation_report,
	.finish = save_policy,
	.release = speculation_release,
};
