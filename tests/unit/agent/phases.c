// SPDX-License-Identifier: MIT
/* The search controller's phases, against a scripted runtime in simulated time. */
#include "agent/controllers/search/phases.h"

#include <math.h>
#include <sys/mman.h>

#include "agent/controllers/search/rows.h"
#include "common/knobs.h"
#include "tests/unit/unit.h"

#define ROUND (3 * MILLISECOND)
#define IDLE_ROUND (60 * MILLISECOND)

/* Commits in a period: untuned, with one thread at a time, under the lock, and on NOrec. */
struct work {
	unsigned int phase;
	double untuned, one_thread, lock, norec;
	/* With one thread at a time, it commits this many times as often and writes no more. */
	double polling;
};

static const struct work tiny = { 0, 1000, 20000, 3000, 1200, 1 };
static const struct work parallel = { 1, 400, 210, 200, 300, 1 };
static const struct work between = { 2, 300, 250, 480, 280, 1 };

static struct client_view client;
static struct search_state search;
static struct corelend_phases *shared;
static struct corelend_counts totals;
static struct seed seed;
static uint32_t flags;
static uint64_t now_ns, round_ns;
/* How long the work so far would have taken untuned, and in the best configuration of each. */
static double untuned_ns, best_ns;

static int start(void **state)
{
	int fd = memfd_create("phases", 0);

	assert_int_equal(ftruncate(fd, sizeof(*shared)), 0);
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	now_ns = round_ns = SECOND;
	client = (struct client_view){ .threads = 2, .cpu_limit = 2, .joined_ns = now_ns };
	memset(&search, 0, sizeof(search));
	search.client = &client;
	search.section = (struct section){ shared, fd, 0 };
	search.now_ns = now_ns;
	search.backends = 1 << CORELEND_BACKEND_LOCK | 1 << CORELEND_BACKEND_NOREC |
			  1 << CORELEND_BACKEND_TINYSTM;
	phases_start(&search);
	/* There is no store, and it has been waited for long enough. */
	search.rows = (struct store_entry){ .loading = true, .asked_ns = 1 };
	search.phases->tuner.store = &rows_none;
	totals = (struct corelend_counts){ 0 };
	untuned_ns = best_ns = 0;
	flags = 0;
	seed = seeded(20);
	return 0;
}

static int stop(void **state)
{
	phases_stop(&search);
	munmap(shared, sizeof(*shared));
	return close(search.section.fd);
}

static void pass_time(uint64_t duration_ns)
{
	now_ns += duration_ns;
	if (now_ns < round_ns)
		return;
	phases_observe(&search, &(struct interval){ 0 }, now_ns);
	phases_publish(&search);
	round_ns = now_ns + (phases_are_trying(&search) ? ROUND : IDLE_ROUND / 3);
}

static void run(const struct work *work, unsigned int milliseconds)
{
	for (uint64_t end = now_ns + milliseconds * MILLISECOND; now_ns < end;) {
		struct corelend_knobs knobs = { 0 };
		uint64_t done, commits;

		corelend_choice_unpack(shared->choices[work->phase], &knobs);
		done = exp(0.03 * normal(&seed)) *
		       (knobs.threads == 1			? work->one_thread :
			knobs.backend == CORELEND_BACKEND_LOCK	? work->lock :
			knobs.backend == CORELEND_BACKEND_NOREC ? work->norec :
								  work->untuned);
		commits = knobs.threads == 1 ? done * work->polling : done;
		totals.commits += commits;
		totals.site_commits[work->phase] += commits;
		totals.updates += done;
		totals.samples = totals.commits / 128;
		untuned_ns += done / work->untuned * CORELEND_PERIOD_NS;
		best_ns += done / fmax(fmax(work->untuned, work->one_thread), work->lock) *
			   CORELEND_PERIOD_NS;
		shared->periods[shared->logged++ % CORELEND_PERIODS] =
			(struct corelend_period){ now_ns + CORELEND_PERIOD_NS,
						  corelend_choice_pack(&knobs), work->phase, flags,
						  totals };
		pass_time(CORELEND_PERIOD_NS);
	}
}

static void run_serially(unsigned int milliseconds)
{
	for (unsigned int count = 0; count < milliseconds; count++)
		pass_time(MILLISECOND);
	untuned_ns += milliseconds * MILLISECOND;
}

static void assert_chosen(const struct work *work, const char *expected)
{
	char text[KNOBS_TEXT_SIZE];

	assert_int_equal(search.numbered[work->phase]->tuner.stage, TUNER_SETTLED);
	assert_string_equal(knobs_format(&search.numbered[work->phase]->tuner.knobs, text),
			    expected);
}

static void assert_gain_is_true(void)
{
	assert_float_equal(phases_gain(&search) * (now_ns - client.joined_ns) / untuned_ns, 1, 0.1);
}

static void short_phases_each_keep_a_choice_from_one_search(void **state)
{
	for (int round = 0; round < 20; round++) {
		run(&tiny, 20);
		run(&parallel, 30);
		run(&between, 15);
	}
	assert_chosen(&tiny, "backend=lock threads=1");
	assert_chosen(&parallel, "backend=tinystm threads=all");
	assert_chosen(&between, "backend=lock threads=all");
	for_each_phase(phase, &search)
		assert_int_equal(phase->tuner.searches, 1);
	assert_true(best_ns > 0.9 * (now_ns - client.joined_ns));
	assert_gain_is_true();
}

static void a_short_run_gains(void **state)
{
	run(&tiny, 200);
	assert_true(best_ns > 0.75 * 200 * MILLISECOND);
}

static void serial_parts_count_in_the_gain(void **state)
{
	run_serially(1500);
	run(&between, 400);
	run_serially(300);
	run(&between, 400);
	assert_gain_is_true();
	assert_true(phases_gain(&search) < 1.25);
}

static void one_thread_is_left_when_work_grows_between_the_same_transactions(void **state)
{
	struct work grown = between;

	grown.phase = tiny.phase;
	run(&tiny, 5000);
	run(&grown, 100);
	assert_int_not_equal(search.latest->tuner.knobs.threads, 1);
	run(&grown, 400);
	assert_chosen(&grown, "backend=lock threads=all");
}

/* The rate of the choice stays as it was, so that no change can be detected. */
static void a_rival_that_has_become_faster_takes_over(void **state)
{
	run(&(struct work){ 0, 500, 1000, 800, 500, 1 }, 200);
	assert_chosen(&tiny, "backend=lock threads=1");
	run(&(struct work){ 0, 500, 1000, 1500, 500, 1 }, 500);
	assert_chosen(&tiny, "backend=lock threads=all");
	assert_int_equal(search.latest->tuner.searches, 1);
}

static void a_back_end_that_the_search_passed_over_gets_a_retry(void **state)
{
	static const struct work work = { 0, 100, 2000, 1000, 4000, 1 };

	run(&work, 100);
	assert_chosen(&work, "backend=lock threads=1");
	run(&work, 1000);
	assert_chosen(&work, "backend=norec threads=all");
}

/* Its second site does well for the length of a retry, and then no more. */
static void a_rival_that_starves_a_site_is_given_up(void **state)
{
	static const struct work work = { 0, 500, 2000, 1000, 500, 1 };
	unsigned int starved_ms = 0, in_a_row = 0;

	run(&(struct work){ 0, 500, 300, 1000, 500, 1 }, 100);
	assert_chosen(&work, "backend=lock threads=all");
	for (int millisecond = 0; millisecond < 3000; millisecond++) {
		struct corelend_knobs knobs;

		corelend_choice_unpack(shared->choices[0], &knobs);
		in_a_row = knobs.threads == 1 ? in_a_row + 1 : 0;
		totals.site_commits[1] += in_a_row > 10 ? 0 : 100;
		starved_ms += in_a_row > 10;
		run(&work, 1);
	}
	assert_in_range(starved_ms, 1, 500);
}

static void retries_cost_little(void **state)
{
	run(&tiny, 30000);
	assert_in_range(search.latest->rivals.retries, 20, 100);
	assert_true(best_ns > 0.985 * 30 * SECOND);
}

static void polling_that_the_runtime_missed_does_not_last(void **state)
{
	run(&(struct work){ 0, 1000, 10, 500, 500, 5000 }, 2000);
	assert_chosen(&tiny, "backend=tinystm threads=all");
	assert_true(best_ns > 0.85 * 2 * SECOND);
}

static void no_gain_is_given_for_time_that_was_not_measured(void **state)
{
	run(&between, 500);
	assert_gain_is_true();
	round_ns = now_ns + SECOND;
	run(&between, 1100);
	assert_true(phases_gain(&search) == 0);
}

static void no_gain_is_given_for_threads_with_different_roles(void **state)
{
	flags = CORELEND_PERIOD_ROLES;
	run(&tiny, 1000);
	assert_chosen(&tiny, "backend=lock threads=1");
	assert_true(phases_gain(&search) == 0);
}

static void no_gain_is_given_without_an_untuned_measurement_near(void **state)
{
	struct saving_meter meter = { 0 };
	struct saving sum = { 0 };

	saving_add(&meter, &(struct interval){ 5 * MILLISECOND, .counts.commits = 1000 }, true);
	saving_add(&meter, &(struct interval){ SECOND, .counts.commits = 3000000 }, false);
	saving_sum(&meter, &sum);
	assert_true(saving_gain(&sum, SECOND) == 0);
}

static void no_gain_is_given_that_is_within_its_error_of_none(void **state)
{
	run(&(struct work){ 0, 500, 550, 400, 400, 1 }, 2000);
	assert_chosen(&tiny, "backend=lock threads=1");
	assert_true(phases_gain(&search) == 0);
}

/* Twenty stretches that are each unsure by 35% would pass, if all of their error were their own. */
static void many_measurements_do_not_lessen_the_error_that_they_share(void **state)
{
	struct saving saving = { 4.0 * SECOND, 3.0 * SECOND, 20 * pow(0.35 * SECOND / 5, 2) };

	assert_true(saving_gain(&saving, SECOND) == 0);
	saving.variance /= 4;
	assert_float_equal(saving_gain(&saving, SECOND), 3.72, 1e-6);
}

static void a_share_of_the_cpus_withdraws_the_table(void **state)
{
	run(&tiny, 100);
	assert_int_not_equal(shared->choices[0], 0);
	client.enforced_share = 1;
	run(&tiny, 30);
	for (unsigned int number = 0; number < CORELEND_PHASES; number++)
		assert_int_equal(shared->choices[number], 0);
}

static void a_scribbled_log_does_no_harm(void **state)
{
	for (int round = 0; round < 2000; round++) {
		uint64_t logged = shared->logged;

		for (int byte = 0; byte < 200; byte++)
			((uint8_t *)shared)[below(&seed, sizeof(*shared))] = below(&seed, 256);
		shared->logged = below(&seed, 8) ? logged : logged + below(&seed, 1000) - 500;
		run(&tiny, 2);
		shared->periods[(shared->logged - 1) % CORELEND_PERIODS].phase = below(&seed, 40);
		assert_true(isfinite(phases_gain(&search)));
		assert_in_range(search.phase_count, 1, CORELEND_PHASES);
	}
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(short_phases_each_keep_a_choice_from_one_search),
		TEST(a_short_run_gains),
		TEST(serial_parts_count_in_the_gain),
		TEST(one_thread_is_left_when_work_grows_between_the_same_transactions),
		TEST(a_rival_that_has_become_faster_takes_over),
		TEST(a_back_end_that_the_search_passed_over_gets_a_retry),
		TEST(a_rival_that_starves_a_site_is_given_up),
		TEST(retries_cost_little),
		TEST(polling_that_the_runtime_missed_does_not_last),
		TEST(no_gain_is_given_for_time_that_was_not_measured),
		TEST(no_gain_is_given_for_threads_with_different_roles),
		TEST(no_gain_is_given_without_an_untuned_measurement_near),
		TEST(no_gain_is_given_that_is_within_its_error_of_none),
		TEST(many_measurements_do_not_lessen_the_error_that_they_share),
		TEST(a_share_of_the_cpus_withdraws_the_table),
		TEST(a_scribbled_log_does_no_harm),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
