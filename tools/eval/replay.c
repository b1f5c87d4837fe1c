// SPDX-License-Identifier: MIT
#include "tools/eval/replay.h"

#include <math.h>
#include <stdlib.h>

/*
 * A cell below this share of the best has as good as failed, and its relative error has no bound.
 */
#define LEAST_SCORED_SHARE 0.01

/**
 * struct session - one workload being tuned
 * @controller: of the model
 * @model: trained
 * @rules: how
 * @columns: how many
 * @truth: the workload's speeds
 * @noisy: what a trial of each column reads
 * @readings: those of @noisy that were tried, and NaN
 * @predicted: scratch
 * @trials: so far
 * @query: what the controller sees
 */
struct session {
	const struct controller *controller;
	const void *model;
	const struct rules *rules;
	size_t columns;
	const double *truth;
	double *noisy, *readings, *predicted;
	size_t trials;
	struct query query;
};

static void try_column(struct session *session, size_t column)
{
	if (column == session->columns || !query_can_try(&session->query, column))
		return;
	session->readings[column] = session->noisy[column];
	session->trials++;
}

/* Returns the column that is predicted or known to be best; the best tried, for want of either. */
static size_t score_predictions(struct session *session, struct tally *tally)
{
	size_t best = query_highest(&session->query, session->columns);
	double highest = session->readings[best];

	if (!session->controller->predict || !highest)
		return best;
	session->controller->predict(session->model, &session->query, session->predicted);
	for (size_t column = 0; column < session->columns; column++) {
		double predicted = session->predicted[column], truth = session->truth[column];

		if (!query_can_try(&session->query, column))
			continue;
		if (predicted > highest) {
			highest = predicted;
			best = column;
		}
		if (truth < LEAST_SCORED_SHARE * session->query.true_best || !truth)
			continue;
		/* A speed of zero or less is no time at all: count it as wholly wrong. */
		if (session->rules->minimize)
			tally->error += predicted > 0 ? fabs(truth / predicted - 1) : 1;
		else
			tally->error += fabs(predicted / truth - 1);
		tally->predictions++;
	}
	return best;
}

static void score_choice(const struct session *session, size_t column, struct tally *tally)
{
	tally->workloads++;
	tally->trials += session->trials;
	tally->distance += 1 - session->truth[column] / session->query.true_best;
}

static void tune_actively(struct session *session, struct tally *tallies)
{
	const struct rules *rules = session->rules;
	struct verdict verdict = session->controller->advise(session->model, &session->query);

	for (size_t index = 0; index < rules->checkpoint_count; index++) {
		while (session->trials < rules->checkpoints[index] &&
		       verdict.next < session->columns &&
		       !(rules->stop && verdict.stop && session->trials)) {
			try_column(session, verdict.next);
			verdict = session->controller->advise(session->model, &session->query);
		}
		score_predictions(session, &tallies[index]);
		score_choice(session, verdict.best, &tallies[index]);
	}
}

static void tune_passively(struct session *session, struct tally *tallies)
{
	size_t *order = random_permutation(&session->query.random, session->columns), place = 0;
	const struct rules *rules = session->rules;

	if (session->controller->pivot)
		try_column(session, session->controller->pivot(session->model));
	for (size_t index = 0; index < rules->checkpoint_count; index++) {
		while (session->trials < rules->checkpoints[index] && place < session->columns)
			try_column(session, order[place++]);
		score_choice(session, score_predictions(session, &tallies[index]), &tallies[index]);
	}
	free(order);
}

void replay(const struct recipe *recipe, const struct rules *rules, const struct dataset *training,
	    const struct dataset *tests, struct random random, struct tally *tallies)
{
	const struct controller *controller = recipe->method->controller;
	struct random training_stream = random_fork(random, tests->rows);
	void *model = controller->train(recipe, training, &training_stream);
	size_t columns = tests->columns;
	double *scratch = allocate(3 * columns, sizeof(double));
	bool *excluded = allocate(columns, sizeof(bool));

	for (size_t row = 0; row < tests->rows; row++) {
		struct session session = {
			.controller = controller,
			.model = model,
			.rules = rules,
			.columns = columns,
			.truth = dataset_row(tests, row),
			.noisy = scratch,
			.readings = scratch + columns,
			.predicted = scratch + 2 * columns,
			.query = { .speeds = scratch + columns,
				   .excluded = excluded,
				   .features = dataset_features(tests, row),
				   .noise = rules->noise,
				   .true_best = dataset_best(tests, row),
				   .random = random_fork(random, row) },
		};

		if (!dataset_row_is_informative(tests, row))
			continue;
		for (size_t column = 0; column < columns; column++) {
			excluded[column] = isnan(session.truth[column]);
			session.readings[column] = NAN;
			session.noisy[column] =
				session.truth[column] *
				exp(rules->noise * random_normal(&session.query.random));
		}
		(rules->passive ? tune_passively : tune_actively)(&session, tallies);
	}
	free(excluded);
	free(scratch);
	controller->destroy(model);
}
