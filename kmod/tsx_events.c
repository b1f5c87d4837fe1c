// SPDX-License-Identifier: GPL-2.0
/*
 * A thread's TSX events, counted through perf from its first reading on. The event codes are those
 * of the tx-* aliases in arch/x86/events/intel/core.c.
 */
#include "tsx_events.h"

#include <linux/math64.h>
#include <linux/moduleparam.h>
#include <linux/perf_event.h>
#include <linux/sched/task.h>
#include <linux/slab.h>

static bool software_events;
module_param(software_events, bool, 0444);
MODULE_PARM_DESC(software_events, "Count page faults in place of every TSX event, for tests");

static const u64 tsx_event_codes[CORELEND_HARDWARE_COUNT] = {
	[CORELEND_HARDWARE_STARTS] = 0x01c9,
	[CORELEND_HARDWARE_COMMITS] = 0x02c9,
	[CORELEND_HARDWARE_CONFLICTS] = 0x0154,
	[CORELEND_HARDWARE_CAPACITY] = 0x0254,
};

/**
 * struct thread_events - one thread's
 * @task: the thread
 * @job: creates @events the first time, and reads them
 * @created: it has tried to; an event that could not be created stays NULL
 * @events: one of each kind
 * @counts_lock: lets the agent read @counts
 * @counts: the latest reading
 */
struct thread_events {
	struct task_struct *task;
	struct corelend_perf_job job;
	bool created;
	struct perf_event *events[CORELEND_HARDWARE_COUNT];
	spinlock_t counts_lock; /* innermost */
	struct corelend_hardware_counts counts;
};

/* How many of the events, from the first, this machine can count. */
static unsigned int countable_events(void)
{
	if (software_events)
		return CORELEND_HARDWARE_COUNT;
#ifdef CONFIG_X86
	/* On any other CPU the same codes mean something else. */
	if (boot_cpu_data.x86_vendor != X86_VENDOR_INTEL || !boot_cpu_has(X86_FEATURE_RTM) ||
	    boot_cpu_has(X86_FEATURE_RTM_ALWAYS_ABORT))
		return 0;
	/*
	 * With this erratum, using the fourth counter aborts every transaction. The events of
	 * "corelend watch" are an exclusive group there, so they never count beside these.
	 */
	if (boot_cpu_has(X86_FEATURE_TSX_FORCE_ABORT))
		return CORELEND_HARDWARE_COUNT - 1;
	return CORELEND_HARDWARE_COUNT;
#else
	return 0;
#endif
}

static struct perf_event *create_event(struct task_struct *task, unsigned int kind)
{
	struct perf_event_attr attributes = {
		.type = software_events ? PERF_TYPE_SOFTWARE : PERF_TYPE_RAW,
		.size = sizeof(attributes),
		.config = software_events ? PERF_COUNT_SW_PAGE_FAULTS : tsx_event_codes[kind],
		.exclude_kernel = 1,
		.exclude_hv = 1,
	};
	struct perf_event *event;

	event = perf_event_create_kernel_counter(&attributes, -1, task, NULL, NULL);
	return IS_ERR(event) ? NULL : event;
}

/* An event that shared its counter with others is scaled to the whole time that it was enabled. */
static u64 read_event(const struct thread_events *thread, unsigned int kind, u64 *available)
{
	u64 value, enabled_ns, running_ns;

	if (!thread->events[kind])
		return 0;
	value = perf_event_read_value(thread->events[kind], &enabled_ns, &running_ns);
	if (enabled_ns && !running_ns)
		return 0;
	*available |= BIT(kind);
	return running_ns < enabled_ns ? mul_u64_u64_div_u64(value, enabled_ns, running_ns) : value;
}

static void read_events(struct corelend_perf_job *job)
{
	struct thread_events *thread = container_of(job, struct thread_events, job);
	struct corelend_hardware_counts counts = {};

	for (unsigned int kind = 0; !thread->created && kind < countable_events(); kind++)
		thread->events[kind] = create_event(thread->task, kind);
	thread->created = true;
	counts.starts = read_event(thread, CORELEND_HARDWARE_STARTS, &counts.available);
	counts.commits = read_event(thread, CORELEND_HARDWARE_COMMITS, &counts.available);
	counts.conflict_aborts = read_event(thread, CORELEND_HARDWARE_CONFLICTS, &counts.available);
	counts.capacity_aborts = read_event(thread, CORELEND_HARDWARE_CAPACITY, &counts.available);
	spin_lock(&thread->counts_lock);
	thread->counts = counts;
	spin_unlock(&thread->counts_lock);
}

static void release_events(struct corelend_perf_job *job)
{
	struct thread_events *thread = container_of(job, struct thread_events, job);

	for (unsigned int kind = 0; kind < CORELEND_HARDWARE_COUNT; kind++) {
		if (thread->events[kind])
			perf_event_release_kernel(thread->events[kind]);
	}
	put_task_struct(thread->task);
	kfree(thread);
}

static struct thread_events *add_thread(struct corelend_tsx_events *hardware,
					struct task_struct *task, pid_t tid)
{
	struct thread_events *thread = kzalloc(sizeof(*thread), GFP_KERNEL);

	if (!thread || xa_insert(&hardware->threads, tid, thread, GFP_KERNEL)) {
		kfree(thread);
		return NULL;
	}
	hardware->count++;
	thread->task = get_task_struct(task);
	thread->job = CORELEND_PERF_JOB(thread->job, read_events, release_events);
	spin_lock_init(&thread->counts_lock);
	corelend_perf_queue_update(hardware->queue, &thread->job);
	corelend_perf_queue_wait(hardware->queue);
	return thread;
}

static void remove_thread(struct corelend_tsx_events *hardware, unsigned long tid)
{
	struct thread_events *thread = xa_erase(&hardware->threads, tid);

	hardware->count--;
	corelend_perf_queue_retire(hardware->queue, &thread->job);
}

/**
 * corelend_tsx_events_init() - start with no events
 * @hardware: a client's
 * @queue: the same client's
 */
void corelend_tsx_events_init(struct corelend_tsx_events *hardware,
			      struct corelend_perf_queue *queue)
{
	hardware->queue = queue;
	xa_init(&hardware->threads);
	hardware->count = 0;
}

/**
 * corelend_tsx_events_read() - get a thread's latest counts, creating its events the first time
 * @hardware: its client's, just refreshed, so that no entry is left under a reused number
 * @task: the thread
 * @most_threads: how many of the client's threads may have events, for which nobody is charged
 * @counts: zeroed; stays so where nothing can be counted
 */
void corelend_tsx_events_read(struct corelend_tsx_events *hardware, struct task_struct *task,
			      unsigned int most_threads, struct corelend_hardware_counts *counts)
{
	pid_t tid = task_pid_nr(task);
	struct thread_events *thread;

	if (!countable_events())
		return;
	thread = xa_load(&hardware->threads, tid);
	if (!thread && hardware->count < most_threads)
		thread = add_thread(hardware, task, tid);
	if (!thread)
		return;
	spin_lock(&thread->counts_lock);
	*counts = thread->counts;
	spin_unlock(&thread->counts_lock);
}

/**
 * corelend_tsx_events_refresh() - read every event, and release those of threads that have ended
 * @hardware: a client's, which keeps its earlier counts if it holds the reading up
 */
void corelend_tsx_events_refresh(struct corelend_tsx_events *hardware)
{
	struct thread_events *thread;
	unsigned long tid;

	xa_for_each(&hardware->threads, tid, thread) {
		if (pid_alive(thread->task))
			corelend_perf_queue_update(hardware->queue, &thread->job);
		else
			remove_thread(hardware, tid);
	}
	if (hardware->count)
		corelend_perf_queue_wait(hardware->queue);
}

/**
 * corelend_tsx_events_clear() - release every event
 * @hardware: a client's
 */
void corelend_tsx_events_clear(struct corelend_tsx_events *hardware)
{
	struct thread_events *thread;
	unsigned long tid;

	xa_for_each(&hardware->threads, tid, thread)
		remove_thread(hardware, tid);
}
