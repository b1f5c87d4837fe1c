// SPDX-License-Identifier: MIT
#include "tools/eval/study.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

enum stream {
	THINNING,
	VALIDATION,
	REPLAY
};

/* The first @training_count of @rows train, and the rest are tested. */
static void run_split(const struct study *study, const struct dataset *dataset, const size_t *rows,
		      size_t training_count, struct random random, struct outcome *outcome)
{
	struct dataset training = dataset_select(dataset, rows, training_count);
	struct dataset tests = dataset_select(dataset, rows + training_count,
					      dataset->rows - training_count);
	struct random thinning = random_fork(random, THINNING);
	struct recipe recipe = study->recipe;

	for (size_t cell = 0; cell < training.rows * training.columns; cell++)
		if (random_uniform(&thinning) < study->sparsity)
			training.speeds[cell] = NAN;
	if (!recipe.method->controller) {
		size_t pick = cross_validate(&recipe, &study->rules, &training,
					     random_fork(random, VALIDATION));

		outcome->picks[pick]++;
		recipe = candidate_recipe(&recipe, pick);
	}
	replay(&recipe, &study->rules, &training, &tests, random_fork(random, REPLAY),
	       outcome->tallies);
	dataset_destroy(&training);
	dataset_destroy(&tests);
}

static void split_at_random(const struct study *study, const struct dataset *dataset,
			    struct random random, struct outcome *outcome)
{
	size_t *rows = random_permutation(&random, dataset->rows);
	size_t count = lround(study->training_share * dataset->rows);

	run_split(study, dataset, rows, MIN(MAX(count, 1), dataset->rows - 1), random, outcome);
	free(rows);
}

static void hold_out(const struct study *study, const struct dataset *dataset, size_t family,
		     struct random random, struct outcome *outcome)
{
	size_t *rows = allocate(dataset->rows, sizeof(size_t)), count = 0, end = dataset->rows;

	for (size_t row = 0; row < dataset->rows; row++)
		rows[study->families->of_row[row] == family ? --end : count++] = row;
	run_split(study, dataset, rows, count, random_fork(random, family), outcome);
	free(rows);
}

struct outcome study_run(const struct study *study, const struct dataset *dataset)
{
	struct outcome outcome = { 0 };

	for (size_t repeat = 0; repeat < study->repeats; repeat++) {
		struct random random = random_fork((struct random){ study->seed }, repeat);

		if (!study->families)
			split_at_random(study, dataset, random, &outcome);
		for (size_t family = 0; study->families && family < study->families->count;
		     family++)
			if (study->held_out == EVERY_FAMILY || study->held_out == family)
				hold_out(study, dataset, family, random, &outcome);
	}
	return outcome;
}
