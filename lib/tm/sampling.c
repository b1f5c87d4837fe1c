// SPDX-License-Identifier: MIT
/*
 * Every so often a transaction is a sample, at gaps that are random so that no rhythm of the
 * program hides from them. A sample pays for all that is too slow to do every time:
 *
 * - It runs instrumented even where it need not, to see whether it writes. If so it counts as
 *   an update for every transaction in its gap (the Horvitz-Thompson estimator). A transaction
 *   that is instrumented in any case counts only for itself.
 * - If it wrote nothing and read just what the last sample read, the thread is polling.
 * - Its length and the sizes of its logs are counted, as features of the workload.
 * - It reads the clock, for tm_admission_maintain().
 */
#include "lib/tm/sampling.h"

#include "lib/tm/admission.h"
#include "lib/tm/backend.h"
#include "lib/tm/norec.h"
#include "lib/tm/orec.h"

/* The mean gap, in transactions. A sample costs a few of them, which the least gap makes small. */
#define LEAST_MEAN_GAP 128
#define GREATEST_MEAN_GAP 2048

/* Between those, the gap aims at this time, of which a sample's fixed cost is under a percent. */
#define SAMPLE_INTERVAL_NS 16000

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

static void draw_gap(struct tm_thread *self)
{
	struct tm_sampler *sampler = &self->sampler;

	sampler->gap = sampler->mean_gap / 2 + tm_random(self) % sampler->mean_gap;
	sampler->countdown = sampler->gap;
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
	};
	draw_gap(self);
}

void tm_sampler_detach(struct tm_thread *self)
{
	self->sampler.counts = &no_counts;
	self->sampler.site_commits = no_counts.site_commits;
	self->sampler.sampled = false;
	self->sampler.countdown = 1;
}

void tm_sampler_begin_slow(struct tm_thread *self, uintptr_t site)
{
	struct tm_sampler *sampler = &self->sampler;

	if (sampler->counts == &no_counts)
		tm_sampler_attach(self);
	if (sampler->sequence != load_relaxed(&sampler->page->sequence))
		sampler->sequence = tm_admission_refresh();
	sampler->site = site;
	sampler->site_commits = &sampler->counts->site_commits[tm_site_bucket(site)];
	sampler->sampled = !sampler->countdown;
	if (sampler->sampled) {
		sampler->began_ns = tm_now_ns();
		tm_admission_maintain(sampler->began_ns);
	}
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
	corelend_count(&counts->sampled_ns, tm_now_ns() - self->sampler.began_ns);
}

bool tm_sampler_is_polling(struct tm_thread *self)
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

void tm_sampler_end_sample(struct tm_thread *self, bool polling)
{
	struct tm_sampler *sampler = &self->sampler;

	if (polling)
		sampler->mean_gap = LEAST_MEAN_GAP;
	else if (sampler->began_ns - sampler->sample_ns < SAMPLE_INTERVAL_NS)
		sampler->mean_gap *= sampler->mean_gap < GREATEST_MEAN_GAP ? 2 : 1;
	else if (sampler->mean_gap > LEAST_MEAN_GAP)
		sampler->mean_gap /= 2;
	sampler->sample_ns = sampler->began_ns;
	sampler->sampled = false;
	draw_gap(self);

	sampler->polls = polling ? sampler->polls + 1 : 0;
	if (polling)
		tm_admission_give_way(self, sampler->polls);
}
