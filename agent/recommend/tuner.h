/* SPDX-License-Identifier: MIT */
/* Chooses a parallel program's configuration. Pure: intervals in, knobs and a reason out. */
#ifndef CORELEND_AGENT_TUNER_H
#define CORELEND_AGENT_TUNER_H

#include "agent/recommend/cusum.h"
#include "agent/recommend/search.h"
#include "agent/recommend/trial.h"

/* How many of the latest trials are remembered for reports. */
#define TUNER_HISTORY 64

enum tuner_stage {
	TUNER_WAITING, /* for two threads at work */
	TUNER_BASELINE, /* measuring the untuned program */
	TUNER_SEARCHING,
	TUNER_RECHECKING, /* the untuned program again, in case the workload moved meanwhile */
	TUNER_CONFIRMING, /* the winner again, until it is seen to starve nothing */
	TUNER_SETTLED,
};

struct trial_record {
	struct corelend_knobs knobs;
	unsigned int search;
	enum tuner_stage stage;
	enum kpi kpi;
	double rate;
	uint64_t duration_ns;
};

/**
 * struct tuner - one program's tuner
 * @knobs: the output: what should be in force now
 * @reason: the output: why
 * @chosen: what the last finished search settled on
 * @gain: its measured speed over the untuned program's, or 0 before a search has finished
 * @searches: how many were begun
 * @history: trial n is at n % TUNER_HISTORY
 * @trial_count: how many were run
 * @settings: the user's
 * @stage: where it is
 * @shape: what the present search, or the last, was made for
 * @search: while one is on
 * @column: the one on trial
 * @warm: whether the interval in which the program changed over has passed
 * @trial: the one running; once settled, the change detectors' present window
 * @untuned: the baseline and the recheck
 * @best_rate: the best that the search has measured
 * @throughput: watches the KPI's logarithm once settled
 * @contention: watches the share of attempts that abort
 * @false_alarms: searches in a row that ended where they began
 */
struct tuner {
	struct corelend_knobs knobs;
	char reason[CORELEND_REASON_SIZE];
	struct corelend_knobs chosen;
	double gain;
	unsigned int searches;
	struct trial_record history[TUNER_HISTORY];
	size_t trial_count;

	struct corelend_settings settings;
	enum tuner_stage stage;
	struct shape shape;
	struct search *search;
	size_t column;
	bool warm;
	struct trial trial;
	struct trial untuned[2];
	double best_rate;
	struct cusum throughput, contention;
	unsigned int false_alarms;
};

void tuner_init(struct tuner *tuner, const struct corelend_settings *settings);
void tuner_destroy(struct tuner *tuner);

/* Takes what the program did under tuner.knobs since the last call. */
void tuner_step(struct tuner *tuner, const struct shape *shape, const struct interval *interval);

/* Says that tuner.knobs were not in force for a while, so that a search must start over. */
void tuner_interrupt(struct tuner *tuner);

static inline bool tuner_is_trying(const struct tuner *tuner)
{
	return tuner->stage != TUNER_WAITING && tuner->stage != TUNER_SETTLED;
}

#endif
