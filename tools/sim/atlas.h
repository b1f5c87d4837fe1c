/* SPDX-License-Identifier: MIT */
/* What a whole program path predicts at each point of a trace. */
#ifndef CORELEND_SIM_ATLAS_H
#define CORELEND_SIM_ATLAS_H

#include "tools/trace/trace.h"

#define MOST_PREDICTIONS 32

/* The most paths of a trace. Each takes up to 12 bytes. */
#define ATLAS_LONGEST (1U << 28)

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
 * struct atlas - a trace, with predictions for each of its positions
 * @known: the sequence that the grammar stands for
 * @paths: the one to be run, in the same numbers
 * @length: its length
 * @count: how many predictions each position has, nearest first
 * @rows: for each position, its row of @predictions
 * @predictions: the rows
 */
struct atlas {
	uint32_t *known;
	uint32_t *paths;
	uint32_t length;
	uint32_t count;
	uint32_t *rows;
	struct prediction *predictions;
};

/* Makes @count predictions from the grammar of @known for each position of @run, or of itself. */
struct atlas *atlas_create(const struct trace *known, const struct trace *run, uint32_t count);
void atlas_free(struct atlas *atlas);

/* What is expected once the paths before @position have run. */
static inline const struct prediction *atlas_predict(const struct atlas *atlas, uint32_t position)
{
	return &atlas->predictions[(size_t)atlas->rows[position] * atlas->count];
}

#endif
