/* SPDX-License-Identifier: MIT */
/* Where and for how long a program's main thread, its runner and its workers have run. */
#ifndef CORELEND_AGENT_CONTROLLERS_LOOPS_USAGE_H
#define CORELEND_AGENT_CONTROLLERS_LOOPS_USAGE_H

#include "agent/controllers/loops/runner.h"
#include "common/process.h"

/**
 * struct usage - see usage_init()
 * @main: the main thread's times at the last sample
 * @recent: and their growth since the one before
 * @window_ns: when the window began over which the program is being judged
 * @window_main_ns: how long its main thread had then run or been runnable
 * @window_others_ns: how long its other threads had run
 * @computed_ns: when a window last showed it computing; 0 if other threads have worked since
 * @total_ns: how long the main thread has run since usage_init()
 * @helpers: the runner's children as last seen, and then the runner
 */
struct usage {
	struct task_schedule main, recent;
	uint64_t window_ns, window_main_ns, window_others_ns, computed_ns, total_ns;
	struct helper_usage {
		pid_t pid;
		bool is_ours;
		uint64_t cpu_ns;
	} helpers[LOOP_WORKERS + 2];
};

/* For a program that is computing now. */
void usage_init(struct usage *usage, pid_t pid, uint64_t now_ns);
void usage_sample(struct usage *usage, pid_t pid, uint64_t now_ns);

/* Whether its main thread, and no other, has been at work lately. */
bool usage_is_computing(const struct usage *usage, uint64_t now_ns);

/* These tell the arbiter of the time since the last sample. The helpers must come first. */
void usage_note_helpers(struct usage *usage, const struct runner *runner, struct arbiter *arbiter,
			struct arbiter_client *cpus);
void usage_note_program(const struct usage *usage, const struct client_view *client,
			struct arbiter *arbiter, struct arbiter_client *cpus);

#endif
