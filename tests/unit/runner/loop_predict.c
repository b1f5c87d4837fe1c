// SPDX-License-Identifier: MIT
/* How a round is divided, and what the grammar of passes foresees. */
#include "common/learn/dispatch/loop_predict.h"

#include <stdlib.h>

#include "tests/unit/unit.h"

static const struct loop_outlook plain = {
	.iteration_ns = 10 * MICROSECOND,
	.speed = 1,
	.warmup = 4,
	.left = INT64_MAX,
	.elapsed_ns = 16 * MILLISECOND,
	.longest_job_ns = SECOND,
	.workers = 7,
};

static void each_option_has_its_length_and_split(void **state)
{
	struct loop_prediction predictions[LOOP_OPTIONS];

	loop_predict(&plain, predictions);
	assert_int_equal(predictions[4].stretch, 1600);
	assert_int_equal(predictions[4].length, 1596);
	assert_int_equal(predictions[4].workers, 7);
	assert_int_equal(predictions[LOOP_LENGTHS].stretch, 100);
	assert_int_equal(predictions[LOOP_LENGTHS].workers, 4);
	assert_int_equal(predictions[2UL * LOOP_LENGTHS].workers, 1);
	assert_float_equal(predictions[4].confidence, 0.5, 1e-6);
}

static void the_last_round_ends_with_the_loop(void **state)
{
	struct loop_prediction predictions[LOOP_OPTIONS];
	struct seed seed = seeded(1);

	for (int trial = 0; trial < 2000; trial++) {
		struct loop_outlook outlook = plain;
		const struct loop_prediction *last = &predictions[LOOP_LENGTHS - 1];
		int64_t covered;

		outlook.left = 100 + below(&seed, 10000);
		outlook.workers = 1 + below(&seed, LOOP_WORKERS);
		outlook.speed = 0.5 + uniform(&seed) / 2;
		loop_predict(&outlook, predictions);
		covered = last->stretch + last->workers * last->length;
		assert_in_range(last->workers, 1, outlook.workers);
		assert_in_range(covered, outlook.left - 2L * (last->workers + 1), outlook.left);
		assert_float_equal(last->confidence, 1, 0);
	}
}

static void too_few_iterations_give_no_round(void **state)
{
	struct loop_prediction predictions[LOOP_OPTIONS];
	struct loop_outlook outlook = plain;

	for (outlook.left = -5; outlook.left < 90; outlook.left++) {
		loop_predict(&outlook, predictions);
		for (size_t option = 0; option < LOOP_OPTIONS; option++)
			assert_int_equal(predictions[option].stretch, 0);
	}
}

/* Two passes through loop 1, of very different lengths, and then one through loop 2. */
static void the_grammar_tells_long_passes_from_short(void **state)
{
	static const uint64_t loops[] = { 1, 1, 2 }, lengths[] = { 500, 60000, 4000 };
	struct pass_predictor *predictor = calloc(1, pass_predictor_size());
	struct loop_prediction predictions[LOOP_OPTIONS];
	struct loop_outlook outlook = plain;

	assert_float_equal(pass_forecast(predictor, 1).confidence, 0, 0);
	/* Past the point at which its memory is full. */
	for (size_t pass = 0; pass < PASS_HISTORY + 20; pass++) {
		outlook.forecast = pass_forecast(predictor, loops[pass % 3]);
		if (pass % PASS_HISTORY >= 12) {
			assert_in_range(outlook.forecast.iterations, lengths[pass % 3],
					lengths[pass % 3] + 6);
			assert_float_equal(pass_forecast(predictor, 3).confidence, 0, 0);
			loop_predict(&outlook, predictions);
			/* Jobs of 128 ms fit only into the longest. */
			assert_int_equal(predictions[LOOP_LENGTHS - 1].confidence > 0.8,
					 pass % 3 == 1);
		}
		pass_observe(predictor, loops[pass % 3], lengths[pass % 3] + pass % 7);
	}
	free(predictor);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_option_has_its_length_and_split),
		cmocka_unit_test(the_last_round_ends_with_the_loop),
		cmocka_unit_test(too_few_iterations_give_no_round),
		cmocka_unit_test(the_grammar_tells_long_passes_from_short),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
