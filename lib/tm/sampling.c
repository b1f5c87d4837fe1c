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
 * - It reads the clock, for the gate's upkeep.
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
	struct tm_monitor *monitor = &self->monitor;

	monitor->gap = monitor->mean_gap / 2 + tm_random(self) % monitor->mean_gap;
	monitor->countdown = monitor->gap;
}

void tm_monitor_attach(struct tm_thread *self)
{
	struct corelend_channel *channel = corelend_client_channel();

	/* The back ends before any count; pairs with the sampler's reads of the two. */
	store_release(&channel->header.backends, tm_runnable_backends());
	self->monitor = (struct tm_monitor){
		.counts = corelend_client_counts(),
		.page = &channel->decision_page,
		.sequence = tm_admission_refresh(),
		.mean_gap = LEAST_MEAN_GAP,
	};
	draw_gap(self);
}

void tm_monitor_detach(struct tm_thread *self)
{
	self->monitor.counts = &no_counts;
	self->monitor.site_commits = no_counts.site_commits;
	self->monitor.sampled = false;
	self->monitor.countdown = 1;
}

void tm_monitor_attend(struct tm_thread *self, uintptr_t site)
{
	struct tm_monitor *monitor = &self->monitor;

	if (monitor->counts == &no_counts)
		tm_monitor_attach(self);
	if (monitor->sequence != load_relaxed(&monitor->page->sequence))
		monitor->sequence = tm_admission_refresh();
	monitor->site = site;
	monitor->site_commits = &monitor->counts->site_commits[tm_site_bucket(site)];
	monitor->sampled = !monitor->countdown;
	if (monitor->sampled) {
		monitor->began_ns = tm_now_ns();
		tm_admission_maintain(monitor->began_ns);
	}
}

void tm_monitor_count_sample(struct tm_thread *self)
{
	struct corelend_counts *counts = self->monitor.counts;

	corelend_count(&counts->samples, 1);
	if (self->access == TM_DIRECT)
		return;
	corelend_count(&counts->logged_samples, 1);
	corelend_count(&counts->sampled_reads,
		       tm_log_size(&self->version_reads) / sizeof(uintptr_t) +
			       tm_log_size(&self->value_reads) / sizeof(struct tm_value_read));
	corelend_count(&counts->sampled_writes,
		       tm_log_size(&self->writes.log) / sizeof(struct tm_write) ?:
			       tm_log_size(&self->orec_locks) / sizeof(struct tm_held_orec));
	corelend_count(&counts->sampled_ns, tm_now_ns() - self->monitor.began_ns);
}

bool tm_monitor_is_polling(struct tm_thread *self)
{
	struct tm_monitor *monitor = &self->monitor;
	uint64_t last_footprint = monitor->last_footprint;
	const struct tm_value_read *read;
	const uintptr_t *orec;

	tm_log_for_each(orec, &self->version_reads)
		monitor->footprint += *orec;
	tm_log_for_each(read, &self->value_reads)
		monitor->footprint += (uintptr_t)read->address;
	monitor->last_footprint = monitor->wrote ? 0 : monitor->footprint;
	return last_footprint && last_footprint == monitor->last_footprint;
}

void tm_monitor_end_sample(struct tm_thread *self, bool polling)
{
	struct tm_monitor *monitor = &self->monitor;

	if (polling)
		monitor->mean_gap = LEAST_MEAN_GAP;
	else if (monitor->began_ns - monitor->sample_ns < SAMPLE_INTERVAL_NS)
		monitor->mean_gap *= monitor->mean_gap < GREATEST_MEAN_GAP ? 2 : 1;
	else if (monitor->mean_gap > LEAST_MEAN_GAP)
		monitor->mean_gap /= 2;
	monitor->sample_ns = monitor->began_ns;
	monitor->sampled = false;
	draw_gap(self);

	monitor->polls = polling ? monitor->polls + 1 : 0;
	if (polling)
		tm_admission_give_way(self, monitor->polls);
}
