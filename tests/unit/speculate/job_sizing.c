// SPDX-License-Identifier: MIT
#include "lib/speculate/model/job_sizing.h"

#include "tests/unit/unit.h"

#define CALL_NS (100 * MICROSECOND)

static struct job_sizing after_commits(uint32_t calls)
{
	struct job_sizing sizing;

	job_sizing_start(&sizing);
	job_sizing_note_job(&sizing, calls, CALL_NS, false);
	return sizing;
}

static void jobs_grow_with_the_clean_run(void **state)
{
	struct job_sizing sizing = after_commits(0);

	assert_int_equal(job_sizing_size(&sizing, CALL_NS).calls, 1);
	/* 5 * 6 calls of 100 us are the first to reach 100 overheads of 30 us. */
	sizing = after_commits(99);
	assert_int_equal(job_sizing_size(&sizing, CALL_NS).calls, 5);
	sizing = after_commits(1000000);
	assert_int_equal(job_sizing_size(&sizing, CALL_NS).calls, JOB_NS / CALL_NS);
	assert_int_equal(job_sizing_size(&sizing, 1).calls, MOST_JOB_CALLS);
	assert_int_equal(job_sizing_size(&sizing, SECOND).calls, 1);
}

static void a_disturbance_leaves_a_quarter_of_the_clean_run(void **state)
{
	struct job_sizing sizing = after_commits(396);

	assert_int_equal(job_sizing_size(&sizing, CALL_NS).calls, 11);
	job_sizing_note_disturbance(&sizing);
	assert_int_equal(sizing.safe_calls, 99);
	assert_int_equal(job_sizing_size(&sizing, CALL_NS).calls, 5);
}

static void a_worker_counts_as_one_to_three_times_as_slow(void **state)
{
	struct job_sizing fast = after_commits(0), slow = fast;

	job_sizing_note_speed(&fast, SECOND / 2, SECOND);
	assert_int_equal(job_sizing_size(&fast, 1024).call_ns, 1024);
	job_sizing_note_speed(&slow, 100 * SECOND, SECOND);
	assert_in_range(job_sizing_size(&slow, 1024).call_ns, 3071, 3072);
}

static void waits_buy_a_margin_and_a_queue(void **state)
{
	struct job_sizing sizing = after_commits(99);
	struct job_size size;

	job_sizing_note_wait(&sizing, SECOND);
	size = job_sizing_size(&sizing, CALL_NS);
	assert_int_equal(sizing.slack_ns, 32 * MILLISECOND);
	/* A sixteenth of the clean run; and two jobs with half of it. */
	assert_int_equal(size.margin_ns, 600 * MICROSECOND);
	assert_int_equal(size.queue_ns, (1000 + 4950) * MICROSECOND);
	job_sizing_note_job(&sizing, 128, CALL_NS, false);
	assert_int_equal(sizing.slack_ns, 32 * MILLISECOND - CALL_NS);
}

static void the_gap_lasts_until_the_job_is_done(void **state)
{
	struct job_sizing sizing = after_commits(99);
	struct job_size size = job_sizing_size(&sizing, CALL_NS);

	/* 250 us to start and 500 to run are 8 calls, rounded. */
	assert_int_equal(job_sizing_gap(&sizing, &size, 250 * MICROSECOND, 1, 1), 7);
	assert_int_equal(job_sizing_gap(&sizing, &size, 249 * MICROSECOND, 1, 1), 6);
	assert_int_equal(job_sizing_gap(&sizing, &size, SECOND, 1, 1), 512);
	/* The program keeps a call after every second job, however much it has to do. */
	assert_int_equal(job_sizing_gap(&sizing, &size, 0, 100, 1), 0);
	assert_int_equal(job_sizing_gap(&sizing, &size, 0, 100, 1), 1);
}

static void misses_allow_one_job_and_bring_ever_longer_pauses(void **state)
{
	static const uint32_t pauses[] = { 0, 0, 0, 1, 2, 4, 8 };
	struct job_sizing sizing = after_commits(0);

	assert_int_equal(job_sizing_size(&sizing, CALL_NS).most_jobs, MOST_QUEUED_JOBS);
	for (size_t miss = 0; miss < sizeof(pauses) / sizeof(*pauses); miss++) {
		job_sizing_note_job(&sizing, 0, CALL_NS, true);
		assert_int_equal(job_sizing_pause(&sizing), pauses[miss]);
	}
	assert_int_equal(job_sizing_size(&sizing, CALL_NS).most_jobs, 1);
	for (int miss = 0; miss < 100; miss++)
		job_sizing_note_job(&sizing, 0, CALL_NS, true);
	assert_int_equal(job_sizing_pause(&sizing), 1024);
	job_sizing_note_job(&sizing, 1, CALL_NS, false);
	assert_int_equal(job_sizing_pause(&sizing), 0);
	assert_int_equal(job_sizing_size(&sizing, CALL_NS).most_jobs, 2);
}

static int overlaps_until_a_change(struct job_sizing *sizing)
{
	int overlaps = 1;

	while (!job_sizing_note_overlap(sizing))
		overlaps++;
	return overlaps;
}

static void warmups_double_and_are_then_given_up(void **state)
{
	struct job_sizing sizing = after_commits(0);

	assert_int_equal(overlaps_until_a_change(&sizing), 3);
	for (uint32_t calls = 1; calls <= 16; calls *= 2) {
		assert_int_equal(job_sizing_size(&sizing, CALL_NS).warmup_calls, calls);
		assert_int_equal(job_sizing_size(&sizing, CALL_NS).calls, 4 * calls);
		assert_int_equal(overlaps_until_a_change(&sizing), 2);
	}
	assert_int_equal(sizing.warmup_calls, 0);
	assert_int_equal(overlaps_until_a_change(&sizing), 12);
	job_sizing_note_warmup(&sizing, false);
	job_sizing_note_warmup(&sizing, false);
	assert_int_equal(sizing.warmup_calls, 1);
	job_sizing_note_warmup(&sizing, false);
	assert_int_equal(sizing.warmup_calls, 0);
}

/* From a nanosecond to some hours, evenly in its logarithm. */
static uint64_t any_time(struct seed *seed)
{
	return (uint64_t)exp2(44 * uniform(seed));
}

static void note_anything(struct job_sizing *sizing, struct seed *seed)
{
	switch (below(seed, 6)) {
	case 0:
		job_sizing_note_job(sizing, below(seed, MOST_JOB_CALLS + 1), any_time(seed),
				    below(seed, 2));
		break;
	case 1:
		job_sizing_note_speed(sizing, any_time(seed), any_time(seed) - 1);
		break;
	case 2:
		job_sizing_note_wait(sizing, any_time(seed));
		break;
	case 3:
		job_sizing_note_disturbance(sizing);
		break;
	case 4:
		job_sizing_note_warmup(sizing, below(seed, 2));
		break;
	default:
		job_sizing_note_overlap(sizing);
	}
}

/* The scheduler indexes by these, and subtracts the warm-up from the gap. */
static void every_size_fits_the_mailbox(void **state)
{
	struct job_sizing sizing = after_commits(0);
	struct seed seed = seeded(1);

	for (int turn = 0; turn < 100000; turn++) {
		struct job_size size;

		note_anything(&sizing, &seed);
		size = job_sizing_size(&sizing, any_time(&seed));
		assert_in_range(size.calls, 1, MOST_JOB_CALLS);
		assert_in_range(size.most_jobs, 1,
				size.warmup_calls ? MOST_QUEUED_JOBS - 1 : MOST_QUEUED_JOBS);
		assert_true(size.call_ns >= size.serial_ns && size.queue_ns);
		assert_in_range(job_sizing_gap(&sizing, &size, any_time(&seed), below(&seed, 100),
					       1),
				size.warmup_calls, 512);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(jobs_grow_with_the_clean_run),
		cmocka_unit_test(a_disturbance_leaves_a_quarter_of_the_clean_run),
		cmocka_unit_test(a_worker_counts_as_one_to_three_times_as_slow),
		cmocka_unit_test(waits_buy_a_margin_and_a_queue),
		cmocka_unit_test(the_gap_lasts_until_the_job_is_done),
		cmocka_unit_test(misses_allow_one_job_and_bring_ever_longer_pauses),
		cmocka_unit_test(warmups_double_and_are_then_given_up),
		cmocka_unit_test(every_size_fits_the_mailbox),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
