/* SPDX-License-Identifier: MIT */
/* What is done before a team starts, and after it ends. */
#ifndef CORELEND_POOLS_REGION_H
#define CORELEND_POOLS_REGION_H

#include "lib/pools/pool.h"
#include "lib/pools/waiting.h"

/**
 * struct team_call - the arguments that every way of starting a team has
 * @code: what each thread runs
 * @data: its argument
 * @threads: the num_threads clause, or 0
 */
struct team_call {
	void (*code)(void *data);
	void *data;
	unsigned int threads;
};

/**
 * struct region - one region, which must stay in place until its team has ended
 * @reductions: first, where GOMP_parallel_reductions() looks for them in a region's data
 * @pool: set by the caller
 * @asked: set by the caller: what the program passed
 * @iterations: set by the caller: the length of a combined loop, or 0
 * @sections: set by the caller: the number of combined sections, or 0
 * @takes_member: set by the caller: @given may have other code and data than @asked
 * @given: what to pass to the library
 * @spins: how its threads wait
 * @overrides: libgomp's dynamic flag is cleared, and each thread of the team must set it again
 * @on_trial: a trial has changed its size
 * @added: how many threads it adds to those at work
 * @tally: where its time goes, or NULL
 * @began_ns: with @tally
 * @slice_ns: of the trial that it is in, or 0
 */
struct region {
	void *reductions;
	struct pool *pool;
	struct team_call asked;
	unsigned long iterations;
	unsigned int sections;
	bool takes_member;
	struct team_call given;
	struct spins spins;
	bool overrides, on_trial;
	unsigned int added;
	struct corelend_team_tally *tally;
	uint64_t began_ns, slice_ns;
};

void region_begin(struct region *region);
void region_end(const struct region *region);

/* Counts a wait, and lets the waiting follow the load within a region that lasts. */
void region_at_wait(struct pool *pool, bool is_barrier);

/* For the child of a fork. */
void regions_forget(void);

#endif
