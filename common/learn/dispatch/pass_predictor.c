// SPDX-License-Identifier: MIT
/*
 * A pass becomes a symbol: its loop, and its length to the nearest power of two, since its end is
 * seen only to within a job. The forecast is the length of the pass that the grammar points to.
 */
#include "common/learn/dispatch/pass_predictor.h"

#include <string.h>

/* The confidence moves this part of the way towards all or nothing. Passes are few. */
#define CONFIDENCE_STEP 0.4

size_t pass_predictor_size(void)
{
	return sizeof(struct pass_predictor) + sequitur_size(PASS_HISTORY);
}

uint64_t pass_symbol(uint64_t loop, uint64_t iterations)
{
	return loop * 64 + 63 - __builtin_clzll((iterations + iterations / 3) | 1);
}

static void start(struct pass_predictor *predictor)
{
	memset(predictor, 0, pass_predictor_size());
	sequitur_init(&predictor->sequence.grammar, predictor + 1, PASS_HISTORY);
	predictor->sequence.history = predictor->history;
}

void pass_observe(struct pass_predictor *predictor, uint64_t loop, uint64_t iterations)
{
	uint32_t symbol = pass_symbol(loop, iterations) % SEQUITUR_RULE, now, last_end;
	bool was_predicted;

	if (!predictor->sequence.history || predictor->sequence.grammar.length == PASS_HISTORY)
		start(predictor);
	now = predictor->sequence.grammar.length;
	for (last_end = now; last_end && predictor->history[last_end - 1] != symbol;)
		last_end--;
	predictor->loops[now] = loop;
	predictor->iterations[now] = iterations;
	was_predicted = sequence_append(&predictor->sequence, symbol, last_end);
	predictor->confidence += CONFIDENCE_STEP * (was_predicted - predictor->confidence);
}

struct pass_forecast pass_forecast(const struct pass_predictor *predictor, uint64_t loop)
{
	uint32_t period = sequence_period(&predictor->sequence);
	uint32_t earlier = predictor->sequence.grammar.length - period;

	if (!period || predictor->loops[earlier] != loop)
		return (struct pass_forecast){ 0 };
	return (struct pass_forecast){ predictor->iterations[earlier], predictor->confidence };
}
