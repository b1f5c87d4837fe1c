/* SPDX-License-Identifier: MIT */
/*
 * The tracer, corelend-gang, makes one user's spinning processes take turns. In each tick:
 *
 *	tree.c		finds the processes of the runs, and sees which threads are runnable
 *	tick.c		measures, plans the turns, and asks for threads to be held or sampled
 *	hold.c		stops and releases threads with ptrace
 *	sample.c	looks at where a stopped thread is
 */
#ifndef CORELEND_AGENT_GANG_TRACER_TRACER_H
#define CORELEND_AGENT_GANG_TRACER_TRACER_H

#include <sys/queue.h>

#include "agent/gang/page.h"
#include "common/transfer.h"
#include "common/learn/gang/turn_trial.h"
#include "common/learn/gang/turns.h"

enum thread_state {
	THREAD_FREE, /* not attached */
	THREAD_STOPPING, /* it stops before it runs another instruction of its own */
	THREAD_HELD,
	THREAD_TRANSFERRING, /* stopped until its system call has been finished for it */
};

/**
 * struct thread - one thread of a process
 * @link: among the process's
 * @attached_link: among the tracer's attached ones, unless it is THREAD_FREE
 * @process: whose
 * @tid: its number
 * @stat_file: its /proc/PID/task/TID/stat, which fails once the number may be another's
 * @state: see above
 * @history: a bit for each recent tick, the latest lowest: it was runnable, or held
 * @cpu: where it last ran
 * @has_spun: a sample has shown it spinning
 * @wants_sample: its coming stop is a sample
 * @has_own_filter: it is known to have a seccomp filter that "corelend run" has not tested
 * @spared_until_ns: it is not interrupted before this time
 * @transfer: while it is THREAD_TRANSFERRING
 */
struct thread {
	TAILQ_ENTRY(thread) link, attached_link;
	struct process *process;
	pid_t tid;
	int stat_file;
	enum thread_state state;
	uint8_t history;
	unsigned int cpu;
	bool has_spun, wants_sample, has_own_filter;
	uint64_t spared_until_ns;
	struct transfer *transfer;
};

/**
 * struct process - one process of a run
 * @link: among the tracer's
 * @threads: all of them
 * @pid: its number
 * @run: as in its root; 0 if it is to be left alone
 * @member: its part in the plan
 * @record: NULL until it is first sampled
 * @tested_filters: as seccomp_tested_filters(), once it is known to have any
 * @busy: how many of its threads are
 * @stopped: by job control
 * @held: its busy threads are to stay stopped
 * @cpu_ns: its CPU time at the last tick
 * @ran_ns: how much of that came in the last tick
 * @recent_ran_ns: the same over the last few ticks
 * @recent_wanted_ns: and what its runnable threads would have had with a CPU each
 * @unsampled_ns: the CPU time for which its next sample stands
 * @spin_history: a bit for each recent sample, the latest lowest: it was spinning
 * @calm_samples: how many there have been since the last of those
 * @sampled_ns: when it was last interrupted for one
 * @rival_ns: when it last competed for CPUs with another process that spins
 */
struct process {
	TAILQ_ENTRY(process) link;
	TAILQ_HEAD(, thread) threads;
	pid_t pid;
	uint32_t run;
	struct gang_member member;
	struct gang_record *record;
	unsigned long tested_filters;
	unsigned int busy;
	bool stopped, held;
	uint64_t cpu_ns, ran_ns, recent_ran_ns, recent_wanted_ns, unsampled_ns;
	uint8_t spin_history;
	unsigned int calm_samples;
	uint64_t sampled_ns, rival_ns;
};

/**
 * struct tracer - all of its state
 * @page: shared with the agent
 * @processes: parents before their children
 * @attached: the threads that are not THREAD_FREE
 * @newest: process_newest() when the trees were last walked
 * @walk_ns: they are not walked again before this time
 * @trial: decides whether there are turns
 * @measure: of the tick in progress
 * @contended: the processes that spin did not all fit in that tick
 * @ticked_ns: when it began
 * @changed_ns: when the width of a team last changed
 * @turns_here: how many turns have begun since the tracer last moved to another CPU
 * @needed_ns: when a process last had busy threads that waited for CPUs
 */
struct tracer {
	struct gang_page *page;
	TAILQ_HEAD(, process) processes;
	TAILQ_HEAD(, thread) attached;
	pid_t newest;
	uint64_t walk_ns;
	struct turn_trial trial;
	struct gang_measure measure;
	bool contended;
	uint64_t ticked_ns, changed_ns;
	unsigned int turns_here;
	uint64_t needed_ns;
};

extern struct tracer tracer;

#define for_each_process(process) TAILQ_FOREACH(process, &tracer.processes, link)
#define for_each_thread(thread, process) TAILQ_FOREACH(thread, &(process)->threads, link)

static inline bool thread_is_runnable(const struct thread *thread)
{
	return thread->history & 1;
}

/* Runnable in two of the last six ticks. A thread of a pool counts from when it wakes. */
static inline bool thread_is_busy(const struct thread *thread)
{
	return __builtin_popcount(thread->history & 0x3f) >= 2 ||
	       (thread->has_spun && thread_is_runnable(thread));
}

/* Whether its threads have lately spent over a fifth of their runnable time waiting. */
static inline bool process_is_starved(const struct process *process)
{
	return process->recent_ran_ns * 5 < process->recent_wanted_ns * 4;
}

/* tree.c */
void tree_update(uint64_t now_ns, uint64_t elapsed_ns);

/* tick.c: returns the time until the next. */
uint64_t tick(uint64_t now_ns);

/* hold.c */
void hold_init(void);

/* False unless the thread was free and runnable, and is now stopping. */
bool hold_interrupt(struct thread *thread, uint64_t now_ns);
void hold_release(struct process *process);

/* For a thread that has ended. */
void hold_forget(struct thread *thread);

/* Serves stops and transfers until @until_ns. False, at once, if @watched is hung up. */
bool hold_serve(uint64_t until_ns, int watched);

/* sample.c: whether the process has a record now, and can be sampled. */
bool sample_prepare(struct process *process);
void sample_take(struct thread *thread, const struct user_regs_struct *registers);

static inline void record_outcome(struct gang_record *record, enum gang_outcome outcome)
{
	if (outcome > record->outcome)
		record->outcome = outcome;
}

#endif
