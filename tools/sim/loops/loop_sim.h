/* SPDX-License-Identifier: MIT */
/* Runs a trace of loops again on a simulated clock, with the runner's own predictor and learner. */
#ifndef CORELEND_SIM_LOOPS_LOOP_SIM_H
#define CORELEND_SIM_LOOPS_LOOP_SIM_H

#include "common/learn/dispatch/loop_policy.h"
#include "tools/trace/trace.h"

/**
 * struct loop_sim_request - what to simulate
 * @trace: the program
 * @symbols: its sequence
 * @cpus: how many cores there are, the program's own included
 * @load: the share of the time for which other work takes each of the others
 * @burst_ns: the mean length of its bursts
 * @seed: for that
 * @policy: the values that the learner starts from and leaves
 */
struct loop_sim_request {
	const struct trace *trace;
	const uint32_t *symbols;
	uint32_t cpus;
	double load;
	uint64_t burst_ns, seed;
	struct loop_policy *policy;
};

/* @committed is a share of the jobs. */
struct loop_sim_result {
	double speedup, committed;
};

struct loop_sim_result loop_sim(const struct loop_sim_request *request);

/*
 * The program's time if each pass in which a job committed were divided evenly among @cpus, at no
 * cost. With one, that is its time alone.
 */
double loop_sim_ideal_ns(const struct trace *trace, uint32_t cpus);

#endif
