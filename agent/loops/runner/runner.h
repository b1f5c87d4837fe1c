/* SPDX-License-Identifier: MIT */
/*
 * The runner, corelend-loops, speculates in the loops of one program. Documentation/loops.md has
 * the method. Its parts:
 *
 *	levels.c	samples the program, hooks its loops, and picks one
 *	rounds.c	serves the parks in that loop, with observe.c, plan.c and commit.c
 *	passes.c	notes how long the program stays in a loop
 *	diagnose.c	learns from a job that failed, with remedies.c
 *	synchronous.c	runs a job from the program's true state, while that waits
 *	overlays.c	has the workers' code rewritten, with libc.c
 *	reserves.c	keeps the blocks that jobs allocate from
 *	descriptors.c	says whether a job's writes may be made in a commit
 *	machine.c	predicts and compares states, with reals.c
 *	control.c	waits for the program to park, and commands it
 *	workers.c	starts workers, and hands them jobs, with watchpoints.c
 *	obstacles.c	says whether the process may be touched at all
 *	protect.c	has the kernel note the program's writes to its large inputs
 *	code/		finds loops in the program's code, patches it, and rewrites it for workers
 */
#ifndef CORELEND_AGENT_LOOPS_RUNNER_RUNNER_H
#define CORELEND_AGENT_LOOPS_RUNNER_RUNNER_H

#include <corelend/loop_worker.h>

#include "agent/loops/page.h"
#include "agent/loops/runner/rewrite.h"

#define PAGE_BYTES 4096UL

/* In ns. A hook takes about 3. */
#define SHORTEST_ITERATION 150

#define MOST_ACCESSES 512

/* Of the stack, from its pointer up, that a state has images of. The rest are a loop's own. */
#define STACK_IMAGES 2
#define WATCHED_PAGES (CORELEND_LOOP_IMAGES - STACK_IMAGES)

/**
 * struct runner - what all parts use
 * @control: a copy of the program's control block, as last read
 * @pid: the program
 * @pidfd: the same
 * @memory: its /proc/PID/mem. An exec cuts off the writes that go through this
 * @page: shared with the agent
 * @program: its code
 * @code: the address of its corelend_loop_code
 * @control_address: and that of its control block
 * @marker: that of CORELEND_LOOP_MARKER, or 0
 * @stack: its main stack
 * @lent: the CPUs that the workers are on
 * @events: an eventfd, with which a worker asks for an instruction to be rewritten
 * @worker_address: where every worker has its memory, to which generated code refers
 * @placeholder: as a job has it
 * @must_finish: a commit is making calls, so only the program's end ends the runner
 * @ending: the program has gone, or the runner is to exit
 */
struct runner {
	struct corelend_loop_control control;
	pid_t pid;
	int pidfd, memory;
	struct loops_page *page;
	struct program *program;
	uintptr_t code, control_address, marker;
	struct corelend_loop_range stack;
	struct corelend_cpus lent;
	int events;
	uintptr_t worker_address;
	uint64_t placeholder;
	bool must_finish, ending;
};

extern struct runner runner;

/**
 * struct remedies - what a loop's jobs do beyond running its code; each is taken up after a failure
 * @defers_calls: they log their output, and take over functions of libc
 * @has_used_calls: one has been seen to need that
 * @ends_at_writes: its output goes where a commit may not write
 * @reads_files: they open and read files
 * @bridges: a worker runs the program's last iterations before each job, as the warm-up did
 * @reserve_bytes: the size of a new reserve, or 0 if they use libc's allocator
 * @streams: as a job has them
 * @stack_stream: the same
 * @has_no_totals: the code for those could not be generated
 * @totals: whose updates they defer
 * @opener_count: how many of @openers are in use
 * @openers: as a job has them
 * @access_count: how many of @accesses are in use
 * @accesses: instructions that have touched moved pages
 * @refused_access: the last that could not be rewritten
 * @frame_array: one that the loop may be filling in the page of its frame
 * @frame_array.first: where a job failed there, and each since further up
 * @frame_array.last: the latest of those
 * @frame_array.first_hits: the loop's counter at the first
 * @frame_array.end_hits: no job is made before this
 * @frame_array.failures: how many there have been
 * @frame_array.pauses: how often jobs have been put off
 */
struct remedies {
	bool defers_calls, has_used_calls, ends_at_writes, reads_files, bridges, has_no_totals;
	size_t reserve_bytes;
	struct corelend_loop_streams streams;
	uintptr_t stack_stream;
	struct totals totals;
	size_t opener_count, access_count;
	uintptr_t openers[CORELEND_LOOP_OPENERS], accesses[MOST_ACCESSES], refused_access;
	struct frame_array {
		uintptr_t first, last;
		uint64_t first_hits, end_hits;
		unsigned int failures, pauses;
	} frame_array;
};

/**
 * struct level - what the runner knows of one loop; it is the loop's state
 * @loop: which
 * @record: for the agent
 * @published: where that is in the agent's page, or NULL
 * @describe_ns: its source line is looked for when it has had this much time
 * @values: what has been learnt
 * @hooked_ns: when it was last hooked
 * @hooked_hits: its counter then
 * @iteration_ns: the latest estimate, or 0
 * @retry_ns: it is left alone until then
 * @backoffs: how often in a row that has been so
 * @failures: jobs in a row that have failed, and have taught nothing new
 * @attempts: and those that have, whatever they have taught
 * @stalls: how often its counter has stood still for too long
 * @step_retry: an earlier pass's steps are used once it has so many committed jobs
 * @step_backoff: how far off that was last put
 * @least_job_ns: shorter jobs have ended before their warm-up
 * @most_job_ns: longer ones have filled a log; or 0
 * @flushes: what workers have fetched is out of date each time that the loop is entered
 * @is_early: see LOOP_IS_EARLY
 * @has_curves: it takes three observations to predict
 * @plain_stack: a stack pointer below which nothing was found to be in use
 * @watched_count: how many of @watched are in use
 * @watched: pages that keep changing, and so are predicted
 * @exact_count: how many pages have been added to @exact, which is a ring
 * @exact: pages that a worker must neither open ahead nor keep
 * @last_conflicts: the pages at which the last job failed
 * @remedies: see there
 */
struct level {
	struct loop *loop;
	struct loop_record record, *published;
	uint64_t describe_ns;
	struct loop_values values;
	uint64_t hooked_ns, hooked_hits;
	double iteration_ns;
	uint64_t retry_ns;
	unsigned int backoffs, failures, attempts, stalls;
	uint64_t step_retry, step_backoff;
	uint64_t least_job_ns, most_job_ns;
	bool flushes, is_early, has_curves;
	uintptr_t plain_stack;
	unsigned int watched_count;
	uintptr_t watched[WATCHED_PAGES];
	unsigned int exact_count;
	__u64 exact[CORELEND_LOOP_EXACT_PAGES];
	uintptr_t last_conflicts[CORELEND_LOOP_CONFLICTS];
	struct remedies remedies;
};

static inline bool is_among(uintptr_t address, const uintptr_t *addresses, size_t count)
{
	while (count && addresses[count - 1] != address)
		count--;
	return count;
}

/* With dispatch=always there is no back-off, and jobs are tiny, so that tests see many. */
static inline bool is_eager(void)
{
	return runner.page->dispatch == CORELEND_DISPATCH_ALWAYS;
}

/* main.c: false, at once, if the runner is to end. A worker's question ends it early too. */
bool runner_sleep(uint64_t ns);

/* Whether the CPUs that are lent are still those in @runner.lent. */
bool runner_has_loan(void);

/* An address far from where the kernel, a sanitizer or a language's runtime puts anything. */
uintptr_t runner_far_address(void);

/* Returns a descriptor of one of the program's files in /proc, or -1. */
int runner_open(const char *name, int flags);

/* levels.c */
void levels_run(void);
void level_publish(struct level *level);

/* Whether the latest sample showed it. */
bool level_is_in_nest(const struct level *level);

/* About how long the loop lasts each time that it is entered, or INFINITY. */
double level_pass_ns(const struct level *level);

/* Whether another loop of the nest is ready, and is expected to save more. */
bool level_has_better(const struct level *level);

/* rounds.c: returns once the loop has ended, or false if it is not worth going on. */
bool rounds_run(struct level *level);

/* overlays.c: answers the workers that have asked. */
void overlays_serve(void);

/* obstacles.c */
enum loop_obstacle obstacles_prepare(void);

/* The rest is set only if there is no obstacle. */
struct process_state {
	enum loop_obstacle obstacle;
	bool is_running, has_threads, has_filter, has_pinned_pages;
	uint64_t caught_signals;
};

struct process_state obstacles_check(void);

/* protect.c: for a program that is parked with its signals blocked. */
bool protect_ranges(const struct corelend_loop_range *ranges, size_t count);

#endif
