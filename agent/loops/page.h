/* SPDX-License-Identifier: MIT */
/*
 * What the agent shares with a runner, the process that speculates in one program's own loops. The
 * runner has the program's user and group, so the agent copies what it reads, and checks the copy.
 *
 * The runner is started as "corelend-loops PID", with this page as a memfd on standard input and a
 * pidfd of the program on standard output. It exits by itself, with its hooks taken out, when the
 * program exits or calls exec, when the lease has expired, or on SIGTERM.
 */
#ifndef CORELEND_AGENT_LOOPS_PAGE_H
#define CORELEND_AGENT_LOOPS_PAGE_H

#include <corelend/decision.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/learn/dispatch/loop_policy.h"
#include "common/loop_pass.h"

#define LOOP_RECORDS 32
#define LOOP_PASSES 8192
#define LOOP_TEXT_SIZE 160

/* Why nothing can be done for the whole process at present. */
enum loop_obstacle {
	LOOP_OBSTACLE_NONE,
	LOOP_OBSTACLE_NO_HOOK, /* it has not loaded the loader hook, as a static program has not */
	LOOP_OBSTACLE_NO_ACCESS, /* ptrace or /proc/PID/mem is refused */
	LOOP_OBSTACLE_TRACED, /* it is being debugged */
	LOOP_OBSTACLE_SECCOMP, /* it has a filter that the runner has not */
	LOOP_OBSTACLE_THREADS, /* another of its threads is at work, or can wake by itself */
	LOOP_OBSTACLE_SANITIZER, /* or Valgrind */
	LOOP_OBSTACLE_LIMIT, /* on its address space or data */
	LOOP_OBSTACLE_PROCESSOR, /* XSAVE or FSGSBASE is missing, or it uses AMX or a shadow stack */
	LOOP_OBSTACLE_NO_WORKER, /* one could not be started */
	LOOP_OBSTACLE_COUNT
};

/* What came of one loop. */
enum loop_outcome {
	LOOP_UNTRIED, /* another level of its nest was used, or it ended first */
	LOOP_GAINED,
	LOOP_NO_SITE, /* it has no instruction that can be hooked safely */
	LOOP_OTHER_STACK, /* it runs in a coroutine or a signal handler, or cannot be unwound */
	LOOP_TOO_SHORT, /* its iterations, or the whole loop, take too little time */
	LOOP_TOO_LONG, /* too few of its iterations were seen */
	LOOP_REGISTER, /* each iteration depends on the one before, through the register @cause */
	LOOP_MEMORY, /* the same, through the variable or address @cause */
	LOOP_SYSTEM_CALL, /* it makes one too often; @cause is its number */
	LOOP_UNTRACKED, /* it reads a clock, or touches shared memory or too much memory */
	LOOP_UNPREDICTABLE, /* workers faulted where they were predicted to start */
	LOOP_COSTLY, /* results were right, but cost more than they saved */
	LOOP_GENERATOR, /* each iteration draws from one of libc's random generators */
	LOOP_OUTCOME_COUNT
};

/**
 * struct loop_record - one loop that was found
 * @key: the same in every run of one build
 * @function: demangled; without symbols, the module's name and the offset in it
 * @source: "FILE:LINE", or empty
 * @cause: see enum loop_outcome
 * @outcome: an enum loop_outcome
 * @depth: how many loops were around it, in its function and its callers
 * @time_ns: how long the program was seen in it
 * @jobs: how many were given to workers
 * @committed_jobs: and how many of those were used
 * @dispatched: iterations that workers ran or were given
 * @committed: those that were used
 * @saved_ns: the time that those would have taken, less all that this loop cost the program
 */
struct loop_record {
	uint64_t key;
	char function[LOOP_TEXT_SIZE], source[LOOP_TEXT_SIZE], cause[LOOP_TEXT_SIZE];
	uint32_t outcome, depth;
	uint64_t time_ns, jobs, committed_jobs, dispatched, committed;
	int64_t saved_ns;
};

/* A pass through the loop with that @key, which began at that time of CLOCK_MONOTONIC. */
struct loop_event {
	uint64_t key, began_ns;
	struct loop_pass pass;
};

/**
 * struct loops_page - the agent writes the members down to @has_policy, and the runner the rest
 * @expiry_ns: the end of the lease, on CLOCK_MONOTONIC
 * @lent: the CPUs for the workers and the runner itself; while it is empty, the runner rests
 * @dispatch: an enum corelend_dispatch. With "always" there is no back-off, and jobs are tiny
 * @has_policy: set, with release order, once @stored_policy is filled in; it may never be
 * @stored_policy: what earlier runs of the program have learnt
 * @policy: the same with what this run has learnt, for the agent to save
 * @wanted_workers: how many CPUs it could use now; 0 while it has backed off
 * @workers: their PIDs, or 0, and then the helper's; they are the runner's children
 * @obstacle: an enum loop_obstacle
 * @record_count: how many of @records are in use
 * @records: when there are more loops, those with the least time are dropped
 * @dispatched: the total over all loops, dropped ones included
 * @committed: the same
 * @saved_ns: the same
 * @pass_count: how many passes there have been; the last may still be growing
 * @passes: the first of them
 */
struct loops_page {
	uint64_t expiry_ns;
	struct corelend_cpus lent;
	uint32_t dispatch, has_policy;
	struct loop_policy stored_policy;

	struct loop_policy policy;
	uint32_t wanted_workers;
	pid_t workers[LOOP_WORKERS + 1];
	uint32_t obstacle, record_count;
	struct loop_record records[LOOP_RECORDS];
	uint64_t dispatched, committed;
	int64_t saved_ns;
	uint64_t pass_count;
	struct loop_event passes[LOOP_PASSES];
};

#endif
