// SPDX-License-Identifier: GPL-2.0
/*
 * Holds a program's threads without their noticing. A thread that is to be held gets a perf timer,
 * which runs only while the thread does. When that interrupts it in user mode, it queues task work
 * on itself, and sleeps there before it returns to the interrupted instruction.
 *
 * So a held thread is in no system call and has no kernel lock, and no signal is involved. The
 * sleep is interruptible: signals, ptrace and the freezer reach the thread at once, after which
 * the timer catches it again.
 *
 * A hold also expires by itself, with no lock, so it ends even if the module is kept waiting.
 */
#include "hold.h"

#include <corelend/netlink.h>
#include <linux/delay.h>
#include <linux/perf_event.h>
#include <linux/resume_user_mode.h>
#include <linux/sched/prio.h>
#include <linux/sched/task.h>
#include <linux/slab.h>
#include <linux/wait_bit.h>

/* How long a thread runs on. Long enough that one which is in the kernel is hardly slowed. */
#define TIMER_PERIOD_US 100

/* For so many periods, the caller waits to see the threads asleep. */
#define MOST_WAITS 5

/* How often a sleeping thread looks whether its hold has expired. */
#define EXPIRY_CHECK_JIFFIES (HZ / 4)

/**
 * struct held_thread - a thread that is held, or has been
 * @references: one until @job is released, and one while @work is queued or running
 * @task: the thread
 * @mm: its address space when it was first held; only compared
 * @timer: enabled while it is held; NULL until @job has created it
 * @job: keeps @timer in step with @held
 * @error: why @timer could not be created, or 0
 * @work: runs sleep_while_held()
 * @released: where that sleeps
 * @expiry_jiffies: when @held ceases to count
 * @held: it is to sleep
 * @caught: @work is queued or running; only the thread itself writes this
 */
struct held_thread {
	refcount_t references;
	struct task_struct *task;
	const struct mm_struct *mm;
	struct perf_event *timer;
	struct corelend_perf_job job;
	int error;
	struct callback_head work;
	wait_queue_head_t released;
	unsigned long expiry_jiffies;
	bool held;
	bool caught;
};

/* How many threads have yet to finish sleep_while_held(), and whether any ever started to. */
static atomic_t caught_count;
static bool ever_used;

static void put_thread(struct held_thread *thread)
{
	if (refcount_dec_and_test(&thread->references))
		kfree(thread);
}

static void renew_hold(struct held_thread *thread)
{
	WRITE_ONCE(thread->expiry_jiffies, jiffies + msecs_to_jiffies(CORELEND_LEASE_MS));
}

static bool is_held(const struct held_thread *thread)
{
	unsigned long expiry_jiffies = READ_ONCE(thread->expiry_jiffies);

	return READ_ONCE(thread->held) && time_before(jiffies, expiry_jiffies);
}

static void sleep_while_held(struct callback_head *work)
{
	struct held_thread *thread = container_of(work, struct held_thread, work);

	while (!wait_event_interruptible_timeout(thread->released, !is_held(thread),
						 EXPIRY_CHECK_JIFFIES))
		;
	WRITE_ONCE(thread->caught, false);
	put_thread(thread);
	if (atomic_dec_and_test(&caught_count))
		wake_up_var(&caught_count);
}

/*
 * task_work_add(current, work, TWA_RESUME), which mainline Linux does not export. A task that was
 * interrupted in user mode is not exiting, so its list is open.
 */
static void run_before_user_mode(struct callback_head *work)
{
	work->next = READ_ONCE(current->task_works);
	while (!try_cmpxchg(&current->task_works, &work->next, work))
		;
	set_notify_resume(current);
}

static void catch_thread(struct perf_event *timer, struct perf_sample_data *data,
			 struct pt_regs *registers)
{
	struct held_thread *thread = timer->overflow_handler_context;

	/* The priority also covers a thread whose lock a real-time task is waiting for. */
	if (current != thread->task || current->mm != thread->mm || !user_mode(registers) ||
	    current->prio < MAX_RT_PRIO || !is_held(thread) || thread->caught)
		return;
	WRITE_ONCE(thread->caught, true);
	refcount_inc(&thread->references);
	atomic_inc(&caught_count);
	run_before_user_mode(&thread->work);
}

static void create_timer(struct held_thread *thread)
{
	struct perf_event_attr attributes = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attributes),
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = TIMER_PERIOD_US * NSEC_PER_USEC,
		.exclude_kernel = 1,
	};
	struct perf_event *timer;

	timer = perf_event_create_kernel_counter(&attributes, -1, thread->task, catch_thread,
						 thread);
	if (!IS_ERR(timer))
		thread->timer = timer;
	else if (PTR_ERR(timer) != -ESRCH) /* it is exiting */
		WRITE_ONCE(thread->error, PTR_ERR(timer));
}

static void update_timer(struct corelend_perf_job *job)
{
	struct held_thread *thread = container_of(job, struct held_thread, job);
	bool held = READ_ONCE(thread->held);

	if (held && !thread->timer)
		create_timer(thread);
	else if (held)
		perf_event_enable(thread->timer);
	else if (thread->timer)
		perf_event_disable(thread->timer);
}

static void release_timer(struct corelend_perf_job *job)
{
	struct held_thread *thread = container_of(job, struct held_thread, job);

	/* This waits for a catch_thread() that is under way. */
	if (thread->timer)
		perf_event_release_kernel(thread->timer);
	put_task_struct(thread->task);
	put_thread(thread);
}

static struct held_thread *add_thread(struct corelend_hold *hold, struct task_struct *task,
				      const struct mm_struct *mm)
{
	struct held_thread *thread = kzalloc(sizeof(*thread), GFP_KERNEL);

	if (!thread || xa_insert(&hold->threads, task_pid_nr(task), thread, GFP_KERNEL)) {
		kfree(thread);
		return NULL;
	}
	refcount_set(&thread->references, 1);
	thread->task = get_task_struct(task);
	thread->mm = mm;
	thread->job = CORELEND_PERF_JOB(thread->job, update_timer, release_timer);
	thread->work.func = sleep_while_held;
	init_waitqueue_head(&thread->released);
	ever_used = true;
	return thread;
}

static void wake_thread(struct held_thread *thread)
{
	WRITE_ONCE(thread->held, false);
	wake_up(&thread->released);
}

static void remove_thread(struct corelend_hold *hold, unsigned long tid)
{
	struct held_thread *thread = xa_erase(&hold->threads, tid);

	wake_thread(thread);
	corelend_perf_queue_retire(hold->queue, &thread->job);
}

static void renew_or_remove_threads(struct corelend_hold *hold)
{
	struct held_thread *thread;
	unsigned long tid;

	xa_for_each(&hold->threads, tid, thread) {
		if (READ_ONCE(thread->task->flags) & PF_EXITING)
			remove_thread(hold, tid);
		else
			renew_hold(thread);
	}
}

/* Returns 1 if it was not held before, 0 if it was, or -ENOMEM. */
static int hold_thread(struct corelend_hold *hold, struct task_struct *task,
		       const struct mm_struct *mm)
{
	struct held_thread *thread = xa_load(&hold->threads, task_pid_nr(task));

	if (!thread)
		thread = add_thread(hold, task, mm);
	if (!thread)
		return -ENOMEM;
	if (thread->held)
		return 0;
	renew_hold(thread);
	WRITE_ONCE(thread->held, true);
	corelend_perf_queue_update(hold->queue, &thread->job);
	return 1;
}

/* Returns 0, or why a timer could not be created. That may come to light only at a later hold. */
static int await_timers(struct corelend_hold *hold)
{
	struct held_thread *thread;
	unsigned long tid;
	int error = 0;

	corelend_perf_queue_wait(hold->queue);
	xa_for_each(&hold->threads, tid, thread)
		error = error ?: READ_ONCE(thread->error);
	return error;
}

static bool any_still_runs(struct corelend_hold *hold)
{
	struct held_thread *thread;
	unsigned long tid;

	xa_for_each(&hold->threads, tid, thread) {
		if (thread->held && task_is_running(thread->task))
			return true;
	}
	return false;
}

/**
 * corelend_hold_init() - start with no thread held
 * @hold: a client's
 * @queue: the same client's
 */
void corelend_hold_init(struct corelend_hold *hold, struct corelend_perf_queue *queue)
{
	hold->queue = queue;
	xa_init(&hold->threads);
}

/**
 * corelend_hold_start() - hold those of a program's threads that are runnable now
 * @hold: its client's
 * @process: the program
 * @extack: for the cause of a refusal
 *
 * Waits briefly for them to sleep, so that a program which is released next finds their CPUs idle.
 *
 * Return: 0, or a negative errno with no thread held.
 */
int corelend_hold_start(struct corelend_hold *hold, const struct corelend_process *process,
			struct netlink_ext_ack *extack)
{
	struct corelend_threads *threads = corelend_process_get_threads(process);
	bool added = false;
	int result = 0;

	renew_or_remove_threads(hold);
	hold->used_jiffies = jiffies;
	for (u32 index = 0; index < threads->count && result >= 0; index++) {
		if (task_is_running(threads->tasks[index]))
			result = hold_thread(hold, threads->tasks[index], process->mm);
		added |= result > 0;
	}
	corelend_process_put_threads(threads);
	if (result >= 0)
		result = await_timers(hold);
	if (result < 0) {
		corelend_hold_clear(hold);
		NL_SET_ERR_MSG(extack, "cannot create a perf timer for one of its threads");
		return result;
	}
	for (int waits = 0; added && waits < MOST_WAITS && any_still_runs(hold); waits++)
		usleep_range(TIMER_PERIOD_US + 20, TIMER_PERIOD_US + 40);
	return 0;
}

/**
 * corelend_hold_end() - let every thread run
 * @hold: a client's
 */
void corelend_hold_end(struct corelend_hold *hold)
{
	unsigned int own_cpu = raw_smp_processor_id();
	struct held_thread *thread;
	unsigned long tid;

	/* A thread whose CPU the caller is on goes last, or it would take another's idle one. */
	xa_for_each(&hold->threads, tid, thread) {
		if (task_cpu(thread->task) != own_cpu)
			wake_thread(thread);
	}
	xa_for_each(&hold->threads, tid, thread)
		wake_thread(thread);
	/* So would the queue's worker. */
	xa_for_each(&hold->threads, tid, thread)
		corelend_perf_queue_update(hold->queue, &thread->job);
}

/**
 * corelend_hold_count_runnable() - count the threads that are runnable, or would be if not held
 * @hold: the program's client's
 * @process: the program
 * @cpus: zeroed; gets the online CPUs on which those threads may run
 *
 * Return: how many there are.
 */
u32 corelend_hold_count_runnable(struct corelend_hold *hold, const struct corelend_process *process,
				 struct corelend_cpus *cpus)
{
	struct corelend_threads *threads = corelend_process_get_threads(process);
	unsigned int cpu;
	u32 count = 0;

	for (u32 index = 0; index < threads->count; index++) {
		struct task_struct *task = threads->tasks[index];
		struct held_thread *thread = xa_load(&hold->threads, task_pid_nr(task));

		if (!task_is_running(task) && !(thread && READ_ONCE(thread->caught)))
			continue;
		count++;
		for_each_cpu_and(cpu, &task->cpus_mask, cpu_online_mask) {
			if (cpu < CORELEND_MAX_CPUS)
				cpus->words[cpu / 64] |= BIT_ULL(cpu % 64);
		}
	}
	corelend_process_put_threads(threads);
	return count;
}

/**
 * corelend_hold_prune() - free the timers of a program that no longer takes turns
 * @hold: its client's
 *
 * Even a disabled one makes its thread's context switches dearer.
 */
void corelend_hold_prune(struct corelend_hold *hold)
{
	if (time_after(jiffies, hold->used_jiffies + msecs_to_jiffies(CORELEND_LEASE_MS)))
		corelend_hold_clear(hold);
}

/**
 * corelend_hold_clear() - let every thread run, and free the timers
 * @hold: a client's
 */
void corelend_hold_clear(struct corelend_hold *hold)
{
	struct held_thread *thread;
	unsigned long tid;

	xa_for_each(&hold->threads, tid, thread)
		remove_thread(hold, tid);
}

/**
 * corelend_hold_exit() - wait until no thread runs this file's code, once every timer is released
 */
void corelend_hold_exit(void)
{
	wait_var_event(&caught_count, !atomic_read(&caught_count));
	/* The last may have been preempted between its decrement and its return. */
	if (ever_used)
		synchronize_rcu_tasks();
}
