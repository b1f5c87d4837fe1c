/* SPDX-License-Identifier: MIT */
/* What a runner measures of one pass through a loop, as a trace keeps it. */
#ifndef CORELEND_COMMON_LOOP_PASS_H
#define CORELEND_COMMON_LOOP_PASS_H

#include <stdint.h>

/* The members of struct loop_pass, in the order of a report and of a trace's file. */
/* clang-format off */
#define LOOP_PASS_FIELDS(field) \
	field(iterations) field(duration_ns) field(elapsed_ns) field(counted) field(warmup) \
	field(workers) field(jobs) field(committed) field(busy_ns) field(cost_ns) field(least_cost_ns)
/* clang-format on */

/**
 * struct loop_pass - a run of iterations that ends with the loop, or at a dependence
 * @iterations: how many
 * @duration_ns: how long the program would have taken for them alone
 * @elapsed_ns: how long it did take
 * @counted: 1 if the loop's exit test showed how many were left, and otherwise 0
 * @warmup: the iterations that a worker ran before a job
 * @workers: the most that were free for a round
 * @jobs: how many were committed; the rest concern only those
 * @committed: their iterations
 * @busy_ns: the workers' time for those
 * @cost_ns: for how long the program was parked, to start, check and commit them
 * @least_cost_ns: the least for one job
 */
struct loop_pass {
	uint64_t iterations, duration_ns, elapsed_ns, counted, warmup, workers;
	uint64_t jobs, committed, busy_ns, cost_ns, least_cost_ns;
};

#endif
