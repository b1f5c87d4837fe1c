/* SPDX-License-Identifier: MIT */
/* What a whole program path predicts at each point of a trace. */
#ifndef CORELEND_SIM_PATHS_PREDICTION_INDEX_H
#define CORELEND_SIM_PATHS_PREDICTION_INDEX_H

#include "tools/trace/trace.h"

#define MOST_PREDICTIONS 32

/* The most paths of a trace. Each takes up to 12 bytes. */
#define PREDICTION_INDEX_LONGEST (1U << 28)

/**
 * struct prediction - a run of paths that is expected
 * @offset: how many paths come before it
 * @size: how many it has; 0 where the grammar has no further level
 * @source: where the same run starts in the sequence that the grammar stands for
 * @confidence: how often it came true there
 */
struct prediction {
	uint32_t offset;
	uint32_t size;
	uint32_t source;
	float confidence;
};

/**
 * struct prediction_index - a trace, with predictions for each of its positions
 * @known: the sequence that the grammar stands for
 * @paths: the one to be run, in the same numbers
 * @length: its length
 * @count: how many predictions each position has, nearest first
 * @rows: for each position, its row of @predictions
 * @predictions: the rows
 */
struct prediction_index {
	uint32_t *known;
	uint32_t *paths;
	uint32_t length;
	uint32_t count;
	uint32_t *rows;
	struct prediction *predictions;
};

/* Makes @count predictions from the grammar of @known for each position of @run, or of itself. */
struct prediction_index *prediction_index_create(const struct trace *known, const struct trace *run,
						 uint32_t count);
void prediction_index_free(struct prediction_index *prediction_index);

/* What is expected once the paths before @position have run. */
static inline const struct prediction *prediction_index_predict(
	const struct prediction_index *prediction_index, uint32_t position)
{
	return &prediction_index->predictions[(size_t)prediction_index->rows[position] *
					      prediction_index->count];
}

#endif
