// SPDX-License-Identifier: MIT
#include "agent/history.h"

#include <stdio.h>

#include "agent/report/history.h"
#include "common/cpus.h"
#include "common/units.h"
#include "tests/unit/unit.h"

static double real_at(const json_t *object, const char *key)
{
	assert_true(json_is_number(json_object_get(object, key)));
	return json_number_value(json_object_get(object, key));
}

static const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static void readings_span_any_life_and_lose_no_work(void **state)
{
	for (unsigned int number = 0; number < 20; number++) {
		struct seed seed = seeded(number);
		struct corelend_counts totals = { 0 };
		struct history history = { 0 };
		double until_ms = 0, work = 0;
		json_t *described, *reading;
		uint64_t age_ns = 0;
		size_t index;

		for (unsigned int round = 200 + below(&seed, 100000); round; round--) {
			age_ns += (3 + below(&seed, 48)) * MILLISECOND;
			totals.progress += below(&seed, 100000);
			history_sample(&history, &totals, age_ns);
		}
		described = history_to_json(&history, 0);
		json_array_foreach(json_object_get(described, "readings"), index, reading) {
			assert_float_equal(real_at(reading, "at_ms"), until_ms, 0.01);
			assert_true(real_at(reading, "milliseconds") * MILLISECOND < age_ns / 16.0);
			until_ms += real_at(reading, "milliseconds");
			work += real_at(reading, "per_second") * real_at(reading, "milliseconds");
		}
		assert_in_range(index, HISTORY_MARKS / 2, HISTORY_MARKS);
		assert_true(fabs(until_ms * MILLISECOND / age_ns - 1) < 1e-9);
		assert_true(fabs(work / 1000 / totals.progress - 1) < 1e-6);
		json_decref(described);
		history_free(&history);
	}
}

static void each_decision_has_the_rates_that_followed_it(void **state)
{
	struct corelend_decision decision = { 0 };
	struct history history = { 0 };
	json_t *described, *first, *second;

	history_decide(&history, &decision, "waiting");
	history_sample(&history, &(struct corelend_counts){ .calls = 100 }, SECOND);
	history_decide(&history, &decision, "waiting");
	cpus_add(&decision.lent_cpus, 3);
	history_decide(&history, &decision, "lent");
	history_sample(&history, &(struct corelend_counts){ .calls = 500, .calls_committed = 100 },
		       3 * SECOND);

	described = history_to_json(&history, 0);
	first = json_array_get(json_object_get(described, "decisions"), 0);
	second = json_array_get(json_object_get(described, "decisions"), 1);
	assert_string_equal(text_at(described, "kpi"), "calls");
	assert_float_equal(real_at(described, "decisions_made"), 2, 0);
	assert_float_equal(real_at(first, "per_second"), 100, 0);
	assert_true(json_is_null(json_object_get(first, "abort_rate")));
	assert_string_equal(text_at(second, "lent_cpus"), "3");
	assert_float_equal(real_at(second, "at_ms"), 1000, 0);
	assert_float_equal(real_at(second, "per_second"), 200, 0);
	assert_float_equal(real_at(second, "hit_rate"), 0.25, 0);
	json_decref(described);
	history_free(&history);
}

static void only_the_latest_decisions_are_kept(void **state)
{
	struct history history = { 0 };
	json_t *described, *decision;
	char reason[32];
	size_t index;

	for (int number = 0; number < 1000; number++) {
		snprintf(reason, sizeof(reason), "%d", number);
		history_decide(&history, &(struct corelend_decision){ 0 }, reason);
	}
	described = history_to_json(&history, 0);
	json_array_foreach(json_object_get(described, "decisions"), index, decision) {
		snprintf(reason, sizeof(reason), "%zu", 1000 - HISTORY_DECISIONS + index);
		assert_string_equal(text_at(decision, "reason"), reason);
	}
	assert_int_equal(index, HISTORY_DECISIONS);
	json_decref(described);
	history_free(&history);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(readings_span_any_life_and_lose_no_work),
		cmocka_unit_test(each_decision_has_the_rates_that_followed_it),
		cmocka_unit_test(only_the_latest_decisions_are_kept),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
