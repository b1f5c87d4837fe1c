/* SPDX-License-Identifier: MIT */
/* Splits a matrix into training and test rows, over and over, and sums the replays. */
#ifndef CORELEND_TOOLS_STUDY_H
#define CORELEND_TOOLS_STUDY_H

#include "tools/eval/cross_validation.h"
#include "tools/eval/families.h"

#define EVERY_FAMILY SIZE_MAX

/**
 * struct study - one line of results
 * @recipe: what is studied
 * @rules: how it tunes
 * @sparsity: the share of training cells that is removed
 * @training_share: of the rows, in a random split
 * @families: NULL for random splits; otherwise each family is tested with the others as training
 * @held_out: the one family to test, or EVERY_FAMILY
 * @repeats: how many times, each with other random numbers
 * @seed: studies with the same one have the same splits
 */
struct study {
	struct recipe recipe;
	struct rules rules;
	double sparsity, training_share;
	const struct families *families;
	size_t held_out, repeats;
	uint64_t seed;
};

/* A tally for each checkpoint, and how often cross-validation picked each candidate. */
struct outcome {
	struct tally tallies[MOST_CHECKPOINTS];
	size_t picks[CANDIDATE_COUNT];
};

/* @dataset has two rows at least. */
struct outcome study_run(const struct study *study, const struct dataset *dataset);

#endif
