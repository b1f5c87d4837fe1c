/* SPDX-License-Identifier: MIT */
/* What is done before a team starts, and after it ends. */
#ifndef CORELEND_OMP_REGION_H
#define CORELEND_OMP_REGION_H

#include <corelend/teams.h>
#include <stdbool.h>
#include <stdint.h>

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
 * @asked: set by the caller: what the program passed
 * @iterations: set by the caller: the length of a combined loop, or 0
 * @sections: set by the caller: the number of combined sections, or 0
 * @given: what to pass to libgomp
 * @overrides: libgomp's dynamic flag is cleared, and each thread of the team must set it again
 * @on_trial: a trial has changed its size
 * @added: how many threads it adds to those at work
 * @tally: where its time goes, or NULL
 * @began_ns: with @tally
 * @slice_ns: of the trial that it is in, or 0
 */
struct region {
	void *reductions;
	struct team_call asked;
	unsigned long iterations;
	unsigned int sections;
	struct team_call given;
	bool overrides, on_trial;
	unsigned int added;
	struct corelend_team_tally *tally;
	uint64_t began_ns, slice_ns;
};

/* Loads libgomp and joins the agent. False if there is nothing to tune, or nobody to tune it. */
bool regions_prepare(void);

void region_begin(struct region *region);
void region_end(const struct region *region);

/* Counts a wait, and lets the waiting follow the load within a region that lasts. */
void region_at_wait(bool is_barrier);

#endif
