// SPDX-License-Identifier: MIT
/*
 * Every so often a transaction is a sample, at gaps that are random so that no rhythm of the
 * program hides from them. A sample pays for all that is too slow to do every time:
 *
 * - It runs instrumented even where it need not, to see whether it writes. If so it counts as
 *   an update for every transaction in its gap (the Horvitz-Thompson estimator). A transaction
 *   that is instrumented in any case counts only for itself.
 * - If it wrote nothing and read just what the last sample read, the thread may be polling. It
 *   is if the next few transactions, which are all samples, write nothing either. Otherwise it
 *   only looks at something now and then, between transactions that do work.
 * - Its length and the sizes of its logs are counted, as features of the workload.
 *
 * Each sample is also a check, which reads the clock to follow the program's phases and to maintain
 * admission. Where transactions are slow, there are further checks between the samples.
 */
#include "lib/tm/sampling.h"

#include <sys/param.h>

#include "lib/tm/admission.h"
#include "lib/tm/backend.h"
#include "lib/tm/norec.h"
#include "lib/tm/orec.h"
#include "lib/tm/periods.h"
#include "lib/tm/phases.h"

/* The mean gap, in transactions. A sample costs a few of them, which the least gap makes small. */
#define LEAST_MEAN_GAP 128
#define GREATEST_MEAN_GAP 2048

/* Between those, the gap aims at this time, of which a sample's fixed cost is under a percent. */
#define SAMPLE_INTERVAL_NS 16000

/*
 * Or at this part of the time for which nothing has changed. Trials need many samples, but with
 * slow transactions the least gap costs a few percent.
 */
#define STEADY_DIVISOR 64

/* More than the transactions in a row that a working thread's loop is likely to spend looking. */
#define CONFIRMING_SAMPLES 3

/* The most time that is to pass between two checks, which cost about a thousandth of it. */
#define CHECK_INTERVAL_NS 80000

/* How far a site may lie from its hash in the table. */
#define SITE_PROBES 8

uintptr_t tm_sites[1 << TM_SITE_BITS];
static uint32_t sites_seen;

/* Takes the counts of a transaction that was running when its process was forked off. */
static struct corelend_counts no_counts;

unsigned int tm_site_bucket(uintptr_t site)
{
	unsigned int hash = tm_site_hash(site);

	for (unsigned int probe = 0; probe < SITE_PROBES; probe++) {
		uintptr_t *slot = &tm_sites[(hash + probe) % (1 << TM_SITE_BITS)];
		uintptr_t first = site * CORELEND_SITES;

		/* Threads that race for one site agree on its bucket, and use up only that one. */
		if (!load_relaxed(slot) &&
		    compare_and_swap(slot, 0, first + load_relaxed(&sites_seen) % CORELEND_SITES))
			__atomic_fetch_add(&sites_seen, 1, __ATOMIC_RELAXED);
		if (load_relaxed(slot) - first < CORELEND_SITES)
			return load_relaxed(slot) - first;
	}
	return hash % CORELEND_SITES;
}

/* Counts down to the next check, which is no later than the sample that is @remaining away. */
static void plan_check(struct tm_sampler *sampler, uint32_t remaining)
{
	sampler->countdown = remaining < sampler->stride ? remaining : sampler->stride;
	sampler->check_gap = sampler->countdown;
	sampler->postponed = remaining - sampler->countdown;
}

static void draw_gap(struct tm_thread *self)
{
	struct tm_sampler *sampler = &self->sampler;

	sampler->gap = sampler->mean_gap / 2 + tm_random(self) % sampler->mean_gap;
	plan_check(sampler, sampler->gap);
}

void tm_sampler_attach(struct tm_thread *self)
{
	struct corelend_channel *channel = corelend_client_channel();

	/* The back ends before any count; pairs with the sampler's reads of the two. */
	store_release(&channel->header.backends, tm_runnable_backends());
	self->sampler = (struct tm_sampler){
		.counts = corelend_client_counts(),
		.page = &channel->decision_page,
		.sequence = tm_admission_refresh(),
		.mean_gap = LEAST_MEAN_GAP,
		.stride = 1,
	};
	self->window = (struct tm_window){ 0 };
	draw_gap(self);
}

void tm_sampler_detach(struct tm_thread *self)
{
	self->sampler.counts = &no_counts;
	self->sampler.site_commits = no_counts.site_commits;
	self->sampler.sampled = false;
	self->sampler.countdown = 1;
	self->sampler.postponed = 0;
}

/* What is left of the running gap is cut short too. */
static void restore_least_gap(struct tm_sampler *sampler, uint64_t now_ns)
{
	uint32_t remaining = sampler->countdown + sampler->postponed;

	sampler->steady_ns = now_ns;
	sampler->mean_gap = LEAST_MEAN_GAP;
	if (remaining > 2 * LEAST_MEAN_GAP) {
		sampler->gap -= remaining - 1;
		remaining = 1;
	}
	if (remaining)
		plan_check(sampler, remaining);
}

static void check(struct tm_thread *self)
{
	struct tm_sampler *sampler = &self->sampler;
	uint64_t now_ns = tm_now_ns(), elapsed_ns = now_ns - sampler->checked_ns;

	if (elapsed_ns > CHECK_INTERVAL_NS)
		sampler->stride = 1 + (uint64_t)sampler->check_gap * CHECK_INTERVAL_NS / elapsed_ns;
	else if (elapsed_ns < CHECK_INTERVAL_NS / 2 && sampler->stride < 2 * GREATEST_MEAN_GAP)
		sampler->stride *= 2;
	sampler->checked_ns = now_ns;
	sampler->sampled = !sampler->postponed;
	if (!sampler->sampled)
		plan_check(sampler, sampler->postponed);
	if (sampler->switches != load_relaxed(&tm_switches)) {
		sampler->switches = load_relaxed(&tm_switches);
		restore_least_gap(sampler, now_ns);
	}
	if (tm_phase_check(self, now_ns))
		sampler->sequence = tm_admission_refresh();
	tm_admission_maintain(now_ns);
}

/* A new phase may be far slower than the last. */
static void meet_site(struct tm_thread *self, unsigned int bucket)
{
	uint64_t now_ns = tm_now_ns();

	tm_phase_meet_site(self, bucket, now_ns);
	self->sampler.stride = 1;
	restore_least_gap(&self->sampler, now_ns);
}

void tm_sampler_begin_slow(struct tm_thread *self, uintptr_t site)
{
	struct tm_sampler *sampler = &self->sampler;
	unsigned int bucket = tm_site_bucket(site);

	if (sampler->counts == &no_counts)
		tm_sampler_attach(self);
	if (sampler->sequence != load_relaxed(&sampler->page->sequence))
		sampler->sequence = tm_admission_refresh();
	sampler->site = site;
	sampler->site_commits = &sampler->counts->site_commits[bucket];
	sampler->sampled = false;
	if (!(sampler->known_sites >> bucket & 1))
		meet_site(self, bucket);
	if (!sampler->countdown)
		check(self);
}

void tm_sampler_count_sample(struct tm_thread *self)
{
	struct corelend_counts *counts = self->sampler.counts;

	corelend_count(&counts->samples, 1);
	if (self->access == TM_DIRECT)
		return;
	corelend_count(&counts->logged_samples, 1);
	corelend_count(&counts->sampled_reads,
		       tm_vector_size(&self->version_reads) / sizeof(uintptr_t) +
			       tm_vector_size(&self->value_reads) / sizeof(struct tm_value_read));
	corelend_count(&counts->sampled_writes,
		       tm_vector_size(&self->writes.log) / sizeof(struct tm_write) ?:
			       tm_vector_size(&self->orec_locks) / sizeof(struct tm_held_orec));
	corelend_count(&counts->sampled_ns, tm_now_ns() - self->sampler.checked_ns);
}

bool tm_sampler_repeats(struct tm_thread *self)
{
	struct tm_sampler *sampler = &self->sampler;
	uint64_t last_footprint = sampler->last_footprint;
	const struct tm_value_read *read;
	const uintptr_t *orec;

	tm_vector_for_each(orec, &self->version_reads)
		sampler->footprint += *orec;
	tm_vector_for_each(read, &self->value_reads)
		sampler->footprint += (uintptr_t)read->address;
	sampler->last_footprint = sampler->wrote ? 0 : sampler->footprint;
	return last_footprint && last_footprint == sampler->last_footprint;
}

static void adapt_gap(struct tm_sampler *sampler)
{
	uint64_t interval_ns = (sampler->checked_ns - sampler->steady_ns) / STEADY_DIVISOR;

	if (sampler->checked_ns - sampler->sample_ns < MAX(interval_ns, SAMPLE_INTERVAL_NS))
		sampler->mean_gap *= sampler->mean_gap < GREATEST_MEAN_GAP ? 2 : 1;
	else if (sampler->mean_gap > LEAST_MEAN_GAP)
		sampler->mean_gap /= 2;
}

void tm_sampler_end_sample(struct tm_thread *self, bool repeats)
{
	struct tm_sampler *sampler = &self->sampler;
	bool polling = sampler->suspicion == 1 && !sampler->wrote;

	if (sampler->suspicion) {
		sampler->suspicion = sampler->wrote ? 0 : sampler->suspicion - 1;
	} else {
		sampler->suspicion = repeats ? CONFIRMING_SAMPLES : 0;
		adapt_gap(sampler);
	}
	sampler->sample_ns = sampler->checked_ns;
	sampler->sampled = false;
	if (sampler->suspicion) {
		sampler->gap = 1;
		plan_check(sampler, sampler->gap);
		return;
	}
	sampler->polls = polling ? sampler->polls + 1 : 0;
	sampler->mean_gap = polling ? LEAST_MEAN_GAP : sampler->mean_gap;
	draw_gap(self);
	if (polling) {
		sampler->steady_ns = sampler->checked_ns;
		tm_period_flag(CORELEND_PERIOD_POLLED);
		tm_admission_give_way(self, sampler->polls);
	}
}
