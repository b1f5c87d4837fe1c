// SPDX-License-Identifier: MIT
/*
 * Sequitur finds the longest phrase that a symbol completes, and where that phrase occurred before.
 * What followed it there is the prediction.
 *
 * Each such place is kept as a distance back into the history. Of the few that still agree with
 * the sequence, the one that has agreed longest predicts, so an outer loop outvotes an inner one.
 *
 * Source: Yost, "Speculative Distribution of Sub-Threads Across Processors", section 2.1.
 */
#include "common/learn/predict/sequence.h"

/* How far back a new period is checked, in symbols, which bounds the cost of appending one. */
#define LONGEST_CHECK 64

/* A period that has held so long survives one surprise, with more credit than chance gives. */
#define FORGIVEN_RUN 4

/* Considers that the sequence is repeating what led up to position @end. */
static void propose(struct sequence *sequence, uint32_t end)
{
	uint32_t now = sequence->grammar.length, run = 0;
	struct period *weakest = sequence->periods;

	if (!end || end >= now)
		return;
	for (uint32_t index = 0; index < SEQUENCE_PERIODS; index++) {
		struct period *period = &sequence->periods[index];

		if (period->length == now - end)
			return;
		if (period->run < weakest->run)
			weakest = period;
	}
	while (run < end && run < LONGEST_CHECK &&
	       sequence->history[end - run - 1] == sequence->history[now - run - 1])
		run++;
	if (run > weakest->run)
		*weakest = (struct period){ now - end, run };
}

bool sequence_append(struct sequence *sequence, uint32_t symbol, uint32_t last_end)
{
	uint32_t now = sequence->grammar.length, best = sequence_period(sequence);

	sequence->history[now] = symbol;
	for (uint32_t index = 0; index < SEQUENCE_PERIODS; index++) {
		struct period *period = &sequence->periods[index];
		bool holds = period->length && sequence->history[now - period->length] == symbol;

		period->run = holds			   ? period->run + 1 :
			      period->run >= LONGEST_CHECK ? FORGIVEN_RUN :
							     0;
	}
	sequitur_append(&sequence->grammar, symbol);
	propose(sequence, last_end);
	propose(sequence, sequence->grammar.echo);
	return best && sequence->history[now - best] == symbol;
}
