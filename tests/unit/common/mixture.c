// SPDX-License-Identifier: MIT
#include "common/learn/recommend/mixture.h"

#include <string.h>

#include "common/learn/recommend/hedge.h"
#include "common/learn/recommend/prior.h"
#include "common/learn/recommend/search.h"
#include "common/units.h"
#include "tests/unit/unit.h"

#define SOFTWARE_BACKENDS 0x3e
#define ALL_BACKENDS 0xfe

static void expected_improvement_matches_its_integral(void **state)
{
	static const double cases[][3] = { { 0, 1, 0 }, { 1, 0.25, 0.2 }, { -2, 4, 1 } };

	for (size_t index = 0; index < ARRAY_SIZE(cases); index++) {
		double mean = cases[index][0], variance = cases[index][1], best = cases[index][2];
		double integral = 0;

		for (int step = 0; step < 30000; step++) {
			double gain = (step + 0.5) / 100, error = best + gain - mean;

			integral += gain * 12 * pow(4 + error * error / variance, -2.5) /
				    sqrt(variance) / 100;
		}
		assert_float_equal(student_improvement(mean - best, variance), integral, 1e-4);
	}
	assert_float_equal(student_improvement(2, 0), 2, 1e-6);
}

/* Column 1 tells two kinds of workload apart: one is fastest at column 2, the other at 3. */
static struct advice advise_two_kinds(double first, double second, const bool *excluded)
{
	double spreads[] = { 0.05, 0.05, 0.05, 0.05, 0.05, 0.05, 0.05, 0.05 };
	double identity[16] = { [0] = 1, [5] = 1, [10] = 1, [15] = 1 };
	double cells[] = { 2, 4, 8, 1, 200, 100, 100, 800 };
	const struct mixture mixture = {
		2, 4, cells, (double[8]){ 0 }, spreads, identity, (double[2]){ 0 }, LEAST_HEDGE
	};
	const struct reading readings[] = { { 0, log(first), 1e-4 }, { 1, log(second), 1e-4 } };
	struct advice advice;

	mixture_normalise(cells, 4);
	mixture_normalise(cells + 4, 4);
	assert_true(mixture_advise(&mixture, readings, 2, excluded, &advice));
	return advice;
}

static void advice_follows_the_similar_workload_at_any_scale(void **state)
{
	for (int power = -9; power <= 9; power += 6) {
		double scale = pow(10, power);

		assert_int_equal(advise_two_kinds(scale, 1.9 * scale, NULL).next, 2);
		assert_int_equal(advise_two_kinds(scale, 1.9 * scale, NULL).best, 1);
		assert_int_equal(advise_two_kinds(scale, 0.55 * scale, NULL).next, 3);
		assert_int_equal(advise_two_kinds(scale, 0.55 * scale, NULL).best, 0);
	}
}

static void excluded_columns_are_never_advised(void **state)
{
	struct advice advice = advise_two_kinds(1, 2, (bool[]){ false, true, true, false });

	assert_int_equal(advice.best, 0);
	assert_int_equal(advice.next, 3);
	assert_int_equal(advise_two_kinds(1, 2, (bool[]){ false, false, true, true }).next, 4);
}

static void every_space_has_distinct_columns_that_keep_the_settings(void **state)
{
	struct seed seed = seeded(2);

	for (int round = 0; round < 60; round++) {
		struct search_bounds bounds = { 2 + below(&seed, 600), 1 + below(&seed, 512),
						(uint32_t[]){ 0, SOFTWARE_BACKENDS,
							      ALL_BACKENDS }[round % 3] };
		struct corelend_settings settings = { 0 };
		const struct corelend_knobs *columns;
		struct search *search;

		if (below(&seed, 2)) {
			settings.fixed |= 1 << CORELEND_KNOB_BACKEND;
			settings.knobs.backend = 1 + below(&seed, CORELEND_BACKEND_COUNT - 1);
		}
		if (below(&seed, 2)) {
			settings.fixed |= 1 << CORELEND_KNOB_THREADS;
			settings.knobs.threads = below(&seed, 3);
			settings.flags = CORELEND_RUN_AUTO_PLACEMENT;
		}
		search = search_create(&bounds, &settings, NULL, 0);
		columns = search->columns;
		assert_memory_equal(&columns[UNTUNED_COLUMN], &settings.knobs, sizeof(*columns));
		for (size_t column = 0; column < search->mixture.columns; column++) {
			for (size_t other = 0; other < column; other++)
				assert_true(memcmp(&columns[column], &columns[other],
						   sizeof(*columns)));
			if (settings.knobs.backend)
				assert_int_equal(columns[column].backend, settings.knobs.backend);
			else if (columns[column].backend)
				assert_true(bounds.backends & 1 << columns[column].backend);
			if (settings.flags)
				assert_int_equal(columns[column].threads, settings.knobs.threads);
			else
				assert_int_equal(columns[column].placement,
						 CORELEND_PLACEMENT_NONE);
		}
		for (size_t cell = 0; cell < search->mixture.rows * search->mixture.columns; cell++)
			assert_true(isfinite(search->mixture.ratings[cell]));
		search_destroy(search);
	}
}

/*
 * Workloads that are in no row: blends of two, with each back end faster or slower than modelled.
 */
static void a_search_gets_close_in_far_fewer_trials_than_columns(void **state)
{
	const struct search_bounds bounds = { 64, 32, SOFTWARE_BACKENDS };
	const int workloads = 40;
	struct seed seed = seeded(3);
	double loss = 0, trials = 0;

	for (int round = 0; round < workloads; round++) {
		struct search *search = search_create(&bounds, &(struct corelend_settings){ 0 },
						      NULL, 0);
		size_t rows[] = { below(&seed, prior_rows()), below(&seed, prior_rows()) };
		struct advice advice = { .next = UNTUNED_COLUMN };
		double truth[64], bias[CORELEND_BACKEND_COUNT], best = -INFINITY;

		assert_in_range(search->mixture.columns, 40, ARRAY_SIZE(truth));
		for (size_t backend = 0; backend < ARRAY_SIZE(bias); backend++)
			bias[backend] = 0.1 * normal(&seed);
		for (size_t column = 0; column < search->mixture.columns; column++) {
			const struct corelend_knobs *knobs = &search->columns[column];

			truth[column] = 0.7 * log(prior_throughput(rows[0], &bounds, knobs)) +
					0.3 * log(prior_throughput(rows[1], &bounds, knobs)) +
					bias[knobs->backend];
			best = fmax(best, truth[column]);
		}
		while (advice.next < search->mixture.columns) {
			search_record(search,
				      &(struct reading){ advice.next, truth[advice.next], 4e-4 });
			assert_true(search_advise(search, &advice));
		}
		loss += 1 - exp(truth[advice.best] - best);
		trials += search->reading_count;
		search_destroy(search);
	}
	print_message("# mean loss %.3f after %.1f trials\n", loss / workloads, trials / workloads);
	assert_true(loss / workloads < 0.04);
	assert_true(trials / workloads < 10);
}

static void one_lucky_noisy_reading_does_not_win(void **state)
{
	double cells[] = { 0, -0.2, -0.1 }, spreads[] = { 0.02, 0.02, 0.02 };
	double identity[9] = { [0] = 1, [4] = 1, [8] = 1 };
	const struct mixture mixture = {
		1, 3, cells, (double[3]){ 0 }, spreads, identity, (double[1]){ 0 }, LEAST_HEDGE
	};
	struct reading readings[] = { { 0, 5, 0 }, { 1, 5.02, 0 }, { 2, -INFINITY, 0 } };
	struct advice advice;

	assert_true(mixture_advise(&mixture, readings, 3, NULL, &advice));
	assert_int_equal(advice.best, 1);
	readings[1].variance = 0.01;
	assert_true(mixture_advise(&mixture, readings, 2, NULL, &advice));
	assert_int_equal(advice.best, 0);
}

/* Returns after how many trials a search first tries @winner, which is three times the rest. */
static size_t trials_to_find(struct search *search, size_t winner)
{
	struct advice advice = { .next = UNTUNED_COLUMN };

	while (advice.next != winner && advice.next < search->mixture.columns) {
		search_record(search, &(struct reading){ advice.next, 0, 4e-4 });
		assert_true(search_advise(search, &advice));
	}
	return advice.next == winner ? search->reading_count + 1 : SIZE_MAX;
}

static void earlier_workloads_teach_what_the_prior_lacks(void **state)
{
	const struct search_bounds bounds = { 16, 16, SOFTWARE_BACKENDS };
	const struct corelend_settings settings = { 0 };
	struct search *naive = search_create(&bounds, &settings, NULL, 0), *taught;
	struct past_cell cells[] = { { naive->columns[UNTUNED_COLUMN], 100 },
				     { { .backend = CORELEND_BACKEND_HTM }, 1e9 },
				     { { .backend = CORELEND_BACKEND_LOCK, .threads = 1 }, 100 },
				     { { .backend = CORELEND_BACKEND_NOREC }, 100 },
				     { { .backend = CORELEND_BACKEND_TL2, .threads = 3 }, 300 } };
	/* The first has one cell that this machine can run, which ranks nothing. */
	struct past_row past[] = { { cells, 2 }, { cells, 5 }, { cells, 5 }, { cells, 5 } };
	size_t winner = 0;

	while (memcmp(&naive->columns[winner], &cells[4].knobs, sizeof(cells[4].knobs)))
		winner++;
	taught = search_create(&bounds, &settings, past, ARRAY_SIZE(past));
	assert_int_equal(taught->mixture.rows, prior_rows() + 3);
	assert_true(trials_to_find(naive, winner) > 8);
	assert_in_range(trials_to_find(taught, winner), 2, 6);
	search_destroy(naive);
	search_destroy(taught);
}

/* Two rows of three are fastest at column 2, but the readings are those of the third. */
static void the_hedge_weighs_the_portfolio_against_the_readings(void **state)
{
	double cells[] = { -2, -1, 0, -3, -2, -1, 0, -3, -1, -2, -3, 0 };
	const struct reading readings[] = { { 0, 1, 0 }, { 1, 0, 0 } };
	struct advice trusting, hedged;
	struct mixture mixture;

	assert_true(mixture_init(&mixture, 3, 4));
	for (size_t cell = 0; cell < ARRAY_SIZE(cells); cell++) {
		mixture.ratings[cell] = cells[cell];
		mixture.spreads[cell] = 0.05;
		mixture.similarity[cell % 4 * 5] = 1;
	}
	assert_true(mixture_advise(&mixture, readings, 2, NULL, &trusting));
	mixture.hedge = 5;
	assert_true(mixture_advise(&mixture, readings, 2, NULL, &hedged));
	assert_int_equal(trusting.next, 3);
	assert_int_equal(hedged.next, 2);
	assert_true(hedged.improvement == trusting.improvement);
	mixture_destroy(&mixture);
}

static void only_clear_evidence_moves_the_hedge_far(void **state)
{
	double cautious = hedge_choose(&(struct hedge_scores){ 0 });
	struct hedge_scores scores = { 30, { 10, 11, 12, 13 }, 100 };

	assert_true(cautious > 1 && cautious < 3);
	assert_true(hedge_choose(&scores) < cautious && hedge_choose(&scores) > cautious / 2);
	scores.variance = 0.01;
	assert_float_equal(hedge_choose(&scores), LEAST_HEDGE, 1e-6);
	assert_true(hedge_choose(&(struct hedge_scores){ 30, { 13, 12, 11, 10 }, 0.01 }) > 5);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(expected_improvement_matches_its_integral),
		cmocka_unit_test(advice_follows_the_similar_workload_at_any_scale),
		cmocka_unit_test(excluded_columns_are_never_advised),
		cmocka_unit_test(every_space_has_distinct_columns_that_keep_the_settings),
		cmocka_unit_test(a_search_gets_close_in_far_fewer_trials_than_columns),
		cmocka_unit_test(one_lucky_noisy_reading_does_not_win),
		cmocka_unit_test(earlier_workloads_teach_what_the_prior_lacks),
		cmocka_unit_test(the_hedge_weighs_the_portfolio_against_the_readings),
		cmocka_unit_test(only_clear_evidence_moves_the_hedge_far),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
