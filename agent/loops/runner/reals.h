/* SPDX-License-Identifier: MIT */
/* Predicts a double to which each iteration adds a constant, with the rounding of every addition. */
#ifndef CORELEND_AGENT_LOOPS_RUNNER_REALS_H
#define CORELEND_AGENT_LOOPS_RUNNER_REALS_H

#include <stdbool.h>
#include <stdint.h>

/*
 * @words are its bits at the four @hits: the first two that were seen, and the last two. Moves the
 * last on by @ahead iterations, or returns false if they do not look like such a counter.
 */
bool reals_predict(uint64_t words[4], const uint64_t hits[4], int64_t ahead);

/* Adds @to less @from to *@word, or returns false if that and @from do not look like doubles. */
bool reals_shift(uint64_t *word, uint64_t from, uint64_t to);

#endif
