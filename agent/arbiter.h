/* SPDX-License-Identifier: MIT */
/* Decides which idle cores are lent to whom. Pure: samples in, sets of CPUs out. */
#ifndef CORELEND_AGENT_ARBITER_H
#define CORELEND_AGENT_ARBITER_H

#include <corelend/counters.h>
#include <corelend/decision.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#include "agent/topology.h"

/* Evidence that other work wants a CPU, or that a program is waiting for one. */
struct pressure {
	int64_t level_ns;
	bool relieved;
};

/**
 * struct borrower - a client, as the arbiter sees it
 * @link: in the arbiter's list
 * @allowed: set by the caller: the CPUs that it may use
 * @wanted: set by the caller: the most cores that it can use, 0 while it makes no calls
 * @waited_ns: added to by the caller: how long its calling threads have waited for a CPU
 * @crowding: the pressure that those waits amount to
 * @lent: the result
 */
struct borrower {
	LIST_ENTRY(borrower) link;
	struct corelend_cpus allowed;
	unsigned int wanted;
	uint64_t waited_ns;
	struct pressure crowding;
	struct corelend_cpus lent;
};

struct arbiter_cpu {
	struct corelend_cpu_sample previous;
	struct pressure pressure;
	uint64_t borrowed_ns;
	bool occupied;
	struct borrower *holder;
};

struct arbiter {
	LIST_HEAD(, borrower) borrowers;
	uint64_t previous_ns;
	struct corelend_cpus idle;
	struct arbiter_cpu cpus[CORELEND_MAX_CPUS];
};

/* A zeroed arbiter is ready for use. */
void arbiter_add(struct arbiter *arbiter, struct borrower *borrower);
void arbiter_remove(struct arbiter *arbiter, struct borrower *borrower);

/*
 * Notes that since the last round a borrower's worker, or its own thread, ran on @cpu.
 * The agent counts as a worker.
 */
void arbiter_note_task(struct arbiter *arbiter, unsigned int cpu, uint64_t run_ns, bool worker);

/* Takes the round's samples, one for each of CORELEND_MAX_CPUS, and updates every loan. */
void arbiter_round(struct arbiter *arbiter, const struct topology *topology,
		   const struct corelend_cpu_sample *samples, uint64_t now_ns);

#endif
