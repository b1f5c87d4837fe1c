// SPDX-License-Identifier: MIT
/* Finds the processes of the runs in /proc, and sees which of their threads are runnable. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/gang/tracer/tracer.h"
#include "common/clock.h"
#include "common/cpus.h"

/* Walking the trees takes at most one part in so many of a CPU. */
#define WALK_COST_RATIO 100

/* A task has its number before /proc shows it, so they are walked this often even with none new. */
#define WALK_PERIOD (500 * MILLISECOND)

static struct gang_root read_root(size_t index)
{
	const struct gang_root *root = &tracer.page->roots[index];
	pid_t pid = __atomic_load_n(&root->pid, __ATOMIC_ACQUIRE);

	return (struct gang_root){ pid, root->run };
}

/* The run of which @pid is the root; otherwise @inherited, while that is open. */
static uint32_t run_of(pid_t pid, uint32_t inherited)
{
	uint32_t run = 0;

	for (size_t index = 0; index < GANG_ROOTS; index++) {
		struct gang_root root = read_root(index);

		if (root.pid == pid)
			return root.run;
		if (root.pid && root.run == inherited)
			run = inherited;
	}
	return run;
}

static void add_process(pid_t pid, uint32_t run)
{
	struct process *process;

	for_each_process(process)
		if (process->pid == pid)
			break;
	/* A run that is the first process of a container inherits the agent. */
	if (!process && pid != getppid() && (process = calloc(1, sizeof(*process)))) {
		process->pid = pid;
		process->cpu_ns = process_cpu_ns(pid);
		TAILQ_INIT(&process->threads);
		TAILQ_INSERT_TAIL(&tracer.processes, process, link);
	}
	if (process)
		process->run = run;
}

static void add_thread(struct process *process, pid_t tid)
{
	struct thread *thread;
	char path[64];

	for_each_thread(thread, process)
		if (thread->tid == tid)
			return;
	snprintf(path, sizeof(path), "/proc/%d/task/%d/stat", process->pid, tid);
	thread = malloc(sizeof(*thread));
	if (!thread)
		return;
	*thread = (struct thread){ .process = process,
				   .tid = tid,
				   .history = 1, /* so that a new team is busy at once */
				   .stat_file = open(path, O_RDONLY | O_CLOEXEC) };
	TAILQ_INSERT_TAIL(&process->threads, thread, link);
}

/* An orphan stays in its run, if it was seen before its parent exited. */
static void walk(void)
{
	struct process *process;

	for_each_process(process) {
		/* One that is left alone gets no threads, and is dropped once its children know. */
		struct pid_list list = process->run ? process_threads(process->pid) :
						      (struct pid_list){ 0 };

		for (size_t index = 0; index < list.count; index++)
			add_thread(process, list.pids[index]);
		free(list.pids);
		list = process_children(process->pid);
		for (size_t index = 0; index < list.count; index++)
			add_process(list.pids[index], run_of(list.pids[index], process->run));
		free(list.pids);
	}
}

/* Returns whether the agent has changed them. */
static bool follow_roots(void)
{
	static struct gang_root known[GANG_ROOTS];
	struct process *process;
	bool changed = false;

	for (size_t index = 0; index < GANG_ROOTS; index++) {
		struct gang_root root = read_root(index);

		changed |= root.pid != known[index].pid || root.run != known[index].run;
		known[index] = root;
	}
	if (!changed)
		return false;
	for_each_process(process)
		process->run = run_of(process->pid, process->run);
	for (size_t index = 0; index < GANG_ROOTS; index++)
		if (known[index].pid)
			add_process(known[index].pid, known[index].run);
	return true;
}

static void remove_thread(struct thread *thread)
{
	hold_forget(thread);
	TAILQ_REMOVE(&thread->process->threads, thread, link);
	if (thread->stat_file >= 0)
		close(thread->stat_file);
	free(thread);
}

/* False if it has ended. */
static bool observe_thread(struct thread *thread)
{
	struct task_status status;
	char text[TASK_STATUS_SIZE];
	ssize_t length = pread(thread->stat_file, text, sizeof(text) - 1, 0);
	bool runnable;

	if (length <= 0)
		return false;
	text[length] = '\0';
	if (!task_status_parse(text, &status) || status.state == 'Z')
		return false;
	thread->cpu = status.cpu;
	thread->process->stopped |= status.state == 'T';
	runnable = status.state == 'R' || (status.state == 't' && thread->state != THREAD_FREE &&
					   thread->state != THREAD_TRANSFERRING);
	/* A thread that sleeps until a held one wakes it is as busy as it was. */
	if (runnable || thread_is_runnable(thread) || !thread->process->held)
		thread->history = thread->history << 1 | runnable;
	return true;
}

static void observe_threads(struct process *process, uint64_t elapsed_ns)
{
	unsigned int runnable = 0, width = process->member.width;

	process->busy = 0;
	process->stopped = false;
	process->member.mask = (struct corelend_cpus){ 0 };
	for (struct thread *thread = TAILQ_FIRST(&process->threads), *next; thread; thread = next) {
		struct corelend_cpus mask;

		next = TAILQ_NEXT(thread, link);
		if (!observe_thread(thread) || (!process->run && thread->state == THREAD_FREE)) {
			remove_thread(thread);
		} else if (thread_is_busy(thread) && !cpus_get_affinity(thread->tid, &mask)) {
			process->busy++;
			runnable += thread_is_runnable(thread);
			process->member.mask = cpus_union(&process->member.mask, &mask);
		}
	}
	process->member.width = runnable && process->run && !process->stopped ? process->busy : 0;
	if (process->member.width != width && (process->member.spins || process->member.width > 1))
		tracer.changed_ns = tracer.ticked_ns;
	if (process->held)
		return;
	process->recent_ran_ns += process->ran_ns - process->recent_ran_ns / 4;
	process->recent_wanted_ns += runnable * elapsed_ns - process->recent_wanted_ns / 4;
}

/* Whether nothing about it can have changed, so that its threads need not be read. */
static bool is_asleep(const struct process *process)
{
	const struct thread *thread;

	for_each_thread(thread, process)
		if (thread->history || thread->state != THREAD_FREE)
			return false;
	return process->run && process->cpu_ns && !process->ran_ns;
}

static void observe(uint64_t elapsed_ns)
{
	for (struct process *process = TAILQ_FIRST(&tracer.processes), *next; process;
	     process = next) {
		uint64_t cpu_ns = process_cpu_ns(process->pid);

		next = TAILQ_NEXT(process, link);
		process->ran_ns = saturating_delta(process->cpu_ns, cpu_ns);
		process->cpu_ns = cpu_ns;
		if (!is_asleep(process))
			observe_threads(process, elapsed_ns);
		if (!TAILQ_EMPTY(&process->threads))
			continue;
		if (process->record)
			process->record->takes_turns = false;
		TAILQ_REMOVE(&tracer.processes, process, link);
		free(process);
	}
}

void tree_update(uint64_t now_ns, uint64_t elapsed_ns)
{
	pid_t newest = process_newest();

	if (follow_roots() || now_ns >= tracer.walk_ns + (newest == tracer.newest) * WALK_PERIOD) {
		uint64_t used_ns = read_clock_ns(CLOCK_THREAD_CPUTIME_ID);

		walk();
		used_ns = read_clock_ns(CLOCK_THREAD_CPUTIME_ID) - used_ns;
		tracer.walk_ns = now_ns + WALK_COST_RATIO * used_ns;
		tracer.newest = newest;
	}
	observe(elapsed_ns);
}
