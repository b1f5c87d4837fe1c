// SPDX-License-Identifier: MIT
/*
 * Picks a learner and its parameters by k-fold cross-validation. It sees training rows alone.
 *
 * Source: Didona et al., "ProteusTM" (ASPLOS 2016), step 3 of RecTM's work flow.
 */
#include "tools/eval/cross_validation.h"

#include <stdlib.h>

/* More would cost in proportion, and seldom change the pick. */
#define FOLDS 3

/* The first wins a tie. */
static const struct candidate {
	enum method_index method;
	struct hyperparameters parameters;
} candidates[CANDIDATE_COUNT] = {
	{ METHOD_MIXTURE, { 0 } },
	{ METHOD_KNN_COSINE, { .neighbours = 1 } },
	{ METHOD_KNN_COSINE, { .neighbours = 2 } },
	{ METHOD_KNN_COSINE, { .neighbours = 5 } },
	{ METHOD_KNN_EUCLIDEAN, { .neighbours = 1 } },
	{ METHOD_KNN_EUCLIDEAN, { .neighbours = 2 } },
	{ METHOD_KNN_EUCLIDEAN, { .neighbours = 5 } },
	{ METHOD_KNN_PEARSON, { .neighbours = 2 } },
	{ METHOD_KNN_PEARSON, { .neighbours = 5 } },
	{ METHOD_MF, { .factors = 2, .regularisation = 0.1 } },
	{ METHOD_MF, { .factors = 6, .regularisation = 0.1 } },
	{ METHOD_MF, { .factors = 6, .regularisation = 1 } },
	{ METHOD_FM, { .factors = 2, .regularisation = 0.1 } },
	{ METHOD_FM, { .factors = 6, .regularisation = 0.1 } },
	{ METHOD_FM, { .factors = 6, .regularisation = 1 } },
};

struct recipe candidate_recipe(const struct recipe *base, size_t index)
{
	struct recipe recipe = *base;

	recipe.method = &methods[candidates[index].method];
	recipe.parameters = candidates[index].parameters;
	return recipe;
}

static void score_fold(const struct recipe *base, const struct rules *rules,
		       const struct dataset *training, const struct dataset *tests,
		       struct random random, double distances[CANDIDATE_COUNT])
{
	for (size_t index = 0; index < CANDIDATE_COUNT; index++) {
		struct recipe recipe = candidate_recipe(base, index);
		struct tally tallies[MOST_CHECKPOINTS] = { 0 };

		replay(&recipe, rules, training, tests, random, tallies);
		for (size_t point = 0; point < rules->checkpoint_count; point++)
			distances[index] += tallies[point].distance;
	}
}

size_t cross_validate(const struct recipe *base, const struct rules *rules,
		      const struct dataset *training, struct random random)
{
	size_t rows = training->rows, *order = random_permutation(&random, rows), best = 0;
	size_t *rotated = allocate(rows, sizeof(size_t));
	double distances[CANDIDATE_COUNT] = { 0 };

	for (size_t fold = 0; fold < FOLDS; fold++) {
		size_t first = fold * rows / FOLDS, count = (fold + 1) * rows / FOLDS - first;
		struct dataset held, rest;

		for (size_t place = 0; place < rows; place++)
			rotated[place] = order[(first + place) % rows];
		held = dataset_select(training, rotated, count);
		rest = dataset_select(training, rotated + count, rows - count);
		score_fold(base, rules, &rest, &held, random_fork(random, fold), distances);
		dataset_destroy(&held);
		dataset_destroy(&rest);
	}
	for (size_t index = 1; index < CANDIDATE_COUNT; index++)
		if (distances[index] < distances[best])
			best = index;
	free(rotated);
	free(order);
	return best;
}
