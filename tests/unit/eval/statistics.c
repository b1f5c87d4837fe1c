// SPDX-License-Identifier: MIT
/* Normalisations, feature ranking, imputation and names, against values worked out by hand. */
#include "common/units.h"
#include "tests/unit/unit.h"
#include "tools/eval/box_cox.h"
#include "tools/eval/features.h"
#include "tools/eval/impute.h"
#include "tools/eval/method.h"
#include "tools/eval/names.h"

static void box_cox_recovers_the_power_that_made_the_data(void **state)
{
	static const double lambdas[] = { -0.75, 0, 0.45 };
	struct seed seed = seeded(1);
	double values[4000];

	for (size_t index = 0; index < ARRAY_SIZE(lambdas); index++) {
		for (size_t place = 0; place < ARRAY_SIZE(values); place++)
			values[place] = 1e6 * box_cox_inverse(0.3 * normal(&seed), lambdas[index]);
		assert_float_equal(box_cox_fit(values, ARRAY_SIZE(values)), lambdas[index], 0.15);
	}
	assert_float_equal(box_cox(9, 0.5), 4, 1e-6);
	/* Two points lie one deviation either side: the normal has 15.87% below the first. */
	assert_float_equal(kolmogorov_smirnov((double[]){ 1, 3 }, 2), 0.5 - 0.158655, 1e-5);
}

static void distillation_picks_the_column_that_steadies_the_maxima(void **state)
{
	/* The last column is always half the best, but only two rows have it. */
	double speeds[] = { 1, 9, 10, 5, 80, 70, 20, 40, 3, 2.6, 1, NAN, 1, 4, 5, NAN };
	struct dataset training = { .rows = 4, .columns = 4, .speeds = speeds };
	struct normaliser sparse = normaliser_fit(NORMALISE_SPARSE_DISTILLATION, &training);

	assert_int_equal(normaliser_fit(NORMALISE_DISTILLATION, &training).pivot, 3);
	assert_int_equal(sparse.pivot, 1);
	assert_float_equal(normaliser_divisor(&sparse, speeds + 4, 80), 70, 1e-6);
}

static void every_normalisation_has_its_scale_and_an_inverse(void **state)
{
	static const double expected[] = { 2, 2.0 / 30, 2.0 / 4, 2.0 / 4, 2.0 / 4 };
	double speeds[] = { 2, 4, 10, 30 };
	struct dataset training = { .rows = 2, .columns = 2, .speeds = speeds };

	for (enum normalisation kind = 0; kind < NORMALISATION_COUNT; kind++) {
		struct normaliser normaliser = normaliser_fit(kind, &training);
		double divisor = normaliser_divisor(&normaliser, speeds, 4);
		double rating = normaliser_rating(&normaliser, 2, divisor);

		if (kind < ARRAY_SIZE(expected))
			assert_float_equal(rating, expected[kind], 1e-6);
		assert_float_equal(normaliser_speed(&normaliser, rating, divisor), 2, 1e-6);
		assert_true(isnan(normaliser_rating(&normaliser, NAN, divisor)));
	}
}

static void expected_improvement_matches_the_normal_tables(void **state)
{
	assert_float_equal(expected_improvement(0, 1, 0), 0.398942, 1e-6);
	assert_float_equal(expected_improvement(1, 4, 3), 2 * 0.083315, 1e-5);
	assert_float_equal(expected_improvement(3, 0, 1), 2, 1e-6);
}

static void features_rank_by_what_they_tell(void **state)
{
	double speeds[200][2], values[200][3];
	struct dataset dataset = { 200, 2, 3, speeds[0], values[0], NULL };
	struct seed seed = seeded(2);
	struct feature_rank *ranks;

	/* Feature 0 is noise, 1 tells all but not linearly, and 2 tells all linearly. */
	for (size_t row = 0; row < dataset.rows; row++) {
		bool kind = row % 2;

		speeds[row][kind] = 2;
		speeds[row][!kind] = 1;
		values[row][0] = uniform(&seed);
		values[row][1] = (row % 4 < 2 ? -1 : 1) * (kind + uniform(&seed));
		values[row][2] = -1000.0 * kind;
	}
	ranks = features_rank(&dataset);
	assert_int_equal(ranks[0].feature, 2);
	assert_float_equal(ranks[0].correlation, 1, 1e-6);
	assert_float_equal(ranks[0].information_gain, 1, 1e-6);
	for (size_t place = 1; place < 3; place++) {
		assert_true(ranks[place].correlation < 0.2);
		assert_float_equal(ranks[place].information_gain, ranks[place].feature, 0.05);
	}
	free(ranks);
}

static void imputation_recovers_a_matrix_of_low_rank(void **state)
{
	enum {
		ROWS = 60,
		COLUMNS = 170
	};
	static double truth[ROWS * COLUMNS], cells[ROWS * COLUMNS], variances[ROWS * COLUMNS];
	struct seed seed = seeded(3);
	double squares = 0, missing = 0;

	for (size_t row = 0; row < ROWS; row++) {
		double offset = 10 * normal(&seed), slope = normal(&seed);

		for (size_t column = 0; column < COLUMNS; column++) {
			size_t cell = row * COLUMNS + column;

			truth[cell] = offset + cos(3.0 * column) + slope * sin(column);
			cells[cell] = uniform(&seed) < 0.6 ? NAN : truth[cell];
			missing += isnan(cells[cell]);
		}
	}
	impute(cells, variances, ROWS, COLUMNS, NULL);
	for (size_t cell = 0; cell < ARRAY_SIZE(cells); cell++) {
		assert_true(variances[cell] > 0 || cells[cell] == truth[cell]);
		squares += pow(cells[cell] - truth[cell], 2);
	}
	/* Row and column means alone would leave 0.7. */
	assert_true(sqrt(squares / missing) < 0.3);
}

static void names_are_alike_by_their_knobs(void **state)
{
	char *names[] = { "tm=a:threads=2", "threads=4:tm=a", "tm=b:threads=2", "opaque" };
	double *similarity = names_similarity(names, 3);

	assert_float_equal(similarity[0], 1, 1e-6);
	assert_float_equal(similarity[1], 0.5 + 0.5 / M_E, 1e-6);
	assert_float_equal(similarity[2], 0.5, 1e-6);
	assert_float_equal(similarity[7], similarity[1] * similarity[2], 1e-6);
	assert_null(names_similarity(names, 4));
	free(similarity);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(box_cox_recovers_the_power_that_made_the_data),
		cmocka_unit_test(distillation_picks_the_column_that_steadies_the_maxima),
		cmocka_unit_test(every_normalisation_has_its_scale_and_an_inverse),
		cmocka_unit_test(expected_improvement_matches_the_normal_tables),
		cmocka_unit_test(features_rank_by_what_they_tell),
		cmocka_unit_test(imputation_recovers_a_matrix_of_low_rank),
		cmocka_unit_test(names_are_alike_by_their_knobs),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
