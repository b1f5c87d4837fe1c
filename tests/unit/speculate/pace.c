// SPDX-License-Identifier: MIT
#include "lib/speculate/pace.h"

#include "tests/unit/unit.h"

#define CALL_NS (100 * MICROSECOND)

static struct pace after_commits(uint32_t calls)
{
	struct pace pace;

	pace_start(&pace);
	pace_note_job(&pace, calls, CALL_NS, false);
	return pace;
}

static void jobs_grow_with_the_calm(void **state)
{
	struct pace pace = after_commits(0);

	assert_int_equal(pace_stride(&pace, CALL_NS).calls, 1);
	/* 5 * 6 calls of 100 us are the first to reach 100 overheads of 30 us. */
	pace = after_commits(99);
	assert_int_equal(pace_stride(&pace, CALL_NS).calls, 5);
	pace = after_commits(1000000);
	assert_int_equal(pace_stride(&pace, CALL_NS).calls, JOB_NS / CALL_NS);
	assert_int_equal(pace_stride(&pace, 1).calls, MOST_CALLS);
	assert_int_equal(pace_stride(&pace, SECOND).calls, 1);
}

static void a_disturbance_leaves_a_quarter_of_the_calm(void **state)
{
	struct pace pace = after_commits(396);

	assert_int_equal(pace_stride(&pace, CALL_NS).calls, 11);
	pace_note_disturbance(&pace);
	assert_int_equal(pace.safe_calls, 99);
	assert_int_equal(pace_stride(&pace, CALL_NS).calls, 5);
}

static void a_worker_counts_as_one_to_three_times_as_slow(void **state)
{
	struct pace fast = after_commits(0), slow = fast;

	pace_note_speed(&fast, SECOND / 2, SECOND);
	assert_int_equal(pace_stride(&fast, 1024).call_ns, 1024);
	pace_note_speed(&slow, 100 * SECOND, SECOND);
	assert_in_range(pace_stride(&slow, 1024).call_ns, 3071, 3072);
}

static void waits_buy_a_margin_and_a_queue(void **state)
{
	struct pace pace = after_commits(99);
	struct stride stride;

	pace_note_wait(&pace, SECOND);
	stride = pace_stride(&pace, CALL_NS);
	assert_int_equal(pace.slack_ns, 32 * MILLISECOND);
	/* A sixteenth of the calm; and two jobs with half of it. */
	assert_int_equal(stride.margin_ns, 600 * MICROSECOND);
	assert_int_equal(stride.queue_ns, (1000 + 4950) * MICROSECOND);
	pace_note_job(&pace, 128, CALL_NS, false);
	assert_int_equal(pace.slack_ns, 32 * MILLISECOND - CALL_NS);
}

static void the_gap_lasts_until_the_job_is_done(void **state)
{
	struct pace pace = after_commits(99);
	struct stride stride = pace_stride(&pace, CALL_NS);

	/* 250 us to start and 500 to run are 8 calls, rounded. */
	assert_int_equal(pace_gap(&pace, &stride, 250 * MICROSECOND, 1, 1), 7);
	assert_int_equal(pace_gap(&pace, &stride, 249 * MICROSECOND, 1, 1), 6);
	assert_int_equal(pace_gap(&pace, &stride, SECOND, 1, 1), 512);
	/* The program keeps a call after every second job, however much it has to do. */
	assert_int_equal(pace_gap(&pace, &stride, 0, 100, 1), 0);
	assert_int_equal(pace_gap(&pace, &stride, 0, 100, 1), 1);
}

static void misses_bring_one_lane_and_ever_longer_rests(void **state)
{
	static const uint32_t rests[] = { 0, 0, 0, 1, 2, 4, 8 };
	struct pace pace = after_commits(0);

	assert_int_equal(pace_stride(&pace, CALL_NS).lanes, LANES);
	for (size_t miss = 0; miss < sizeof(rests) / sizeof(*rests); miss++) {
		pace_note_job(&pace, 0, CALL_NS, true);
		assert_int_equal(pace_rest(&pace), rests[miss]);
	}
	assert_int_equal(pace_stride(&pace, CALL_NS).lanes, 1);
	for (int miss = 0; miss < 100; miss++)
		pace_note_job(&pace, 0, CALL_NS, true);
	assert_int_equal(pace_rest(&pace), 1024);
	pace_note_job(&pace, 1, CALL_NS, false);
	assert_int_equal(pace_rest(&pace), 0);
	assert_int_equal(pace_stride(&pace, CALL_NS).lanes, 2);
}

static int overlaps_until_a_change(struct pace *pace)
{
	int overlaps = 1;

	while (!pace_note_overlap(pace))
		overlaps++;
	return overlaps;
}

static void rehearsals_double_and_are_then_given_up(void **state)
{
	struct pace pace = after_commits(0);

	assert_int_equal(overlaps_until_a_change(&pace), 3);
	for (uint32_t calls = 1; calls <= 16; calls *= 2) {
		assert_int_equal(pace_stride(&pace, CALL_NS).rehearsed, calls);
		assert_int_equal(pace_stride(&pace, CALL_NS).calls, 4 * calls);
		assert_int_equal(overlaps_until_a_change(&pace), 2);
	}
	assert_int_equal(pace.rehearsed, 0);
	assert_int_equal(overlaps_until_a_change(&pace), 12);
	pace_note_rehearsal(&pace, false);
	pace_note_rehearsal(&pace, false);
	assert_int_equal(pace.rehearsed, 1);
	pace_note_rehearsal(&pace, false);
	assert_int_equal(pace.rehearsed, 0);
}

/* From a nanosecond to some hours, evenly in its logarithm. */
static uint64_t any_time(struct seed *seed)
{
	return (uint64_t)exp2(44 * uniform(seed));
}

static void note_anything(struct pace *pace, struct seed *seed)
{
	switch (below(seed, 6)) {
	case 0:
		pace_note_job(pace, below(seed, MOST_CALLS + 1), any_time(seed), below(seed, 2));
		break;
	case 1:
		pace_note_speed(pace, any_time(seed), any_time(seed) - 1);
		break;
	case 2:
		pace_note_wait(pace, any_time(seed));
		break;
	case 3:
		pace_note_disturbance(pace);
		break;
	case 4:
		pace_note_rehearsal(pace, below(seed, 2));
		break;
	default:
		pace_note_overlap(pace);
	}
}

/* The planner indexes by these, and subtracts the rehearsal from the gap. */
static void every_stride_fits_the_mailbox(void **state)
{
	struct pace pace = after_commits(0);
	struct seed seed = seeded(1);

	for (int turn = 0; turn < 100000; turn++) {
		struct stride stride;

		note_anything(&pace, &seed);
		stride = pace_stride(&pace, any_time(&seed));
		assert_in_range(stride.calls, 1, MOST_CALLS);
		assert_in_range(stride.lanes, 1, stride.rehearsed ? LANES - 1 : LANES);
		assert_true(stride.call_ns >= stride.serial_ns && stride.queue_ns);
		assert_in_range(pace_gap(&pace, &stride, any_time(&seed), below(&seed, 100), 1),
				stride.rehearsed, 512);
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
		cmocka_unit_test(misses_bring_one_lane_and_ever_longer_rests),
		cmocka_unit_test(rehearsals_double_and_are_then_given_up),
		cmocka_unit_test(every_stride_fits_the_mailbox),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
