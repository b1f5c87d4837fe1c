// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "lib/speculate/model/predictor.h"
#include "tests/unit/unit.h"

#define DISTANCE 5

struct made_call {
	uintptr_t function;
	uint64_t words[2];
};

/* Returns how many of calls @from to @to were not foreseen exactly, DISTANCE calls before. */
static long misses(struct made_call (*program)(uint64_t number), uint64_t from, uint64_t to)
{
	struct predictor *predictor = calloc(1, predictor_size());
	static struct forecast forecast;
	static struct made_call call;
	long count = 0;

	for (uint64_t number = 0; number + DISTANCE < to; number++) {
		struct made_call expected = program(number + DISTANCE);
		const struct call_site *site = NULL;

		call = program(number);
		predictor_observe(predictor, call.function, 0, call.words, sizeof(call.words));
		forecast_start(&forecast, predictor);
		for (int step = 0; step < DISTANCE; step++)
			site = &forecast.sites[forecast_next(&forecast, predictor)];
		count += number + DISTANCE >= from && (site->function != expected.function ||
						       site->words[0] != expected.words[0] ||
						       site->words[1] != expected.words[1]);
	}
	free(predictor);
	return count;
}

static uint64_t scramble(uint64_t number)
{
	number = (number + 1) * 0x9e3779b97f4a7c15ULL;
	return (number ^ number >> 29) * 0xbf58476d1ce4e5b9ULL;
}

static struct made_call plain_loop(uint64_t number)
{
	return (struct made_call){ 1, { 4096 * number, -number } };
}

static struct made_call nested_loops(uint64_t number)
{
	return (struct made_call){ 1, { number / 100, number % 100 } };
}

static struct made_call three_loops(uint64_t number)
{
	return (struct made_call){ 1, { number / 7 % 5, number % 7 } };
}

static struct made_call functions_in_turn(uint64_t number)
{
	return (struct made_call){ 1 + number % 3, { number / 3 * (number % 3), 9 } };
}

static struct made_call list_walked_again(uint64_t number)
{
	return (struct made_call){ 1, { scramble(number % 500), 0 } };
}

static struct made_call noise_then_loop(uint64_t number)
{
	if (number >= 3 * PREDICTOR_HISTORY + 100)
		return plain_loop(number);
	return (struct made_call){ 1 + scramble(number) % 40, { scramble(number), number } };
}

static void a_loop_is_learnt_in_three_calls(void **unused)
{
	assert_int_equal(misses(plain_loop, 2 + DISTANCE, 1000), 0);
}

static void nested_loops_are_learnt_in_two_passes(void **unused)
{
	assert_int_equal(misses(nested_loops, 310, 5000), 0);
	assert_int_equal(misses(three_loops, 110, 5000), 0);
}

static void functions_in_turn_are_learnt(void **unused)
{
	assert_int_equal(misses(functions_in_turn, 15, 1000), 0);
}

static void a_list_is_learnt_in_one_walk(void **unused)
{
	assert_int_equal(misses(list_walked_again, 510, 5000), 0);
}

/* Each walk has a key of its own, which nothing can foresee. */
static struct made_call list_searched(uint64_t number)
{
	return (struct made_call){ 1, { scramble(number % 500), scramble(1000 + number / 500) } };
}

static void one_surprise_costs_only_the_calls_in_flight(void **unused)
{
	assert_int_equal(misses(list_searched, 990, 4990), 8 * DISTANCE);
}

static void a_pause_is_not_learnt(void **unused)
{
	struct predictor *predictor = calloc(1, predictor_size());
	static struct forecast forecast;
	static uint64_t number;

	for (int burst = 0; burst < 50; burst++, number += 400) {
		predictor_interrupt(predictor);
		for (int call = 0; call < 4; call++, number++)
			predictor_observe(predictor, 1, 0, &number, sizeof(number));
	}
	forecast_start(&forecast, predictor);
	for (int step = 0; step < 10; step++)
		assert_int_equal(forecast.sites[forecast_next(&forecast, predictor)].words[0],
				 number - 400 + step);
	free(predictor);
}

static void memory_is_bounded_and_learning_goes_on(void **unused)
{
	const uint64_t loop = 3 * PREDICTOR_HISTORY + 100;

	assert_int_equal(misses(noise_then_loop, loop + 10, loop + 1000), 0);
	assert_in_range(misses(plain_loop, 10, 2 * PREDICTOR_HISTORY + 100), 0, 4);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_loop_is_learnt_in_three_calls),
		cmocka_unit_test(nested_loops_are_learnt_in_two_passes),
		cmocka_unit_test(functions_in_turn_are_learnt),
		cmocka_unit_test(a_list_is_learnt_in_one_walk),
		cmocka_unit_test(one_surprise_costs_only_the_calls_in_flight),
		cmocka_unit_test(a_pause_is_not_learnt),
		cmocka_unit_test(memory_is_bounded_and_learning_goes_on),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
