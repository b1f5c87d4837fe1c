/* SPDX-License-Identifier: MIT */
/* Predicts a sequence of symbols from its grammar. Pure, and in the caller's memory. */
#ifndef CORELEND_COMMON_LEARN_PREDICT_SEQUENCE_H
#define CORELEND_COMMON_LEARN_PREDICT_SEQUENCE_H

#include "common/learn/predict/sequitur.h"

/* Rival explanations of the sequence that are followed at once: one for each level of loop. */
#define SEQUENCE_PERIODS 4

/* The guess that each symbol repeats the one @length before, which has held @run times in a row. */
struct period {
	uint32_t length;
	uint32_t run;
};

/* Zeroed, and then given to sequitur_init(). @history has room for as many symbols as @grammar. */
struct sequence {
	struct sequitur grammar;
	struct period periods[SEQUENCE_PERIODS];
	uint32_t *history;
};

/* Returns how many symbols back the next one is expected to be found, or 0. */
static inline uint32_t sequence_period(const struct sequence *sequence)
{
	const struct period *best = sequence->periods;

	for (uint32_t index = 1; index < SEQUENCE_PERIODS; index++)
		if (sequence->periods[index].run > best->run)
			best = &sequence->periods[index];
	return best->run ? best->length : 0;
}

/*
 * Appends @symbol to a sequence that is not full, and returns whether it had been predicted.
 * @last_end is how long the sequence was just after it last occurred, or 0.
 */
bool sequence_append(struct sequence *sequence, uint32_t symbol, uint32_t last_end);

#endif
