/* SPDX-License-Identifier: MIT */
/* What the system agent knows of a process that uses the CPUs, whether or not it is a client. */
#ifndef CORELEND_AGENT_OBSERVER_BUSY_PROCESS_H
#define CORELEND_AGENT_OBSERVER_BUSY_PROCESS_H

#include <corelend/maps.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/cgroup.h"

/* It waits for CPUs that other work has; waits because its quota is used up; spins. */
#define CORELEND_STATE_STARVED 1
#define CORELEND_STATE_THROTTLED 2
#define CORELEND_STATE_SPINNING 4

/* By the number of each bit. */
extern const char *const busy_state_names[3];

struct busy_states {
	char text[sizeof("starved,throttled,spinning")];
};

/**
 * struct busy_record - the past of a process
 * @since_ns: tells its entry from a later one
 * @time_ns: the tick as of which the totals were last taken
 * @gap_ns: how long before that they were taken too
 * @elapsed: the time that the averages cover, in nanoseconds, weighted as they are; 0 at first
 * @quotas: as last read
 * @quotas_ns: when
 * @at_quota: one of them was used up between the last two readings
 * @has_just_spun: the last interval shows spinning by itself, as the averages would only later
 */
struct busy_record {
	uint64_t since_ns, time_ns, gap_ns;
	double elapsed;
	struct quotas quotas;
	uint64_t quotas_ns;
	bool at_quota, has_just_spun;
};

/**
 * struct busy_process - one that has lately run, or waited to, for a fifth of the time or more
 * @pid: in the agent's PID namespace; never a kernel thread
 * @start_ns: when it started, on CLOCK_BOOTTIME; exec does not change it
 * @uid: its real user
 * @gid: its real group
 * @name: of its main thread; the user's own text
 * @real_time: the thread that ran last has a real-time or deadline policy
 * @run_ns: how long its threads have run since it was first seen, or last called exec
 * @wait_ns: how long they have waited for a CPU
 * @spin_ns: the part of @run_ns in which they waited for each other, as sampled
 * @running: how many of its threads run, on average over the last few tenths of a second
 * @waiting: how many wait for a CPU
 * @spinning: how many of @running spin
 * @threads: how many are busy: @running and @waiting, rounded, and at least 1
 * @states: CORELEND_STATE_* bits
 * @spin_address: where it was last seen to spin, or 0 if it has only called sched_yield()
 * @hot_address: where it runs most, or 0
 * @in_run: set by the agent: the tracer of a run has seen it spin
 * @takes_turns: the same: and has it take turns
 * @record: what the averages are made from
 */
struct busy_process {
	pid_t pid;
	uint64_t start_ns;
	uid_t uid;
	gid_t gid;
	char name[CORELEND_NAME_SIZE];
	bool real_time;
	uint64_t run_ns, wait_ns, spin_ns;
	double running, waiting, spinning;
	unsigned int threads, states;
	uint64_t spin_address, hot_address;
	bool in_run, takes_turns;
	struct busy_record record;
};

/* Takes a reading of the process's entry. Returns false if it is no longer busy. */
bool busy_process_update(struct busy_process *process, const struct corelend_sched_sample *sample,
			 uint64_t now_ns);

/* Whether its quotas should be read and given to the next function, before it is next updated. */
bool busy_process_needs_quotas(const struct busy_process *process, uint64_t now_ns);
void busy_process_note_quotas(struct busy_process *process, const struct quotas *quotas,
			      uint64_t now_ns);

/* The names of its states, with commas between them, or "-". */
struct busy_states busy_states(const struct busy_process *process);

/* For qsort() on pointers: those in some state come first, and then the busiest. */
int busy_process_compare(const void *one, const void *other);

#endif
