// SPDX-License-Identifier: MIT
/* The tuner against scripted programs, in simulated time. */
#include "common/learn/recommend/tuner.h"

#include <string.h>

#include "common/knobs.h"
#include "common/units.h"
#include "tests/unit/unit.h"

#define TICK (5 * MILLISECOND)
#define THREADS 8
#define SAMPLING_GAP 128

/* Fills in what a program does in one tick under @knobs. It starts as 1000 updates by everyone. */
typedef void program(const struct corelend_knobs *knobs, struct interval *interval);

static struct tuner tuner;
static struct search_bounds bounds;
static struct seed seed;

static struct rows learnt;

static void copy_row(struct rows *rows, size_t place, const struct row *row)
{
	rows->rows = reallocarray(rows->rows, rows->count + 1, sizeof(*row));
	memmove(rows->rows + place + 1, rows->rows + place, (rows->count++ - place) * sizeof(*row));
	rows->rows[place] = *row;
	rows->rows[place].own = true;
	rows->rows[place].cells = memcpy(calloc(row->count + 1, sizeof(*row->cells)), row->cells,
					 row->count * sizeof(*row->cells));
}

static struct rows recall(void *context, const struct search_bounds *wanted)
{
	struct rows rows = { 0 };

	while (rows.count < learnt.count && rows.count < 8)
		copy_row(&rows, rows.count, &learnt.rows[rows.count]);
	return rows;
}

static void remember(void *context, const struct row *row)
{
	copy_row(&learnt, 0, row);
}

/* Another run of the same program. */
static void start_with(struct corelend_settings settings)
{
	static const struct tuner_store memory = { recall, remember };

	tuner_conclude(&tuner);
	tuner_destroy(&tuner);
	tuner_init(&tuner, &settings, &bounds, &memory, NULL);
	bounds = (struct search_bounds){ THREADS, 2,
					 1 << CORELEND_BACKEND_LOCK | 1 << CORELEND_BACKEND_NOREC |
						 1 << CORELEND_BACKEND_TINYSTM };
	seed = seeded(4);
}

static int start(void **state)
{
	tuner_interrupt(&tuner);
	rows_free(&learnt);
	start_with((struct corelend_settings){ 0 });
	return 0;
}

static void run(program *behave, unsigned int milliseconds)
{
	for (int64_t left = milliseconds * MILLISECOND; left > 0; left -= TICK) {
		struct interval interval = { .duration_ns = TICK, .counts.updates = 1000 };
		struct corelend_counts *counts = &interval.counts;

		interval.alive.words[0] = interval.active.words[0] = (1 << bounds.threads) - 1;
		behave(&tuner.knobs, &interval);
		counts->updates *= exp(0.08 * normal(&seed));
		counts->site_commits[0] += counts->updates;
		counts->commits += counts->site_commits[0] + counts->site_commits[1];
		counts->samples = counts->commits / SAMPLING_GAP;
		tuner_step(&tuner, &bounds, &interval);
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

/* Some threads hand work to each other at the second site, while others transact without pause. */
static void hands_off(const struct corelend_knobs *knobs, struct interval *interval, int hops)
{
	interval->counts.site_commits[1] = knobs->threads == 1 ? hops : 100;
	interval->counts.updates *= knobs->threads == 1 ? 31 : 1;
	/* They write too, and run() will put every update down to the first site. */
	interval->counts.site_commits[0] -= interval->counts.site_commits[1];
}

static void slows_hand_offs(const struct corelend_knobs *knobs, struct interval *interval)
{
	hands_off(knobs, interval, 20);
}

static void speeds_hand_offs_a_little(const struct corelend_knobs *knobs, struct interval *interval)
{
	hands_off(knobs, interval, 150);
}

/* The lock speeds up only the threads that never pause, and one thread at a time the hand-offs. */
static void has_roles(const struct corelend_knobs *knobs, struct interval *interval)
{
	bool lock = knobs->backend == CORELEND_BACKEND_LOCK;

	interval->flags = CORELEND_PERIOD_ROLES;
	interval->counts.updates *= knobs->threads == 1 ? 3 : lock ? 10 : 1;
	interval->counts.site_commits[1] = knobs->threads == 1 ? 150 : 50;
	interval->counts.site_commits[0] -= interval->counts.site_commits[1];
}

static void has_a_paced_role(const struct corelend_knobs *knobs, struct interval *interval)
{
	interval->flags = CORELEND_PERIOD_ROLES;
	hands_off(knobs, interval, 100);
}

static void reports_progress(const struct corelend_knobs *knobs, struct interval *interval)
{
	likes_norec(knobs, interval);
	interval->counts.progress = interval->counts.updates;
	likes_turns(knobs, interval);
}

static void far_faster(const struct corelend_knobs *knobs, struct interval *interval)
{
	likes_untuned(knobs, interval);
	interval->counts.updates *= 30;
}

static void slowed_by_the_host(const struct corelend_knobs *knobs, struct interval *interval)
{
	likes_turns(knobs, interval);
	interval->counts.updates /= 2;
}

static void nearly_stalls(const struct corelend_knobs *knobs, struct interval *interval)
{
	interval->counts.updates /= 10;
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
	assert_non_null(strstr(tuner.reason, "backend=lock threads=1 gave"));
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

static void only_a_lasting_change_of_threads_starts_a_new_search(void **state)
{
	run(likes_turns, 1000);
	bounds.threads = 2;
	run(likes_turns, 80);
	bounds.threads = THREADS;
	run(likes_turns, 1000);
	assert_int_equal(tuner.searches, 1);
	bounds.threads = 3 * THREADS;
	run(likes_turns, 200);
	assert_int_equal(tuner.searches, 2);
}

static void a_host_that_keeps_changing_speed_costs_one_search(void **state)
{
	for (int round = 0; round < 10; round++) {
		run(likes_turns, 3000);
		run(slowed_by_the_host, 3000);
	}
	assert_int_equal(tuner.searches, 2);
	run(likes_norec, 1500);
	assert_settled_on("backend=norec threads=2");
}

static void a_change_during_the_search_is_not_taken_for_a_gain(void **state)
{
	while (tuner.stage != TUNER_SEARCHING)
		run(likes_untuned, 1);
	run(far_faster, 1500);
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

static void a_winner_may_not_slow_a_site_to_speed_up_another(void **state)
{
	run(slows_hand_offs, 2000);
	assert_int_equal(tuner.stage, TUNER_SETTLED);
	assert_int_not_equal(tuner.knobs.threads, 1);
	assert_true(tuner.gain < 1.5);
}

static void among_roles_the_rarest_site_counts_most(void **state)
{
	run(has_roles, 1000);
	assert_settled_on("backend=lock threads=1");
	assert_non_null(strstr(tuner.reason, "with the rarest transaction counting most"));
}

static void a_role_with_a_pace_of_its_own_leaves_the_choice_to_the_total(void **state)
{
	run(has_a_paced_role, 1000);
	assert_settled_on("backend=lock threads=1");
}

static void the_gain_is_that_of_the_site_that_gained_least(void **state)
{
	run(speeds_hand_offs_a_little, 500);
	assert_settled_on("backend=lock threads=1");
	assert_true(tuner.uneven);
	assert_float_equal(tuner.gain, 1.5, 0.25);
	assert_non_null(strstr(tuner.reason, "in the transaction that gained least"));
}

static void has_a_late_thread(const struct corelend_knobs *knobs, struct interval *interval)
{
	likes_turns(knobs, interval);
	interval->counts.site_commits[1] = 100;
}

static void a_site_of_another_phase_in_one_untuned_trial_costs_no_gain(void **state)
{
	while (tuner.stage != TUNER_SETTLED)
		run(tuner.stage == TUNER_RECHECKING ? has_a_late_thread : likes_turns, 1);
	assert_settled_on("backend=lock threads=1");
	assert_false(tuner.uneven);
	assert_float_equal(tuner.gain, 6, 1);
}

static void an_unlucky_recheck_does_not_inflate_the_gain(void **state)
{
	while (tuner.stage != TUNER_SETTLED)
		run(tuner.stage == TUNER_RECHECKING ? nearly_stalls : likes_turns, 1);
	assert_settled_on("backend=lock threads=1");
	assert_true(tuner.gain < 2 * 6);
}

/* A row has no counts by site, so this one is what a tuner that overlooked the hand-offs kept. */
static void a_stored_choice_that_slows_a_site_is_replaced(void **state)
{
	run(speeds_hand_offs_a_little, 500);
	start_with((struct corelend_settings){ 0 });
	assert_int_equal(tuner.knobs.threads, 1);
	run(slows_hand_offs, 2000);
	assert_int_equal(tuner.stage, TUNER_SETTLED);
	assert_int_not_equal(tuner.knobs.threads, 1);
	start_with((struct corelend_settings){ 0 });
	assert_int_not_equal(tuner.knobs.threads, 1);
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
	bounds.threads = 1;
	run(likes_turns, 500);
	assert_int_equal(tuner.trial_count, 0);
	bounds.threads = THREADS;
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

static void a_phase_that_returns_is_recognised_without_a_search(void **state)
{
	size_t trials;

	run(likes_turns, 1000);
	run(far_faster, 1000);
	assert_settled_on("backend=tinystm threads=all");
	trials = tuner.trial_count;
	run(likes_turns, 500);
	assert_settled_on("backend=lock threads=1");
	assert_int_equal(tuner.trial_count - trials, 2);
	assert_non_null(strstr(tuner.reason, "as in an earlier run"));
}

static void a_known_program_starts_at_its_best_and_is_audited_once(void **state)
{
	run(likes_turns, 500);
	start_with((struct corelend_settings){ 0 });
	for (int tick = 0; tick < 20; tick++, run(likes_turns, 1))
		assert_int_equal(tuner.knobs.threads, 1);
	run(likes_turns, 500);
	assert_settled_on("backend=lock threads=1");
	assert_int_equal(tuner.trial_count, 3);
	assert_int_equal(learnt.rows[0].origin, ORIGIN_RECOGNISED);
	run(likes_turns, 60000);
	assert_settled_on("backend=lock threads=1");
	assert_int_equal(tuner.searches, 2);
	assert_int_equal(learnt.rows[0].origin, ORIGIN_SEARCH);
}

static void what_is_remembered_yields_to_settings_and_to_measurements(void **state)
{
	run(likes_turns, 500);
	start_with((struct corelend_settings){ .fixed = 1 << CORELEND_KNOB_THREADS,
					       .knobs.threads = 4 });
	assert_int_equal(tuner.knobs.threads, 4);
	/* The same untuned rate, so that the workload is taken for the old one. */
	start_with((struct corelend_settings){ 0 });
	run(likes_norec, 1000);
	assert_settled_on("backend=norec threads=2");
}

static void an_unfinished_search_is_kept_but_not_trusted(void **state)
{
	while (tuner.trial_count < 2)
		run(likes_turns, 1);
	start_with((struct corelend_settings){ 0 });
	assert_int_equal(learnt.count, 1);
	assert_int_equal(learnt.rows[0].origin, ORIGIN_PARTIAL);
	assert_int_equal(learnt.rows[0].count, 2);
	assert_int_equal(tuner.knobs.backend | tuner.knobs.threads, 0);
}

/* Slow transactions, run in turns, of which none happened to be sampled. */
static void commits_stand_in_for_updates_until_samples_say_otherwise(void **state)
{
	struct trial trial = { .metric = { KPI_UPDATES, 0.5 } };

	trial_add(&trial, &(struct interval){ .duration_ns = SECOND, .counts.commits = 100 });
	assert_float_equal(trial_rate(&trial), 50, 1e-3);
	trial_add(&trial, &(struct interval){
				  .duration_ns = SECOND,
				  .counts = { .commits = 12800, .updates = 128, .samples = 100 } });
	assert_float_equal(trial_rate(&trial), 64, 1e-3);
}

/* The runtime does not flag a thread that polls many places in turn. */
static void rare_updates_are_a_sign_of_polling(void **state)
{
	struct trial trial = { .metric = { KPI_UPDATES, 1e-4, .brief = true, .lenient = true } };

	for (int period = 0; period < 8; period++)
		trial_add(&trial,
			  &(struct interval){ CORELEND_PERIOD_NS, .counts.commits = 10000 });
	/* A program that only seldom writes is not kept waiting for those writes. */
	assert_true(trial_finished(&trial, 0));
	trial_add(&trial, &(struct interval){
				  SECOND, .counts = { .commits = 128000000, .samples = 1000000 } });
	assert_true(trial_work(&trial) == 0);
}

static void scribbled_counters_do_no_harm(void **state)
{
	for (int tick = 0; tick < 20000; tick++) {
		struct interval interval;

		for (size_t byte = 0; byte < sizeof(interval); byte++)
			((uint8_t *)&interval)[byte] = below(&seed, 8) ? 0 : below(&seed, 256);
		interval.duration_ns = below(&seed, 3) * TICK;
		if (!below(&seed, 100))
			bounds.threads = below(&seed, 1 << below(&seed, 11));
		tuner_step(&tuner, &bounds, &interval);
		assert_true(tuner.knobs.backend < CORELEND_BACKEND_COUNT);
		assert_true(isfinite(tuner.gain));
	}
	assert_true(tuner.trial_count > 100);
}

/*
 * Gets CPU time by its threads' number, among neighbours that come and go, and makes the most of
 * it.
 */
static void scales_in_a_crowd(const struct corelend_knobs *knobs, struct interval *interval)
{
	double cores = (knobs->threads == 1 ? 0.5 : 1.2) * (1 + uniform(&seed) * 0.6);

	interval->cpu_ns = cores * TICK;
	interval->counts.updates *= cores;
}

/* Its threads mostly wait for something else, so that fewer of them do less. */
static void sleeps(const struct corelend_knobs *knobs, struct interval *interval)
{
	double threads = space_admitted(&bounds, knobs);

	interval->cpu_ns = 0.05 * threads * TICK;
	interval->counts.updates *= threads;
}

static void bind_to(unsigned int share, double assured)
{
	bounds.cpus = share ?: 2;
	tuner_set_cpu_share(&tuner, &(struct cpu_share){ share, assured }, bounds.cpus);
}

static void a_program_keeps_to_its_share_until_that_is_lifted(void **state)
{
	bounds.backends = 0;
	bind_to(1, 0.5);
	tuner.held = true;
	run(scales_in_a_crowd, 100);
	assert_true(tuner.wants_turn && !tuner.searches && tuner.knobs.threads == 1);
	tuner.held = false;
	run(scales_in_a_crowd, 20000);
	assert_settled_on("backend=tinystm threads=1");
	assert_int_equal(tuner.searches, 1);
	bind_to(0, 0);
	run(scales_in_a_crowd, 1000);
	assert_int_equal(tuner.stage, TUNER_SETTLED);
	assert_int_not_equal(tuner.knobs.threads, 1);
}

static void a_share_does_not_cripple_a_program_whose_threads_sleep(void **state)
{
	bounds.backends = 0;
	bind_to(1, 1);
	run(sleeps, 1000);
	assert_settled_on("backend=tinystm threads=all");
}

static void a_choice_that_fits_a_smaller_share_stays(void **state)
{
	run(likes_turns, 1000);
	bind_to(1, 1);
	run(likes_turns, 1000);
	bind_to(0, 0);
	run(likes_turns, 1000);
	assert_settled_on("backend=lock threads=1");
	assert_int_equal(tuner.searches, 1);
}

static void a_change_is_remembered_until_its_turn(void **state)
{
	run(likes_turns, 1000);
	tuner.held = true;
	run(far_faster, 1000);
	assert_true(tuner.wants_turn && tuner.searches == 1);
	tuner.held = false;
	run(far_faster, 1000);
	assert_settled_on("backend=tinystm threads=all");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(it_finds_the_best_and_stays_there, start),
		cmocka_unit_test_setup(the_untuned_program_wins_when_nothing_beats_it, start),
		cmocka_unit_test_setup(a_change_of_workload_starts_a_new_search, start),
		cmocka_unit_test_setup(only_a_lasting_change_of_threads_starts_a_new_search, start),
		cmocka_unit_test_setup(a_host_that_keeps_changing_speed_costs_one_search, start),
		cmocka_unit_test_setup(a_change_during_the_search_is_not_taken_for_a_gain, start),
		cmocka_unit_test_setup(polling_is_not_taken_for_work, start),
		cmocka_unit_test_setup(reported_progress_outranks_commits, start),
		cmocka_unit_test_setup(a_winner_may_starve_no_site_and_no_thread, start),
		cmocka_unit_test_setup(a_winner_may_not_slow_a_site_to_speed_up_another, start),
		cmocka_unit_test_setup(among_roles_the_rarest_site_counts_most, start),
		cmocka_unit_test_setup(a_role_with_a_pace_of_its_own_leaves_the_choice_to_the_total,
				       start),
		cmocka_unit_test_setup(the_gain_is_that_of_the_site_that_gained_least, start),
		cmocka_unit_test_setup(a_site_of_another_phase_in_one_untuned_trial_costs_no_gain,
				       start),
		cmocka_unit_test_setup(an_unlucky_recheck_does_not_inflate_the_gain, start),
		cmocka_unit_test_setup(a_stored_choice_that_slows_a_site_is_replaced, start),
		cmocka_unit_test_setup(a_fixed_knob_is_never_varied, start),
		cmocka_unit_test_setup(one_thread_and_a_dry_run_get_no_trials, start),
		cmocka_unit_test_setup(an_interrupted_search_starts_over, start),
		cmocka_unit_test_setup(a_phase_that_returns_is_recognised_without_a_search, start),
		cmocka_unit_test_setup(a_known_program_starts_at_its_best_and_is_audited_once,
				       start),
		cmocka_unit_test_setup(what_is_remembered_yields_to_settings_and_to_measurements,
				       start),
		cmocka_unit_test_setup(an_unfinished_search_is_kept_but_not_trusted, start),
		cmocka_unit_test_setup(commits_stand_in_for_updates_until_samples_say_otherwise,
				       start),
		cmocka_unit_test(rare_updates_are_a_sign_of_polling),
		cmocka_unit_test_setup(scribbled_counters_do_no_harm, start),
		cmocka_unit_test_setup(a_program_keeps_to_its_share_until_that_is_lifted, start),
		cmocka_unit_test_setup(a_share_does_not_cripple_a_program_whose_threads_sleep,
				       start),
		cmocka_unit_test_setup(a_choice_that_fits_a_smaller_share_stays, start),
		cmocka_unit_test_setup(a_change_is_remembered_until_its_turn, start),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
