// SPDX-License-Identifier: MIT
/* The scheduler with one lent core, in the cases that the simulator's workers never bring about. */
#include "lib/speculate/model/scheduler.h"

#include <stdlib.h>
#include <string.h>

#include "tests/unit/unit.h"

#define CALL_NS MILLISECOND

static struct corelend_channel channel;
static struct job_queues queues;
static struct scheduler scheduler;

/* The clock, what the worker answers, and what it has been asked. */
static struct mock {
	uint64_t now_ns, calls;
	enum corelend_failure start_failure;
	unsigned int starts, jobs, ended;
	struct patience patience;
} mock;

static uint64_t read_clock(struct scheduler *unused)
{
	return mock.now_ns;
}

static enum corelend_failure start_worker(struct scheduler *unused, size_t queue)
{
	mock.starts++;
	return mock.start_failure;
}

static bool worker_sleeps(struct scheduler *unused, size_t queue)
{
	return false;
}

static bool agree(struct scheduler *unused, struct job_id id)
{
	return true;
}

static void submit_job(struct scheduler *unused, struct job_id id, uint64_t serial_ns,
		       size_t in_use)
{
	assert_int_equal(id.slot, mock.jobs);
	assert_int_equal(in_use, mock.jobs++);
}

static enum job_state never_starts(struct scheduler *unused, struct job_id id, uint64_t *started_ns)
{
	return JOB_WAITING;
}

static enum corelend_failure await_job(struct scheduler *unused, struct job_id id,
				       const struct patience *patience)
{
	mock.patience = *patience;
	return CORELEND_FAILURE_LATE;
}

static bool learn(struct scheduler *unused, struct job_id id, enum corelend_failure failure,
		  bool exact)
{
	return false;
}

static void end_job(struct scheduler *unused, struct job_id id, enum corelend_failure failure)
{
	mock.ended++;
}

static int start(void **state)
{
	static const struct submit_ops submit = {
		.start_worker = start_worker,
		.worker_sleeps = worker_sleeps,
		.add_call = agree,
		.submit_job = submit_job,
	};
	static const struct complete_ops complete = {
		.job_state = never_starts,
		.predicts_call = agree,
		.arguments_match = agree,
		.await_job = await_job,
		.learn = learn,
		.end_job = end_job,
	};
	struct predictor *predictor = calloc(1, predictor_size());

	mock = (struct mock){ .now_ns = SECOND };
	memset(&scheduler, 0, sizeof(scheduler));
	memset(&queues, 0, sizeof(queues));
	queues.count = 1;
	for (size_t index = 0; index < CORELEND_STATES; index++)
		channel.speculation.policy[index].option = CORELEND_OPTION_DISPATCH;
	scheduler_start(&scheduler, &(struct scheduler_ops){ read_clock, &submit, &complete },
			&channel, predictor, &queues, mock.now_ns);
	return !predictor;
}

static int stop(void **state)
{
	free(scheduler.predictor);
	return 0;
}

static void make_calls(unsigned int count)
{
	while (count--) {
		scheduler_enter(&scheduler, mock.now_ns, ++mock.calls);
		scheduler_observe(&scheduler, 1, 1, NULL, 0);
		assert_true(scheduler_run(&scheduler));
		scheduler_leave(&scheduler, mock.now_ns, 0);
		scheduler_time_call(&scheduler, scheduler.call.site, CALL_NS);
		mock.now_ns += CALL_NS;
	}
}

static void a_worker_that_cannot_start_is_tried_ever_more_seldom(void **state)
{
	mock.start_failure = CORELEND_FAILURE_NO_WORKER;
	make_calls(3);
	for (unsigned int starts = 1; starts <= 4; starts++) {
		make_calls((16 << starts) - 1);
		assert_int_equal(mock.starts, starts);
		make_calls(1);
		assert_int_equal(mock.starts, starts + 1);
	}
	assert_int_equal(mock.jobs, 0);
}

static void a_warmup_runs_the_calls_just_before_its_job(void **state)
{
	const struct queued_job *jobs = queues.entries[0].jobs;

	scheduler.sizing.warmup_calls = 2;
	make_calls(3);
	assert_true(mock.jobs >= 2 && jobs[0].warmup && !jobs[1].warmup);
	assert_int_equal(jobs[0].calls, 2);
	assert_int_equal(jobs[0].call, jobs[1].call);
	assert_true(jobs[1].call - jobs[0].calls > mock.calls);
}

/* submit_job() checks that no slot is used twice. */
static void a_worker_that_never_runs_is_given_up_early_and_keeps_its_slots(void **state)
{
	make_calls(200);
	assert_int_equal(mock.patience.waiting_ns, WAKING_NS);
	assert_true(mock.patience.running_ns > WAKING_NS);
	assert_in_range(mock.jobs, 2, MOST_QUEUED_JOBS);
	assert_int_equal(mock.ended, mock.jobs);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_worker_that_cannot_start_is_tried_ever_more_seldom),
		TEST(a_warmup_runs_the_calls_just_before_its_job),
		TEST(a_worker_that_never_runs_is_given_up_early_and_keeps_its_slots),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
