// SPDX-License-Identifier: MIT
#include "lib/speculate/model/job_sizing.h"

#include "tests/unit/unit.h"

#define CALL_NS (100 * MICROSECOND)

static struct job_sizing after_commits(uint32_t calls)
{
	struct job_sizing job_sizing;

	job_sizing_start(&job_sizing);
	job_sizing_note_job(&job_sizing, calls, CALL_NS, false);
	return job_sizing;
}

static void jobs_grow_with_the_calm(void **state)
{
	struct job_sizing job_sizing = after_commits(0);

	assert_int_equal(job_sizing_stride(&job_sizing, CALL_NS).calls, 1);
	/* 5 * 6 calls of 100 us are the first to reach 100 overheads of 30 us. */
	job_sizing = after_commits(99);
	assert_int_equal(job_sizing_stride(&job_sizing, CALL_NS).calls, 5);
	job_sizing = after_commits(1000000);
	assert_int_equal(job_sizing_stride(&job_sizing, CALL_NS).calls, JOB_NS / CALL_NS);
	assert_int_equal(job_sizing_stride(&job_sizing, 1).calls, MOST_CALLS);
	assert_int_equal(job_sizing_stride(&job_sizing, SECOND).calls, 1);
}

static void a_disturbance_leaves_a_quarter_of_the_calm(void **state)
{
	struct job_sizing job_sizing = after_commits(396);

	assert_int_equal(job_sizing_stride(&job_sizing, CALL_NS).calls, 11);
	job_sizing_note_disturbance(&job_sizing);
	assert_int_equal(job_sizing.safe_calls, 99);
	assert_int_equal(job_sizing_stride(&job_sizing, CALL_NS).calls, 5);
}

static void a_worker_counts_as_one_to_three_times_as_slow(void **state)
{
	struct job_sizing fast = after_commits(0), slow = fast;

	job_sizing_note_speed(&fast, SECOND / 2, SECOND);
	assert_int_equal(job_sizing_stride(&fast, 1024).call_ns, 1024);
	job_sizing_note_speed(&slow, 100 * SECOND, SECOND);
	assert_in_range(job_sizing_stride(&slow, 1024).call_ns, 3071, 3072);
}

static void waits_buy_a_margin_and_a_queue(void **state)
{
	struct job_sizing job_sizing = after_commits(99);
	struct stride stride;

	job_sizing_note_wait(&job_sizing, SECOND);
	stride = job_sizing_stride(&job_sizing, CALL_NS);
	assert_int_equal(job_sizing.slack_ns, 32 * MILLISECOND);
	/* A sixteenth of the calm; and two jobs with half of it. */
	assert_int_equal(stride.margin_ns, 600 * MICROSECOND);
	assert_int_equal(stride.queue_ns, (1000 + 4950) * MICROSECOND);
	job_sizing_note_job(&job_sizing, 128, CALL_NS, false);
	assert_int_equal(job_sizing.slack_ns, 32 * MILLISECOND - CALL_NS);
}

static void the_gap_lasts_until_the_job_is_done(void **state)
{
	struct job_sizing job_sizing = after_commits(99);
	struct stride stride = job_sizing_stride(&job_sizing, CALL_NS);

	/* 250 us to start and 500 to run are 8 calls, rounded. */
	assert_int_equal(job_sizing_gap(&job_sizing, &stride, 250 * MICROSECOND, 1, 1), 7);
	assert_int_equal(job_sizing_gap(&job_sizing, &stride, 249 * MICROSECOND, 1, 1), 6);
	assert_int_equal(job_sizing_gap(&job_sizing, &stride, SECOND, 1, 1), 512);
	/* The program keeps a call after every second job, however much it has to do. */
	assert_int_equal(job_sizing_gap(&job_sizing, &stride, 0, 100, 1), 0);
	assert_int_equal(job_sizing_gap(&job_sizing, &stride, 0, 100, 1), 1);
}

static void misses_bring_one_job_slot_and_ever_longer_rests(void **state)
{
	static const uint32_t rests[] = { 0, 0, 0, 1, 2, 4, 8 };
	struct job_sizing job_sizing = after_commits(0);

	assert_int_equal(job_sizing_stride(&job_sizing, CALL_NS).job_slots, JOB_SLOTS);
	for (size_t miss = 0; miss < sizeof(rests) / sizeof(*rests); miss++) {
		job_sizing_note_job(&job_sizing, 0, CALL_NS, true);
		assert_int_equal(job_sizing_rest(&job_sizing), rests[miss]);
	}
	assert_int_equal(job_sizing_stride(&job_sizing, CALL_NS).job_slots, 1);
	for (int miss = 0; miss < 100; miss++)
		job_sizing_note_job(&job_sizing, 0, CALL_NS, true);
	assert_int_equal(job_sizing_rest(&job_sizing), 1024);
	job_sizing_note_job(&job_sizing, 1, CALL_NS, false);
	assert_int_equal(job_sizing_rest(&job_sizing), 0);
	assert_int_equal(job_sizing_stride(&job_sizing, CALL_NS).job_slots, 2);
}

static int overlaps_until_a_change(struct job_sizing *job_sizing)
{
	int overlaps = 1;

	while (!job_sizing_note_overlap(job_sizing))
		overlaps++;
	return overlaps;
}

static void warmups_double_and_are_then_given_up(void **state)
{
	struct job_sizing job_sizing = after_commits(0);

	assert_int_equal(overlaps_until_a_change(&job_sizing), 3);
	for (uint32_t calls = 1; calls <= 16; calls *= 2) {
		assert_int_equal(job_sizing_stride(&job_sizing, CALL_NS).warmup_calls, calls);
		assert_int_equal(job_sizing_stride(&job_sizing, CALL_NS).calls, 4 * calls);
		assert_int_equal(overlaps_until_a_change(&job_sizing), 2);
	}
	assert_int_equal(job_sizing.warmup_calls, 0);
	assert_int_equal(overlaps_until_a_change(&job_sizing), 12);
	job_sizing_note_warmup(&job_sizing, false);
	job_sizing_note_warmup(&job_sizing, false);
	assert_int_equal(job_sizing.warmup_calls, 1);
	job_sizing_note_warmup(&job_sizing, false);
	assert_int_equal(job_sizing.warmup_calls, 0);
}

/* From a nanosecond to some hours, evenly in its logarithm. */
static uint64_t any_time(struct seed *seed)
{
	return (uint64_t)exp2(44 * uniform(seed));
}

static void note_anything(struct job_sizing *job_sizing, struct seed *seed)
{
	switch (below(seed, 6)) {
	case 0:
		job_sizing_note_job(job_sizing, below(seed, MOST_CALLS + 1), any_time(seed),
				    below(seed, 2));
		break;
	case 1:
		job_sizing_note_speed(job_sizing, any_time(seed), any_time(seed) - 1);
		break;
	case 2:
		job_sizing_note_wait(job_sizing, any_time(seed));
		break;
	case 3:
		job_sizing_note_disturbance(job_sizing);
		break;
	case 4:
		job_sizing_note_warmup(job_sizing, below(seed, 2));
		break;
	default:
		job_sizing_note_overlap(job_sizing);
	}
}

/* The planner indexes by these, and subtracts the warm-up from the gap. */
static void every_stride_fits_the_mailbox(void **state)
{
	struct job_sizing job_sizing = after_commits(0);
	struct seed seed = seeded(1);

	for (int turn = 0; turn < 100000; turn++) {
		struct stride stride;

		note_anything(&job_sizing, &seed);
		stride = job_sizing_stride(&job_sizing, any_time(&seed));
		assert_in_range(stride.calls, 1, MOST_CALLS);
		assert_in_range(stride.job_slots, 1,
				stride.warmup_calls ? JOB_SLOTS - 1 : JOB_SLOTS);
		assert_true(stride.call_ns >= stride.serial_ns && stride.queue_ns);
		assert_in_range(job_sizing_gap(&job_sizing, &stride, any_time(&seed),
					       below(&seed, 100), 1),
				stride.warmup_calls, 512);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(jobs_grow_with_the_calm),
		cmocka_unit_test(a_disturbance_leaves_a_quarter_of_the_calm),
		cmocka_unit_test(a_worker_counts_as_one_to_three_times_as_slow),
		cmocka_unit_test(waits_buy_a_margin_and_a_queue),
		cmocka_unit_test(the_gap_lasts_until_the_job_is_done),
		cmocka_unit_test(misses_bring_one_job_slot_and_ever_longer_rests),
		cmocka_unit_test(warmups_double_and_are_then_given_up),
		cmocka_unit_test(every_stride_fits_the_mailbox),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
