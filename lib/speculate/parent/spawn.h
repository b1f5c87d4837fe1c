/* SPDX-License-Identifier: MIT */
/* Starts and ends worker processes. Signals are blocked, and the program has one thread. */
#ifndef CORELEND_SPECULATE_PARENT_SPAWN_H
#define CORELEND_SPECULATE_PARENT_SPAWN_H

#include <sys/types.h>

#include "lib/speculate/shared/mailbox.h"

struct worker_process {
	pid_t pid;
	struct mailbox *mailbox;
};

/* When this returns, the worker holds none of the program's files or memory. */
enum corelend_obstacle spawn_worker(struct worker_process *process, int cpu);

/* Kills the worker and unmaps its mailbox, but does not wait for it. */
void spawn_kill(struct worker_process *process);

/* Returns true, having released its process ID, if the worker has exited. */
bool spawn_reap(pid_t pid);

#endif
