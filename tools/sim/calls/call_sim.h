/* SPDX-License-Identifier: MIT */
/* Runs a trace of calls again on a simulated clock, as the live runtime and agent would. */
#ifndef CORELEND_SIM_CALLS_CALL_SIM_H
#define CORELEND_SIM_CALLS_CALL_SIM_H

#include "common/learn/dispatch/q_learning.h"
#include "tools/sim/calls/costs.h"
#include "tools/sim/setting.h"
#include "tools/trace/trace.h"

/* A program's calls, each with its symbol; and its time after the last. */
struct script {
	const struct trace_call *calls;
	const uint32_t *symbols;
	uint32_t length;
	uint64_t tail_ns;
};

/**
 * struct call_sim_request - what to simulate
 * @script: the program
 * @costs: the runtime's
 * @cpus: how many cores there are, the program's own included
 * @load: the share of the time for which other work takes each of the others
 * @burst_ns: the mean length of its bursts
 * @setting: not POLICY_PAPER; a threshold is in nanoseconds, or for POLICY_CONFIDENT a share
 * @table: the values that the learner starts from and leaves; may be NULL for another policy
 * @on_experience: is given each finished option, unless it is NULL
 * @seed: for the load and for exploration
 */
struct call_sim_request {
	struct script script;
	const struct costs *costs;
	uint32_t cpus;
	double load;
	uint64_t burst_ns;
	struct setting setting;
	struct q_table *table;
	void (*on_experience)(const struct corelend_experience *experience);
	uint64_t seed;
};

/* @speedup is over the program alone, without corelend. The others count calls. */
struct call_sim_result {
	double speedup;
	uint64_t dispatched, committed;
};

struct call_sim_result call_sim(const struct call_sim_request *request);

/* Whether it lasts under a year, so that no sum of its times can overflow. */
bool script_is_plausible(const struct script *script);

/* The time that the program takes alone. */
uint64_t script_serial_ns(const struct script *script);

/* dataflow.c: the time that it takes if every call is foreseen, and speculation costs nothing. */
uint64_t script_dataflow_ns(const struct script *script, uint32_t cpus);

#endif
