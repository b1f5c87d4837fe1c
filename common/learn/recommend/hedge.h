/* SPDX-License-Identifier: MIT */
/* Weighs the static portfolio against the mixture, by searching rows that were held out. */
#ifndef CORELEND_COMMON_LEARN_RECOMMEND_HEDGE_H
#define CORELEND_COMMON_LEARN_RECOMMEND_HEDGE_H

#include "common/learn/recommend/mixture.h"

#define HEDGE_CANDIDATES 4

/**
 * struct hedge_scores - how each candidate for the hedge has done. All zero at first
 * @rows: how many were searched
 * @losses: for each candidate, the sum of its distances from the optimum
 * @variance: of one such sum, as far as the candidates differ in it
 */
struct hedge_scores {
	size_t rows;
	double losses[HEDGE_CANDIDATES];
	double variance;
};

/**
 * hedge_score() - search one workload under each candidate
 * @scores: added to
 * @mixture: which must not have learnt from the workload. Its own hedge is ignored
 * @ratings: the workload's, for each column
 * @unmeasured: NULL, or true for each column whose rating is only a guess
 *
 * Return: false when out of memory.
 */
bool hedge_score(struct hedge_scores *scores, const struct mixture *mixture, const double *ratings,
		 const bool *unmeasured);

/* A value for mixture.hedge. It favours the portfolio unless @scores clearly speak against that. */
double hedge_choose(const struct hedge_scores *scores);

#endif
