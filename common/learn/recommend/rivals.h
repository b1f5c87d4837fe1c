/* SPDX-License-Identifier: MIT */
/* Retries a few configurations against a settled choice, now and then. Pure, like the tuner. */
#ifndef CORELEND_COMMON_LEARN_RECOMMEND_RIVALS_H
#define CORELEND_COMMON_LEARN_RECOMMEND_RIVALS_H

#include "common/learn/recommend/tuner.h"

/* The untuned program, the lock with one thread and with all, and the best of the others. */
#define MOST_RIVALS 4

/**
 * struct rival - a configuration that may come to beat the choice, or the choice itself
 * @knobs: which
 * @share: its rate over the choice's, when it last ran
 * @beside_rate: the choice's commits a second at that time, or 0 if that is not known yet
 * @tried_ns: when that was, on the clock of struct rivals
 * @patience: how many times the cost of a retry must pass before the next
 */
struct rival {
	struct corelend_knobs knobs;
	double share, beside_rate;
	uint64_t tried_ns;
	unsigned int patience;
};

enum rivals_stage {
	RIVALS_RESTING,
	RIVALS_RETRYING,
	RIVALS_RECHECKING, /* the choice again, after a rival that seemed faster */
	RIVALS_ON_PROBATION, /* the rival, as the new choice, for long enough to show starvation */
};

/**
 * struct rivals - those of one tuner. Zeroed, there are none
 * @list: the untuned program first
 * @count: how many
 * @search: the number of the tuner's search that they come from
 * @stage: what is being measured
 * @retried: the one that is, unless resting
 * @replaced: during probation, the choice before it
 * @warm: whether the interval in which the program changed over has passed
 * @clock_ns: the sum of all intervals
 * @recent: what the choice has done lately, which says how many of its commits are work
 * @before: the last finished measurement of the choice
 * @current: the running one
 * @after: the recheck
 * @retry: that of @retried
 * @retries: how many have finished
 */
struct rivals {
	struct rival list[MOST_RIVALS];
	unsigned int count, search;
	enum rivals_stage stage;
	struct rival *retried, *replaced;
	bool warm;
	uint64_t clock_ns;
	struct corelend_counts recent;
	struct trial before, current, after, retry;
	unsigned int retries;
};

/* What should be in force: the tuner's knobs, or a rival's. */
const struct corelend_knobs *rivals_knobs(const struct rivals *rivals, const struct tuner *tuner);

/* Takes what the program did under those. */
void rivals_add(struct rivals *rivals, const struct interval *interval);

/* Begins or ends a retry if it is time to, and hands a winner to @tuner. */
void rivals_judge(struct rivals *rivals, struct tuner *tuner);

/* Gives up the retry that is running, if any. */
void rivals_rest(struct rivals *rivals);

#endif
