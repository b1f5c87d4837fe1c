/* SPDX-License-Identifier: MIT */
/* Chooses a parallel program's configuration. Pure: intervals in, knobs and a reason out. */
#ifndef CORELEND_COMMON_LEARN_RECOMMEND_TUNER_H
#define CORELEND_COMMON_LEARN_RECOMMEND_TUNER_H

#include "common/learn/recommend/change_detector.h"
#include "common/learn/recommend/row.h"

/* How many of the latest trials are remembered for reports. */
#define TUNER_HISTORY 64

enum tuner_stage {
	TUNER_WAITING, /* for two threads at work */
	TUNER_WARM_START, /* running on what was best last time, before that is checked */
	TUNER_BASELINE, /* measuring the untuned program */
	TUNER_SEARCHING,
	TUNER_RECHECKING, /* the untuned program again, in case the workload moved meanwhile */
	TUNER_CONFIRMING, /* the winner again, until it is seen to starve nothing */
	TUNER_SETTLED,
};

/**
 * struct tuner_store - where a tuner's learning goes, and comes back from
 * @load: returns the rows for a search within these bounds, the program's own first; with no
 *        threads in the bounds, only those
 * @save: takes a copy of a row
 */
struct tuner_store {
	struct rows (*load)(void *context, const struct search_bounds *bounds);
	void (*save)(void *context, const struct row *row);
};

struct trial_record {
	struct corelend_knobs knobs;
	unsigned int search;
	enum tuner_stage stage;
	enum kpi kpi;
	bool starved; /* a thread or a site */
	double rate;
	uint64_t duration_ns;
	uint64_t ended_ns; /* since the tuner began */
};

/**
 * struct tuner - one program's tuner
 * @knobs: the output: what should be in force now
 * @reason: the output: why
 * @chosen: what the last finished search settled on
 * @gain: its measured speed over the untuned program's, or 0 before a search has finished
 * @uneven: @gain is that of the transaction site that gained least, since the sum gained far more
 * @searches: how many were begun
 * @trial_count: how many were run
 * @cpu_share: see tuner_set_cpu_share()
 * @held: set by the caller: no search may begin
 * @unprepared: set by the caller: the rows that a search needs cannot be loaded yet
 * @brief: set by the caller: it passes many short intervals at once, and then calls tuner_judge()
 * @wants_turn: an output: it would begin one, were it not @held
 * @workloads: an output: how many times the workload was seen to change
 * @settings: the user's
 * @store: see above
 * @context: for @store
 * @remembered: what was best in the program's last run
 * @has_head_start: the first search is still to come, and @remembered is to run before it
 * @clock_ns: the sum of all intervals, to which the caller may add the time between them
 * @stage: where it is
 * @bounds: what the present search, or the last, was made for
 * @search: while one is on
 * @column: the one on trial, or the winner during a recheck
 * @warm: whether the interval in which the program changed over has passed
 * @trial: the one running
 * @untuned: the baseline and the recheck
 * @passed_over: what the last search would have tried next; the untuned knobs if nothing
 * @best_rate: the best that the search has measured
 * @expected_gain: if the workload seems known, what @column gained it before; otherwise 0
 * @audit_ns: when a choice that was only recognised gets a full search, or 0
 * @detector: once settled
 * @change: what it has seen, while the search has to wait
 * @searched: a full search has finished in this run
 * @history: trial n is at n % TUNER_HISTORY. Last, since it is not touched before it is needed
 */
struct tuner {
	struct corelend_knobs knobs;
	char reason[CORELEND_REASON_SIZE];
	struct corelend_knobs chosen;
	double gain;
	bool uneven;
	unsigned int searches;
	size_t trial_count;
	struct cpu_share cpu_share;
	bool held, unprepared, brief, wants_turn;
	unsigned int workloads;

	struct corelend_settings settings;
	const struct tuner_store *store;
	void *context;
	struct corelend_knobs remembered;
	bool has_head_start;
	uint64_t clock_ns;
	enum tuner_stage stage;
	struct search_bounds bounds;
	struct search *search;
	size_t column;
	bool warm;
	struct trial trial;
	struct trial untuned[2];
	struct corelend_knobs passed_over;
	double best_rate;
	double expected_gain;
	uint64_t audit_ns;
	struct change_detector detector;
	const char *change;
	bool searched;
	struct trial_record history[TUNER_HISTORY];
};

/* Of @bounds, only the CPUs need be known. */
void tuner_init(struct tuner *tuner, const struct corelend_settings *settings,
		const struct search_bounds *bounds, const struct tuner_store *store, void *context);
void tuner_destroy(struct tuner *tuner);

/* Looks again for the program's last best, for a store that had nothing at hand at first. */
void tuner_warm_start(struct tuner *tuner, const struct search_bounds *bounds);

/*
 * Says what the arbiter now asks, and how many CPUs that leaves. A choice stays if it is within
 * them, and was not made for want of more. Otherwise there is a new search.
 */
void tuner_set_cpu_share(struct tuner *tuner, const struct cpu_share *cpu_share, unsigned int cpus);

/* Says that cores have come free, so that a choice of fewer threads than @cpus is in doubt. */
void tuner_reconsider(struct tuner *tuner, unsigned int cpus);

/* Takes what the program did under tuner.knobs since the last call. */
void tuner_step(struct tuner *tuner, const struct search_bounds *bounds,
		const struct interval *interval);

/* How long tuner.knobs may leave a thread or a site without work before that is starvation. */
uint64_t tuner_probation_ns(const struct tuner *tuner);

/* Ends the running trial, if it has measured enough. */
void tuner_judge(struct tuner *tuner, const struct search_bounds *bounds);

/* Settles on @knobs, which were measured to be @gain times as fast as the present choice. With a gain below 1, that is given up for starving a site. */
void tuner_replace_choice(struct tuner *tuner, const struct corelend_knobs *knobs, double gain);

/* Says that tuner.knobs were not in force for a while, so that a search must start over. */
void tuner_interrupt(struct tuner *tuner);

/* Says that the program has ended, so that an unfinished search is remembered as it stands. */
void tuner_conclude(struct tuner *tuner);

static inline bool tuner_is_trying(const struct tuner *tuner)
{
	return tuner->stage != TUNER_WAITING && tuner->stage != TUNER_SETTLED;
}

#endif
