// SPDX-License-Identifier: MIT
/* The simulator of loops, on passes whose best speed-up can be worked out. */
#include <stdlib.h>

#include "tests/unit/unit.h"
#include "tools/sim/loops/loop_sim.h"
#include "tools/trace/builder.h"

/* Ten seconds, half of which one worker ran in 100 jobs that cost nothing. */
static const struct loop_pass perfect = {
	.iterations = 100000,
	.duration_ns = 10 * SECOND,
	.elapsed_ns = 5 * SECOND,
	.counted = 1,
	.warmup = 1,
	.workers = 1,
	.jobs = 100,
	.committed = 50000,
	.busy_ns = 5 * SECOND,
};

static double speedup(struct trace_pass pass, uint32_t cpus, double load)
{
	const uint32_t symbol = 0;
	struct trace *trace = trace_of_sequence(&symbol, 1, NULL);
	struct loop_policy *policy = calloc(1, sizeof(*policy));
	struct loop_sim_result result;

	trace->passes = &pass;
	result = loop_sim(
		&(struct loop_sim_request){ trace, &symbol, cpus, load, SECOND, 1, policy });
	assert_true(result.speedup <=
		    1.0001 * loop_sim_ideal_ns(trace, 1) / loop_sim_ideal_ns(trace, cpus));
	trace->passes = NULL;
	trace_free(trace);
	free(policy);
	return result.speedup;
}

static void free_jobs_use_every_core(void **state)
{
	assert_float_equal(speedup((struct trace_pass){ 0, perfect }, 1, 0), 1, 0);
	assert_float_equal(speedup((struct trace_pass){ 0, perfect }, 2, 0), 2, 0.01);
	assert_float_equal(speedup((struct trace_pass){ 0, perfect }, 16, 0), 15.8, 0.2);
}

static void serial_time_stays_serial(void **state)
{
	struct trace_pass pass = { 0, perfect };

	assert_float_equal(speedup((struct trace_pass){ SECOND, perfect }, 16, 0), 11 / 1.63, 0.1);
	/* The worker was of no use for one second. */
	pass.pass.elapsed_ns += SECOND;
	assert_float_equal(speedup(pass, 16, 0), 10 / 1.57, 0.1);
	pass.pass.jobs = 0;
	pass.pass.elapsed_ns = 11 * SECOND;
	assert_float_equal(speedup(pass, 16, 0), 10.0 / 11, 1e-6);
}

static void the_program_commits_each_job_itself(void **state)
{
	struct trace_pass pass = { 0, perfect };

	/* 4% of the 15/16 of the work that workers do. The last of them works on meanwhile. */
	pass.pass.cost_ns = 200 * MILLISECOND;
	assert_float_equal(speedup(pass, 16, 0), 10 / (0.63 + 0.375), 0.25);
}

static void other_work_takes_its_share(void **state)
{
	double loaded = speedup((struct trace_pass){ 0, perfect }, 16, 0.5);

	assert_true(loaded > 3 && loaded < 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(free_jobs_use_every_core),
		cmocka_unit_test(serial_time_stays_serial),
		cmocka_unit_test(the_program_commits_each_job_itself),
		cmocka_unit_test(other_work_takes_its_share),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
