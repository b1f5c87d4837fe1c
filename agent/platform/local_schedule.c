// SPDX-License-Identifier: MIT
#include "agent/platform/local_schedule.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static void unwatch(struct watched_task *watched)
{
	if (watched->tid && watched->status_file >= 0)
		close(watched->status_file);
	if (watched->tid && watched->times_file >= 0)
		close(watched->times_file);
	*watched = (struct watched_task){ 0 };
}

static int open_file(pid_t pid, pid_t tid, const char *name)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/task/%d/%s", pid, tid, name);
	return open(path, O_RDONLY | O_CLOEXEC);
}

static bool reread(int file, char *text, size_t size)
{
	ssize_t length = pread(file, text, size - 1, 0);

	text[length < 0 ? 0 : length] = '\0';
	return length > 0;
}

bool schedules_read(struct schedules *schedules, pid_t client, struct corelend_task_sample *task)
{
	struct watched_task *watched = &schedules->tasks[task->tid % WATCHED_TASKS];
	bool worker = task->flags & CORELEND_TASK_WORKER;
	pid_t tid = task->tid, pid = worker ? tid : client;
	char text[TASK_STATUS_SIZE];

	if (watched->client != client || watched->tid != tid) {
		unwatch(watched);
		*watched = (struct watched_task){ .client = client,
						  .tid = tid,
						  .status_file = open_file(pid, tid, "stat"),
						  .times_file = open_file(pid, tid, "schedstat") };
	}
	if (reread(watched->times_file, text, sizeof(text))) {
		struct task_schedule schedule = task_schedule_parse(text);

		task->run_ns = schedule.run_ns;
		task->wait_ns = schedule.wait_ns;
	}
	/* A task that has not run is where it was. */
	if ((!task->run_ns || task->run_ns != watched->run_ns) &&
	    (!reread(watched->status_file, text, sizeof(text)) ||
	     !task_status_parse(text, &watched->status) ||
	     (worker && watched->status.parent != client))) {
		unwatch(watched);
		return false;
	}
	watched->run_ns = task->run_ns;
	task->cpu = watched->status.cpu;
	return true;
}

void schedules_forget(struct schedules *schedules, pid_t client)
{
	for (size_t index = 0; index < WATCHED_TASKS; index++)
		if (schedules->tasks[index].client == client)
			unwatch(&schedules->tasks[index]);
}
