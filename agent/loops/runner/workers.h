/* SPDX-License-Identifier: MIT */
/* The runner's side of <corelend/loop_worker.h>. There is one worker for each lent CPU. */
#ifndef CORELEND_AGENT_LOOPS_RUNNER_WORKERS_H
#define CORELEND_AGENT_LOOPS_RUNNER_WORKERS_H

#include "agent/loops/runner/runner.h"

/**
 * struct worker - one of them
 * @pid: 0 if there is none
 * @cpu: where it runs
 * @shared: with it
 * @level: of its last job
 * @protections: how often pages had been protected again, at its last check
 * @protected: the ranges of its last answer have been protected
 * @overlay_generation: for overlays.c
 * @watched: where it has watchpoints
 */
struct worker {
	pid_t pid;
	unsigned int cpu;
	struct corelend_loop_worker *shared;
	const struct level *level;
	uint64_t protections;
	bool protected;
	uint64_t overlay_generation;
	struct corelend_loop_range watched[CORELEND_LOOP_FRAME_TOTALS];
};

/* Starts and ends workers to match @runner.lent, and replaces those that have died. */
void workers_update(void);

/* Fills in those that are free for a job, and returns how many there are. */
size_t workers_find_free(struct worker *found[LOOP_WORKERS]);

/* One more, of normal priority, for jobs that the program waits for. NULL unless it is free. */
struct worker *workers_find_helper(void);

/* Returns one whose job is waiting for an instruction to be rewritten, or NULL. */
struct worker *workers_find_asking(void);

/* Lets it go on. */
void worker_reply(struct worker *worker);

/* Also sets the watchpoints on the job's totals. Without those, the worker spoils the job. */
void worker_submit(struct worker *worker);

bool worker_has_answered(const struct worker *worker);

/* Ends its job, and does not wait. */
void worker_cancel(struct worker *worker);

/* Ends its job, with a check if it @checks. False if there was no answer in time. */
bool worker_finish(struct worker *worker, bool checks, bool trusts, uint64_t timeout_ns);

#endif
