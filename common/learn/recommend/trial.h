/* SPDX-License-Identifier: MIT */
/* Measures one configuration: its KPI, how sure that is, and whether it starves anything. */
#ifndef CORELEND_COMMON_LEARN_RECOMMEND_TRIAL_H
#define CORELEND_COMMON_LEARN_RECOMMEND_TRIAL_H

#include <corelend/channel.h>
#include <stdbool.h>
#include <stdint.h>

struct slot_set {
	uint64_t words[CORELEND_SLOTS / 64];
};

static inline void slot_set_add(struct slot_set *set, unsigned int slot)
{
	set->words[slot / 64] |= 1ULL << (slot % 64);
}

/**
 * struct interval - what a program did between two samples
 * @duration_ns: how far apart they were
 * @cpu_ns: how long its threads ran, if that is known
 * @counts: how far its totals moved, with hardware aborts among the aborts
 * @alive: its threads
 * @active: those of them that committed or made progress
 * @flags: CORELEND_PERIOD_*, where the runtime has logged it
 */
struct interval {
	uint64_t duration_ns, cpu_ns;
	struct corelend_counts counts;
	struct slot_set alive, active;
	uint32_t flags;
};

/* Threads that poll or have roles wait for each other, which neither counts nor a moment show well. */
static inline bool threads_depend(const struct interval *interval)
{
	return interval->flags & (CORELEND_PERIOD_POLLED | CORELEND_PERIOD_ROLES);
}

/* Commits come last: a thread that polls commits all the faster, the longer it is kept waiting. */
enum kpi {
	KPI_PROGRESS,
	KPI_UPDATES,
	KPI_COMMITS,
	KPI_COUNT
};

/**
 * struct cpu_share - what the arbiter asks of a program that competes with others; zeroes for none
 * @share: the cores that it is to keep to
 * @assured: the CPU time that those are good for, in cores
 */
struct cpu_share {
	unsigned int share;
	double assured;
};

/**
 * struct metric - what the trials of one search are measured by
 * @kpi: what counts as work
 * @update_share: of the untuned program's commits, or 0 while that is not known
 * @rare_share: 0, unless the threads have roles: the least share of the untuned commits that a site had
 * @rare_site: which site that was
 * @cpu_share: with one, a rate is what the program would achieve on it, whatever it really got
 * @greedy: the configuration admits more threads than that share
 * @brief: the intervals are fractions of a millisecond, and a wrong choice will be mended later
 * @lenient: unless a thread polled, a fall from @update_share is taken for the work's own drift
 */
struct metric {
	enum kpi kpi;
	double update_share, rare_share;
	unsigned int rare_site;
	struct cpu_share cpu_share;
	bool greedy, brief, lenient;
};

/* Zero everything but @metric to start. */
struct trial {
	struct metric metric;
	unsigned int intervals;
	struct interval sum;
	double weighted_squares[KPI_COUNT];
};

/* Adds to @sum how far each total moved from @before, which may be NULL for zeroes, to @after. */
void counts_accumulate(struct corelend_counts *sum, const struct corelend_counts *before,
		       const struct corelend_counts *after);

enum kpi kpi_choose(const struct corelend_counts *counts);

/* Sets what counts as work, from what a reference has done. */
void metric_calibrate(struct metric *metric, const struct corelend_counts *counts);

/* If the threads had roles in @untuned, makes the site that committed least count most. */
void metric_weigh_roles(struct metric *metric, const struct interval *untuned);

const char *kpi_name(enum kpi kpi);

void trial_add(struct trial *trial, const struct interval *interval);

double trial_work(const struct trial *trial);

/* Work a second, and never zero, so that it has a logarithm. */
double trial_rate(const struct trial *trial);

/* The variance of that logarithm. */
double trial_variance(const struct trial *trial);

/* True once the rate is known well enough, or known to be far below @best_rate. */
bool trial_finished(const struct trial *trial, double best_rate);

/* A site that gains this many times less than the sum shows that the sum is not the program's. */
#define UNEVEN_FACTOR 1.5

/* How many times as often the site that gained least commits here; infinite if none can tell. */
double trial_least_site_gain(const struct trial *trial, const struct trial untuned[2]);

/* Whether a thread or a transaction site that did well in both untuned trials is starved here. */
bool trial_starves(const struct trial *trial, const struct trial untuned[2]);

#endif
