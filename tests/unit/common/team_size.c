// SPDX-License-Identifier: MIT
/* The team size learner, against modelled programs that follow its plan as the runtime does. */
#include "common/learn/openmp/team_size.h"

#include <string.h>
#include <sys/param.h>

#include "common/store/store.h"
#include "common/units.h"
#include "tests/unit/unit.h"

#define ROUND (20 * MILLISECOND)
#define MOST_SITES 2
#define SEEDS 10

/* Once in @rare regions the work is @rare_us. A team pays @thread_us for each further thread. */
struct model {
	double work_us, thread_us, rare_us;
	unsigned int rare;
};

static struct program {
	struct corelend_team_site sites[MOST_SITES];
	struct corelend_team_plan plan;
	struct model models[MOST_SITES];
	size_t count;
	unsigned int cpus;
	struct team_size team_size;
	struct seed seed;
	uint64_t now_ns, passes;
} program;

static void start(unsigned int seed, unsigned int cpus, const struct model *models, size_t count,
		  const struct team_model *remembered)
{
	static const struct team_model none;

	program = (struct program){ .count = count, .cpus = cpus, .seed = seeded(seed) };
	memcpy(program.models, models, count * sizeof(*models));
	/* Keys that collide in the plan's table. */
	for (size_t index = 0; index < count; index++)
		program.sites[index] = (struct corelend_team_site){
			.key = (index + 2) * CORELEND_TEAM_RULES - 1,
			.most = cpus,
		};
	team_size_init(&program.team_size, remembered ?: &none, 0, 999);
	team_size_plan(&program.team_size, &program.plan);
}

static uint32_t rule_of(uint32_t key)
{
	for (uint32_t index = key;; index++) {
		uint64_t rule = program.plan.rules[index % CORELEND_TEAM_RULES];

		if (!rule || rule >> 32 == key)
			return rule;
	}
}

static void run_region(struct corelend_team_site *site, const struct model *model)
{
	unsigned int threads = program.team_size.model.width ?: program.cpus;
	uint32_t rule = rule_of(site->key);
	bool serial = rule & CORELEND_RULE_SERIAL;
	enum corelend_team_arm arm = CORELEND_ARM_STEADY;
	double us = model->rare && !(program.passes % model->rare) ? model->rare_us :
								     model->work_us;

	if (program.now_ns < program.plan.trial_end_ns)
		arm = CORELEND_ARM_INCUMBENT + program.now_ns / program.plan.slice_ns % 2;
	if (arm == CORELEND_ARM_CHALLENGER) {
		threads = program.plan.trial_threads ?: threads;
		serial ^= !!(rule & CORELEND_RULE_ON_TRIAL);
	}
	threads = serial ? 1 : threads;
	us = (us / threads + model->thread_us * (threads - 1)) * (0.5 + uniform(&program.seed));
	site->regions++;
	site->tallies[arm].regions++;
	site->tallies[arm].ns += us * MICROSECOND;
	if (arm != CORELEND_ARM_STEADY && us * MICROSECOND > program.plan.slice_ns)
		site->tallies[arm].long_ns += us * MICROSECOND;
	program.now_ns += us * MICROSECOND;
}

static void run_for(uint64_t duration_ns)
{
	for (uint64_t end_ns = program.now_ns + duration_ns; program.now_ns < end_ns;) {
		for (uint64_t due_ns = program.now_ns + ROUND; program.now_ns < due_ns;
		     program.passes++)
			for (size_t index = 0; index < program.count; index++)
				run_region(&program.sites[index], &program.models[index]);
		team_size_step(&program.team_size, program.sites, program.count, program.cpus,
			       program.now_ns);
		team_size_plan(&program.team_size, &program.plan);
	}
}

static bool is_serial(size_t index)
{
	return rule_of(program.sites[index].key) & CORELEND_RULE_SERIAL;
}

static const struct model mixed[] = { { .work_us = 2, .thread_us = 10 },
				      { .work_us = 200, .thread_us = 10 } };

static void each_site_gets_its_own_size(void **state)
{
	for (unsigned int seed = 0; seed < SEEDS; seed++) {
		start(seed, 2, mixed, 2, NULL);
		run_for(100 * MILLISECOND);
		assert_true(is_serial(0));
		assert_false(is_serial(1));
	}
}

static void many_small_regions_do_not_outvote_a_few_large_ones(void **state)
{
	static const struct model uneven = { 2, 5, 200000, 4000 };

	for (unsigned int seed = 0; seed < SEEDS; seed++) {
		start(seed, 2, &uneven, 1, NULL);
		while (program.now_ns < 3 * SECOND) {
			run_for(ROUND);
			assert_false(is_serial(0));
		}
	}
}

static void a_serial_site_gets_its_team_back_when_its_regions_grow(void **state)
{
	start(0, 2, mixed, 1, NULL);
	run_for(200 * MILLISECOND);
	assert_true(is_serial(0));
	program.models[0].work_us = 5000;
	run_for(2 * ROUND);
	assert_false(is_serial(0));
}

static void the_width_follows_the_program_both_ways(void **state)
{
	static const struct model contended = { .work_us = 128, .thread_us = 2 };

	for (unsigned int seed = 0; seed < SEEDS; seed++) {
		start(seed, 64, &contended, 1, NULL);
		run_for(400 * MILLISECOND);
		/* The best is 8, and these are within 15% of it. */
		assert_in_range(program.team_size.model.width, 5, 13);
		program.models[0].thread_us = 0.01;
		program.models[0].work_us = 1000;
		run_for(2 * SECOND);
		assert_int_equal(program.team_size.model.width, 0);
	}
}

static void trials_cost_little_where_nothing_is_gained(void **state)
{
	static const struct model perfect = { .work_us = 200 };

	start(0, 2, &perfect, 1, NULL);
	run_for(5 * SECOND);
	assert_true(program.team_size.trials > 0);
	assert_true(program.passes * 100.0 * MICROSECOND > 0.985 * program.now_ns);
}

static void long_regions_and_a_lone_cpu_get_no_trials(void **state)
{
	start(0, 2, &(struct model){ .work_us = 50000 }, 1, NULL);
	run_for(2 * SECOND);
	assert_int_equal(program.team_size.trials, 0);
	start(0, 1, mixed, 2, NULL);
	run_for(SECOND);
	assert_int_equal(program.team_size.trials, 0);
}

static void a_short_run_teaches_the_next_through_the_store(void **state)
{
	const struct workload_key key = { 1000, "1x2x2", "abcd", "mixed", 1 };
	struct team_model model;
	struct store store;
	int64_t forgotten;

	start(0, 2, mixed, 2, NULL);
	run_for(ROUND);
	assert_false(is_serial(0));
	for (size_t pass = 0; pass < 2; pass++)
		for (uint64_t due_ns = program.now_ns + 6 * MILLISECOND; program.now_ns < due_ns;)
			run_region(&program.sites[0], &mixed[0]);
	team_size_step(&program.team_size, program.sites, 2, 2, program.now_ns);
	team_size_conclude(&program.team_size);
	assert_true(program.team_size.changed);

	assert_true(store_open(&store, NULL, true, 0));
	assert_true(store_get_teams(&store, &key, 2, &model) && !model.count);
	for (size_t pass = 0; pass < 2; pass++)
		assert_true(store_put_teams(&store, &key, 2, &program.team_size.model));
	assert_true(store_get_teams(&store, &key, 4, &model) && !model.count);
	assert_true(store_get_teams(&store, &(struct workload_key){ 1001, "1x2x2", "abcd", "", 1 },
				    2, &model) &&
		    !model.count);
	assert_true(store_get_teams(&store, &key, 2, &model));
	assert_int_equal(model.count, program.team_size.model.count);

	start(1, 2, mixed, 1, &model);
	assert_true(is_serial(0));
	run_for(500 * MILLISECOND);
	assert_int_equal(program.team_size.trials, 0);
	assert_true(store_forget(&store, key.uid, "mixed", &forgotten) && forgotten);
	assert_true(store_get_teams(&store, &key, 2, &model) && !model.count);
	store_close(&store);
}

static void a_wrong_memory_is_mended(void **state)
{
	const struct team_model wrong = { 0, 1, { { 2 * CORELEND_TEAM_RULES - 1, true, 2e5 } } };

	start(0, 2, &mixed[1], 1, &wrong);
	assert_true(is_serial(0));
	run_for(1200 * MILLISECOND);
	assert_false(is_serial(0));
}

static double gain_at(unsigned int cores)
{
	return gain_of_next(&program.team_size.gain, cores);
}

static void the_trials_say_what_a_core_is_worth(void **state)
{
	static const struct model perfect = { .work_us = 1000 },
				  contended = { .work_us = 128, .thread_us = 2 };
	/* On 8 CPUs half of the time is spent at a site that is better off serial. */
	static const struct model half_serial[] = { { .work_us = 50, .thread_us = 100 },
						    { .work_us = 400 } };

	for (unsigned int seed = 0; seed < SEEDS; seed++) {
		start(seed, 8, &perfect, 1, NULL);
		run_for(2 * SECOND);
		assert_true(program.team_size.gain.count);
		assert_float_equal(gain_at(1), 1, 0.3);
		assert_float_equal(gain_at(8), 0.125, 0.06);
		start(seed, 64, &contended, 1, NULL);
		run_for(2 * SECOND);
		assert_true(gain_at(2) > 0.1 && gain_at(16) == 0);
		start(seed, 8, half_serial, 2, NULL);
		run_for(4 * SECOND);
		assert_float_equal(gain_at(4), 0.15, 0.06);
		start(seed, 2, mixed, 1, NULL);
		run_for(SECOND);
		assert_true(gain_at(1) == 0);
	}
}

static void a_gain_is_not_guessed_nor_kept_for_ever(void **state)
{
	start(0, 2, mixed, 1, NULL);
	run_for(SECOND);
	assert_true(program.team_size.gain.count);
	program.cpus = 1;
	run_for(3 * SECOND);
	assert_int_equal(program.team_size.gain.count, 0);

	start(0, 2, mixed, 1, NULL);
	run_for(5 * SECOND);
	program.cpus = 1;
	run_for(SECOND);
	assert_true(program.team_size.gain.count);
	program.models[0].work_us = 1000;
	run_for(SECOND);
	assert_int_equal(program.team_size.gain.count, 0);

	/* The time of a team that cannot be resized would pass for serial. */
	start(0, 2, mixed, 1, NULL);
	program.sites[1].requested = 2;
	program.count = 2;
	for (int round = 0; round < 50; round++) {
		run_for(ROUND);
		assert_int_equal(program.team_size.gain.count, 0);
	}
	assert_true(program.team_size.trials);
}

static void any_tallies_are_survived(void **state)
{
	static struct corelend_team_site sites[CORELEND_TEAM_SITES];

	start(0, 8, mixed, 0, NULL);
	for (uint64_t now_ns = 0; now_ns < 4 * SECOND; now_ns += ROUND) {
		for (size_t byte = 0; byte < sizeof(sites); byte++)
			((uint8_t *)sites)[byte] = below(&program.seed, 256) *
						   !below(&program.seed, 3);
		team_size_step(&program.team_size, sites, CORELEND_TEAM_SITES, 8, now_ns);
		team_size_plan(&program.team_size, &program.plan);
		assert_in_range(program.team_size.model.width, 0, 8);
		assert_in_range(program.plan.trial_threads, 0, 8);
		assert_true(gain_at(2) >= 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_site_gets_its_own_size),
		cmocka_unit_test(many_small_regions_do_not_outvote_a_few_large_ones),
		cmocka_unit_test(a_serial_site_gets_its_team_back_when_its_regions_grow),
		cmocka_unit_test(the_width_follows_the_program_both_ways),
		cmocka_unit_test(trials_cost_little_where_nothing_is_gained),
		cmocka_unit_test(long_regions_and_a_lone_cpu_get_no_trials),
		cmocka_unit_test(a_short_run_teaches_the_next_through_the_store),
		cmocka_unit_test(a_wrong_memory_is_mended),
		cmocka_unit_test(the_trials_say_what_a_core_is_worth),
		cmocka_unit_test(a_gain_is_not_guessed_nor_kept_for_ever),
		cmocka_unit_test(any_tallies_are_survived),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
