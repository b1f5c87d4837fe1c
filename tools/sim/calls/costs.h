/* SPDX-License-Identifier: MIT */
/* What the runtime's work takes, in nanoseconds. Documentation/dispatch.md gives the origin. */
#ifndef CORELEND_SIM_CALLS_COSTS_H
#define CORELEND_SIM_CALLS_COSTS_H

#include <stdint.h>

/**
 * struct costs - see above
 * @start: starting the agent, before the program
 * @loan: from the first call until cores are lent
 * @spawn: the program's part in starting a worker
 * @count: letting a call pass during a back-off
 * @observe: observing a call and predicting from it
 * @dispatch: writing a job, besides its calls
 * @predict: adding a call to a job
 * @commit: checking the process, at a job's first commit
 * @accept: taking one call's result
 * @compare: the program's check of a page that a call touched
 * @inspect: and what that takes besides, if no recent call had touched it
 * @apply: and its copy of a page that a call changed
 * @wake: from a dispatch until an idle worker begins
 * @job: a worker's own work on a job
 * @call: and on each of its calls
 * @fault: its fetch of a page that it did not hold
 * @refresh: its fresh copy, for each job, of a page that it did
 * @scan: its search of a page that a call changed
 * @learning_failures: how many jobs fail at first, while the runtime learns which pages change
 * @held_pages: how many of a call's pages it is taken to hold, at most
 * @sharing: the percentage by which the program's calls are slower while a worker runs
 * @crowding: that by which a call is slower in a worker
 * @tracking: and by which it is slower again once conflicts have pages tracked by the byte
 * @jitter: the standard deviation of its speed from job to job, as a percentage
 */
struct costs {
	uint64_t start, loan, spawn;
	uint64_t count, observe, dispatch, predict, commit, accept, compare, inspect, apply;
	uint64_t wake, job, call, fault, refresh, scan;
	uint64_t learning_failures, held_pages, sharing, crowding, tracking, jitter;
};

extern const struct costs live_costs;

#endif
