/* SPDX-License-Identifier: MIT */
/*
 * Where and how long tasks have run, from /proc. Opening a file there costs more than reading it.
 */
#ifndef CORELEND_AGENT_LOCAL_SCHEDULE_H
#define CORELEND_AGENT_LOCAL_SCHEDULE_H

#include <corelend/counters.h>

#include "common/process.h"

/* Tasks whose files stay open. Two whose numbers collide take turns, which only costs time. */
#define WATCHED_TASKS 251

/* Zeroed, it has nothing open. */
struct schedules {
	struct watched_task {
		pid_t client, tid;
		int status_file, times_file;
		struct task_status status;
		uint64_t run_ns;
	} tasks[WATCHED_TASKS];
};

/* Fills in the task's CPU and times. False if it is not the client's. */
bool schedules_read(struct schedules *schedules, pid_t client, struct corelend_task_sample *task);

void schedules_forget(struct schedules *schedules, pid_t client);

#endif
