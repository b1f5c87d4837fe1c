/* SPDX-License-Identifier: MIT */
/* How much longer a program would have run untuned, and how sure that is. */
#ifndef CORELEND_COMMON_LEARN_RECOMMEND_SAVING_H
#define CORELEND_COMMON_LEARN_RECOMMEND_SAVING_H

#include "common/learn/recommend/trial.h"

/**
 * struct saving - the sum over some stretches of tuned work
 * @priced_ns: how long they would have taken untuned
 * @saved_ns: how much less they took
 * @variance: of that, as far as their errors are independent
 */
struct saving {
	double priced_ns, saved_ns, variance;
};

/**
 * struct saving_meter - for one kind of work. Zeroed, nothing has been seen
 * @closed: the sum over the stretches that have an untuned measurement at their end
 * @earlier: the untuned measurement before the last
 * @last: the untuned measurement before @stretch
 * @next: the one after it, as far as that has come
 * @stretch: what has run tuned since @last
 * @opening: the first part of that
 */
struct saving_meter {
	struct saving closed;
	struct trial earlier, last, next, stretch, opening;
};

/* Takes an interval that ran @untuned throughout, or did not. */
void saving_add(struct saving_meter *meter, const struct interval *interval, bool untuned);

/* Says that the work has changed, so that the measurements so far tell nothing of what follows. */
void saving_restart(struct saving_meter *meter);

/* Adds all that @meter has seen to @sum. */
void saving_sum(const struct saving_meter *meter, struct saving *sum);

/* The speed of a run of @run_ns over the untuned one's; 0 if that is unsure, or may well be 1. */
double saving_gain(const struct saving *saving, uint64_t run_ns);

#endif
