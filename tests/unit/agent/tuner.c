// SPDX-License-Identifier: MIT
/* The tuner against scripted programs, in simulated time. */
#include "agent/recommend/tuner.h"

#include <string.h>

#include "agent/knobs.h"
#include "agent/units.h"
#include "tests/unit/unit.h"

#define TICK (5 * MILLISECOND)
#define THREADS 8

/* Fills in what a program does in one tick under @knobs. It starts as 1000 updates by everyone. */
typedef void program(const struct corelend_knobs *knobs, struct interval *interval);

static struct tuner tuner;
static struct shape shape;
static struct seed seed;

static void start_with(struct corelend_settings settings)
{
	tuner_destroy(&tuner);
	tuner_init(&tuner, &settings);
	shape = (struct shape){ THREADS, 2,
				1 << CORELEND_BACKEND_LOCK | 1 << CORELEND_BACKEND_NOREC |
					1 << CORELEND_BACKEND_TINYSTM };
	seed = seeded(4);
}

static int start(void **state)
{
	start_with((struct corelend_settings){ 0 });
	return 0;
}

static void run(program *behave, unsigned int milliseconds)
{
	for (int64_t left = milliseconds * MILLISECOND; left > 0; left -= TICK) {
		struct interval interval = { .duration_ns = TICK, .counts.updates = 1000 };
		struct corelend_counts *counts = &interval.counts;

		interval.alive.words[0] = interval.active.words[0] = (1 << shape.threads) - 1;
		behave(&tuner.knobs, &interval);
		counts->updates *= exp(0.08 * normal(&seed));
		counts->site_commits[0] += counts->updates;
		counts->commits += counts->site_commits[0] + counts->site_commits[1];
		tuner_step(&tuner, &shape, &interval);
	}
}

static void assert_settled_on(const char *expected)
{
	char text[KNOBS_TEXT_SIZE];

	assert_int_equal(tuner.stage, TUNER_SETTLED);
	assert_string_equal(knobs_format(&tuner.knobs, text), expected);
}

static void likes_turns(const struct corelend_knobs *knobs, struct interval *interval)
{
	interval->counts.updates *= knobs->threads == 1 ? 6 : knobs->threads == 2 ? 2 : 1;
}

static void likes_norec(const struct corelend_knobs *knobs, struct interval *interval)
{
	interval->counts.updates *= (knobs->backend == CORELEND_BACKEND_NOREC ? 1.5 : 1) *
				    (knobs->backend == CORELEND_BACKEND_LOCK ? 0.5 : 1) *
				    (knobs->threads == 2 ? 1.4 : 1);
}

static void likes_untuned(const struct corelend_knobs *knobs, struct interval *interval)
{
	interval->counts.updates *= knobs->backend || knobs->threads ? 0.7 : 1;
}

static void polls(const struct corelend_knobs *knobs, struct interval *interval)
{
	likes_untuned(knobs, interval);
	interval->counts.commits = knobs->threads == 1 ? 100000 : 1000;
}

static void starves_a_site(const struct corelend_knobs *knobs, struct interval *interval)
{
	likes_turns(knobs, interval);
	interval->counts.site_commits[1] = knobs->threads == 1 ? 0 : 2;
}

static void starves_a_thread(const struct corelend_knobs *knobs, struct interval *interval)
{
	likes_turns(knobs, interval);
	interval->active.words[0] &= knobs->threads == 1 ? ~4ULL : ~0ULL;
}

static void reports_progress(const struct corelend_knobs *knobs, struct interval *interval)
{
	likes_norec(knobs, interval);
	interval->counts.progress = interval->counts.updates;
	likes_turns(knobs, interval);
}

static void ten_times_faster(const struct corelend_knobs *knobs, struct interval *interval)
{
	likes_untuned(knobs, interval);
	interval->counts.updates *= 10;
}

static void pauses(const struct corelend_knobs *knobs, struct interval *interval)
{
	*interval = (struct interval){ .duration_ns = TICK };
}

static void it_finds_the_best_and_stays_there(void **state)
{
	run(likes_turns, 300);
	assert_settled_on("backend=lock threads=1");
	assert_float_equal(tuner.gain, 6, 1);
	assert_non_null(strstr(tuner.reason, "backend=lock threads=1 made"));
	run(likes_turns, 120000);
	run(pauses, 20000);
	run(likes_turns, 1000);
	assert_int_equal(tuner.searches, 1);
}

static void the_untuned_program_wins_when_nothing_beats_it(void **state)
{
	run(likes_untuned, 500);
	assert_settled_on("backend=tinystm threads=all");
	assert_int_equal(tuner.knobs.backend, CORELEND_BACKEND_UNTUNED);
}

static void a_change_of_workload_starts_a_new_search(void **state)
{
	run(likes_turns, 1000);
	run(likes_norec, 700);
	assert_settled_on("backend=norec threads=2");
	assert_int_equal(tuner.searches, 2);
}

static void a_change_during_the_search_is_not_taken_for_a_gain(void **state)
{
	while (tuner.stage != TUNER_SEARCHING)
		run(likes_untuned, 1);
	run(ten_times_faster, 1500);
	assert_settled_on("backend=tinystm threads=all");
}

static void polling_is_not_taken_for_work(void **state)
{
	run(polls, 500);
	assert_settled_on("backend=tinystm threads=all");
}

static void reported_progress_outranks_commits(void **state)
{
	run(reports_progress, 500);
	assert_settled_on("backend=norec threads=2");
}

static void a_winner_may_starve_no_site_and_no_thread(void **state)
{
	program *const programs[] = { starves_a_site, starves_a_thread };

	for (size_t index = 0; index < ARRAY_SIZE(programs); index++) {
		start(state);
		run(programs[index], 1500);
		assert_int_equal(tuner.stage, TUNER_SETTLED);
		assert_int_equal(tuner.knobs.threads, 2);
	}
}

static void a_fixed_knob_is_never_varied(void **state)
{
	start_with((struct corelend_settings){ .fixed = 1 << CORELEND_KNOB_THREADS,
					       .knobs.threads = 4 });
	for (int tick = 0; tick < 100; tick++) {
		run(likes_norec, 1);
		assert_int_equal(tuner.knobs.threads, 4);
	}
	assert_settled_on("backend=norec threads=4");
}

static void one_thread_and_a_dry_run_get_no_trials(void **state)
{
	shape.threads = 1;
	run(likes_turns, 500);
	assert_int_equal(tuner.trial_count, 0);
	shape.threads = THREADS;
	run(likes_turns, 500);
	assert_settled_on("backend=lock threads=1");

	start_with((struct corelend_settings){ .flags = CORELEND_RUN_DRY });
	run(likes_turns, 500);
	assert_int_equal(tuner.trial_count, 0);
	assert_non_null(strstr(tuner.reason, "would search"));
}

static void an_interrupted_search_starts_over(void **state)
{
	while (tuner.stage != TUNER_SEARCHING)
		run(likes_turns, 1);
	tuner_interrupt(&tuner);
	assert_int_equal(tuner.knobs.backend | tuner.knobs.threads, 0);
	run(likes_turns, 300);
	tuner_interrupt(&tuner);
	assert_settled_on("backend=lock threads=1");
	assert_int_equal(tuner.searches, 2);
}

static void scribbled_counters_do_no_harm(void **state)
{
	for (int tick = 0; tick < 20000; tick++) {
		struct interval interval;

		for (size_t byte = 0; byte < sizeof(interval); byte++)
			((uint8_t *)&interval)[byte] = below(&seed, 8) ? 0 : below(&seed, 256);
		interval.duration_ns = below(&seed, 3) * TICK;
		shape.threads = below(&seed, 50) ? THREADS : below(&seed, CORELEND_SLOTS);
		tuner_step(&tuner, &shape, &interval);
		assert_true(tuner.knobs.backend < CORELEND_BACKEND_COUNT);
		assert_true(isfinite(tuner.gain));
	}
	assert_true(tuner.trial_count > 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(it_finds_the_best_and_stays_there, start),
		cmocka_unit_test_setup(the_untuned_program_wins_when_nothing_beats_it, start),
		cmocka_unit_test_setup(a_change_of_workload_starts_a_new_search, start),
		cmocka_unit_test_setup(a_change_during_the_search_is_not_taken_for_a_gain, start),
		cmocka_unit_test_setup(polling_is_not_taken_for_work, start),
		cmocka_unit_test_setup(reported_progress_outranks_commits, start),
		cmocka_unit_test_setup(a_winner_may_starve_no_site_and_no_thread, start),
		cmocka_unit_test_setup(a_fixed_knob_is_never_varied, start),
		cmocka_unit_test_setup(one_thread_and_a_dry_run_get_no_trials, start),
		cmocka_unit_test_setup(an_interrupted_search_starts_over, start),
		cmocka_unit_test_setup(scribbled_counters_do_no_harm, start),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
