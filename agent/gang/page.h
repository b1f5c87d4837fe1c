/* SPDX-License-Identifier: MIT */
/*
 * The memfd that the agent shares with a tracer. A tracer runs as its user, so the agent copies a
 * record and checks the copy, and reads nothing else.
 */
#ifndef CORELEND_AGENT_GANG_PAGE_H
#define CORELEND_AGENT_GANG_PAGE_H

#include "common/learn/gang/turn_trial.h"
#include "common/process.h"

#define GANG_TRACER_NAME "corelend-gang"

/* The tracer's standard input is a pipe, which the agent closes to end it. This is the memfd. */
#define GANG_PAGE_FD 3

#define GANG_ROOTS 256
#define GANG_RECORDS 256

/**
 * struct gang_root - a process whose descendants belong to one run, as it does itself
 * @pid: 0 in a free slot; written last
 * @run: the agent's number for the run, or 0 if these processes must be left alone
 */
struct gang_root {
	pid_t pid;
	uint32_t run;
};

/**
 * struct gang_record - one process whose busy threads have waited for CPUs
 * @pid: 0 in a slot that was never used
 * @run: as in its root
 * @outcome: the highest enum gang_outcome that was ever true of it
 * @error: the errno with which ptrace was refused
 * @threads: the most that were busy at once
 * @turns: how often it was released for a turn
 * @takes_turns: not 0 while it does
 * @gain_percent: the useful work with turns, as a percentage of that without
 * @spin_ns: an estimate of the CPU time that it spun away while it was watched
 * @held_ns: how long it has waited for its turns
 * @name: as from process_name()
 * @library: the file in which it was first seen spinning, or empty
 */
struct gang_record {
	pid_t pid;
	uint32_t run, outcome, error, threads, turns, takes_turns, gain_percent;
	uint64_t spin_ns, held_ns;
	char name[PROCESS_NAME_SIZE];
	char library[256];
};

/**
 * struct gang_page - all of it
 * @expiry_ns: the agent's lease; after this time the tracer releases every thread, and exits
 * @roots: the agent's, each in one slot for as long as its run is open
 * @next_record: the tracer's: where its search for a free record starts
 * @records: the tracer's; that of a process that has ended stays until its slot is needed
 */
struct gang_page {
	uint64_t expiry_ns;
	struct gang_root roots[GANG_ROOTS];
	uint32_t next_record;
	struct gang_record records[GANG_RECORDS];
};

#endif
