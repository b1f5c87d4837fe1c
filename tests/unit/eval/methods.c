// SPDX-License-Identifier: MIT
/* The learners and the searches, on generated matrices. */
#include "common/units.h"
#include "tests/unit/unit.h"
#include "tools/eval/study.h"
#include "tools/eval/train.h"

#define ROWS 100
#define COLUMNS 30

static double speeds[ROWS * COLUMNS], peaks[ROWS];

/* Each workload has a scale of its own and peaks at some column, which is also its one feature. */
static struct dataset peaked_workloads(void)
{
	struct seed seed = seeded(1);

	for (size_t row = 0; row < ROWS; row++) {
		double scale = exp(3 * normal(&seed));

		peaks[row] = COLUMNS * uniform(&seed);
		for (size_t column = 0; column < COLUMNS; column++)
			speeds[row * COLUMNS + column] = scale /
							 (1 + fabs(column - peaks[row]) / 6);
	}
	return (struct dataset){ ROWS, COLUMNS, 1, speeds, peaks, NULL };
}

static struct study study_of(enum method_index method, size_t trials)
{
	return (struct study){
		.recipe = { &methods[method],
			    NORMALISE_SPARSE_DISTILLATION,
			    { 2, 4, 0.1 },
			    0,
			    true },
		.rules = { .checkpoints = { trials }, .checkpoint_count = 1 },
		.training_share = 0.6,
		.repeats = 2,
	};
}

static double mdfo(struct study study)
{
	struct dataset dataset = peaked_workloads();
	struct tally tally = study_run(&study, &dataset).tallies[0];

	assert_int_equal(tally.workloads, study.repeats * 40);
	return tally.distance / tally.workloads;
}

static void the_mixture_beats_both_baselines_even_when_sparse_or_noisy(void **state)
{
	struct study mixture = study_of(METHOD_MIXTURE, 4), sparse = mixture, noisy = mixture;
	double portfolio = mdfo(study_of(METHOD_PORTFOLIO, 4));

	sparse.sparsity = 0.6;
	noisy.rules.noise = 0.05;
	assert_true(portfolio < mdfo(study_of(METHOD_RANDOM, 4)));
	assert_true(mdfo(mixture) < portfolio / 10);
	assert_true(mdfo(sparse) < portfolio / 2 && mdfo(sparse) > mdfo(mixture));
	assert_true(mdfo(noisy) < portfolio / 2 && mdfo(noisy) > mdfo(mixture));
}

/* Some columns are better on average, but one cell of a row says nothing of another. */
static struct dataset unrelated_workloads(void)
{
	struct seed seed = seeded(5);

	for (size_t cell = 0; cell < ROWS * COLUMNS; cell++)
		speeds[cell] = exp(0.3 * normal(&seed) - 0.04 * (cell % COLUMNS));
	return (struct dataset){ .rows = ROWS, .columns = COLUMNS, .speeds = speeds };
}

static double trained_hedge(struct dataset training)
{
	struct mixture mixture;
	double hedge;

	mixture_train(&mixture, &training);
	hedge = mixture.hedge;
	mixture_destroy(&mixture);
	return hedge;
}

static void training_trusts_the_readings_only_where_rows_are_alike(void **state)
{
	assert_true(trained_hedge(peaked_workloads()) < 0.1);
	assert_true(trained_hedge(unrelated_workloads()) > 0.25);
}

static void every_learner_searches_better_than_the_portfolio(void **state)
{
	double portfolio = mdfo(study_of(METHOD_PORTFOLIO, 6));

	for (enum method_index method = METHOD_KNN_COSINE; method <= METHOD_FM; method++)
		assert_true(mdfo(study_of(method, 6)) < 0.7 * portfolio);
}

static void a_telling_feature_helps_where_one_cell_says_nothing(void **state)
{
	static const enum method_index tested[] = { METHOD_KNN_EUCLIDEAN, METHOD_MF, METHOD_FM };

	for (size_t index = 0; index < ARRAY_SIZE(tested); index++) {
		struct study plain = study_of(tested[index], 1), extended;

		plain.rules.passive = true;
		plain.recipe.bagged = false;
		extended = plain;
		extended.recipe.features = 1;
		assert_true(mdfo(extended) < 0.85 * mdfo(plain));
	}
}

static void knn_weighs_its_nearest_rows_that_have_the_column(void **state)
{
	double cells[] = { 1, 2, 10, NAN, 2, 3, 40, 7, 9, 1, 99, 7 }, predicted[4];
	const struct ratings ratings = { 3, 4, 4, cells, 0, 1 };
	void *model = knn_euclidean.fit(&ratings, &(struct hyperparameters){ .neighbours = 2 },
					NULL);

	/* Distances of 0 and 1 give weights of 1 and a half. */
	knn_euclidean.predict(model, (double[]){ 1, 2, NAN, NAN }, predicted);
	assert_float_equal(predicted[2], 20, 1e-6);
	assert_float_equal(predicted[3], 7, 1e-6);
	free(model);
}

static void the_portfolio_covers_what_its_first_choice_leaves(void **state)
{
	double known[] = { 9, 10, 1, 9, 10, 1, 5, 1, 10 }, tried[] = { NAN, NAN, NAN };
	struct dataset training = { .rows = 3, .columns = 3, .speeds = known };
	void *model = portfolio_controller.train(NULL, &training, NULL);
	struct query query = { .speeds = tried };

	assert_int_equal(portfolio_controller.advise(model, &query).next, 0);
	tried[0] = 1;
	assert_int_equal(portfolio_controller.advise(model, &query).next, 2);
	portfolio_controller.destroy(model);
}

static void cross_validation_picks_a_good_candidate(void **state)
{
	struct study study = study_of(METHOD_CROSS_VALIDATED, 4), plain = study;
	double least = 1, most = 0;

	study.repeats = plain.repeats = 1;
	for (size_t index = 0; index < CANDIDATE_COUNT; index += 3) {
		double distance;

		plain.recipe = candidate_recipe(&study.recipe, index);
		distance = mdfo(plain);
		least = fmin(least, distance);
		most = fmax(most, distance);
	}
	assert_true(mdfo(study) < least + (most - least) / 4);
}

static void stop_rules_end_searches_early_and_near_the_best(void **state)
{
	static const enum method_index tested[] = { METHOD_MIXTURE, METHOD_KNN_EUCLIDEAN };
	struct dataset dataset = peaked_workloads();

	for (size_t index = 0; index < ARRAY_SIZE(tested); index++) {
		struct study study = study_of(tested[index], COLUMNS);
		struct tally tally;

		study.rules.stop = true;
		tally = study_run(&study, &dataset).tallies[0];
		assert_in_range(tally.trials, 2 * tally.workloads, 8 * tally.workloads);
		assert_true(tally.distance < 0.03 * tally.workloads);
	}
}

/*
 * Tiny, flat, failed, missing and extreme cells: a search that may try everything finds the best.
 */
static void any_method_exhausts_any_matrix(void **state)
{
	static const double values[] = { NAN, 0, 1, 1, 2, 1e-300, 1e300 };
	struct seed seed = seeded(4);

	for (int round = 0; round < 400; round++) {
		struct dataset dataset = {
			2 + below(&seed, 5), 2 + below(&seed, 5), 1, speeds, peaks, NULL
		};
		struct study study = study_of(round % METHOD_CROSS_VALIDATED, dataset.columns);
		unsigned int variety = 3 + below(&seed, ARRAY_SIZE(values) - 2);

		for (size_t cell = 0; cell < dataset.rows * dataset.columns; cell++)
			speeds[cell] = values[below(&seed, variety)];
		study.recipe.normalisation = below(&seed, NORMALISATION_COUNT);
		study.recipe.features = below(&seed, 2);
		study.rules.passive = below(&seed, 2);
		assert_true(study_run(&study, &dataset).tallies[0].distance == 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_mixture_beats_both_baselines_even_when_sparse_or_noisy),
		cmocka_unit_test(training_trusts_the_readings_only_where_rows_are_alike),
		cmocka_unit_test(every_learner_searches_better_than_the_portfolio),
		cmocka_unit_test(a_telling_feature_helps_where_one_cell_says_nothing),
		cmocka_unit_test(knn_weighs_its_nearest_rows_that_have_the_column),
		cmocka_unit_test(the_portfolio_covers_what_its_first_choice_leaves),
		cmocka_unit_test(cross_validation_picks_a_good_candidate),
		cmocka_unit_test(stop_rules_end_searches_early_and_near_the_best),
		cmocka_unit_test(any_method_exhausts_any_matrix),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
