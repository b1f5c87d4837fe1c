// SPDX-License-Identifier: GPL-2.0
/*
 * Gives a lent CPU to other work as soon as that wants it.
 *
 * A worker's SCHED_IDLE policy yields only within its cgroup. So when any other task becomes
 * runnable on a lent CPU, a real-time thread looks again a moment later. If the task is still
 * there, the thread moves the workers to their program's CPU, and moves them back once it has gone.
 * If it stays, the agent is told to end the loan. Most wake-ups are over before the first look, and
 * a short burst costs the workers none of their results.
 *
 * The hooks on wake-ups cost every context switch about 1%, so they exist only around loans.
 *
 * Tasks are remembered by number, since the hooks run under the scheduler's locks. Each is looked
 * up and judged again before it is used, so a number that was reused does no harm.
 */
#include "loans.h"

#include <linux/cgroup.h>
#include <linux/delay.h>
#include <linux/irq_work.h>
#include <linux/kthread.h>
#include <linux/pid_namespace.h>
#include <linux/sched/task.h>
#include <linux/wait.h>

#include "probes.h"
#include "trace.h"

#define LOOK_PERIOD_US 400

/* Other work that lasts for about 5 ms is more than a daemon's wake-up. */
#define LOOKS_BEFORE_REPORT 12

/* Adding a hook patches the kernel's code, and loans come and go many times a second. */
#define HOOKS_LINGER_JIFFIES (2 * HZ)

/* Of each kind on one CPU. A task that finds no room is noted again at its next tick. */
#define NOTED_TASKS 4

/**
 * struct loan - one CPU's
 * @program: the process to which it is, or was last, lent
 * @workers: its workers there, or 0; hooks fill free places, and holders of the lock free them
 * @rivals: the same for other tasks that were runnable there
 * @moved_to: for each of @workers, one more than the CPU to which it was moved, or 0
 * @looks: how many in a row have found a rival
 */
struct loan {
	pid_t program;
	pid_t workers[NOTED_TASKS];
	pid_t rivals[NOTED_TASKS];
	unsigned int moved_to[NOTED_TASKS];
	unsigned int looks;
};

/* Inside corelend_lease_lock. Guards all below, but for what the hooks read and add. */
static DEFINE_MUTEX(loans_lock);
static DEFINE_PER_CPU(struct loan, loans);
struct cpumask corelend_lent_cpus __read_mostly;
static pid_t agent;
static bool hooked;
static unsigned long lent_jiffies;

static struct task_struct *looker;
static DECLARE_WAIT_QUEUE_HEAD(looker_queue);
static atomic_t look_requested;

static void wake_looker(struct irq_work *work)
{
	wake_up(&looker_queue);
}

/* A hook cannot wake a task itself, since it may hold a run queue's lock. */
static DEFINE_IRQ_WORK(wake_work, wake_looker);

static void request_look(void)
{
	/* A full barrier after the note; pairs with the exchange in look_at_all(). */
	if (!atomic_xchg(&look_requested, 1))
		irq_work_queue(&wake_work);
}

/* This and the next need rcu_read_lock(). A task that was released has no parent to follow. */
static bool is_agents_helper(const struct task_struct *task)
{
	/* The agent's children run loops, and theirs are workers. */
	for (int generation = 0; generation < 2 && pid_alive(task); generation++) {
		task = rcu_dereference(task->real_parent);
		if (task->tgid == READ_ONCE(agent))
			return true;
	}
	return false;
}

/* A program's own workers are those of its children that send no signal when they end. */
static bool works_for(const struct task_struct *task, pid_t program)
{
	return (!task->exit_signal && task->policy == SCHED_IDLE && pid_alive(task) &&
		rcu_dereference(task->real_parent)->tgid == program) ||
	       is_agents_helper(task);
}

static bool is_confined(const struct task_struct *task, unsigned int cpu)
{
	return task->nr_cpus_allowed == 1 && cpumask_test_cpu(cpu, &task->cpus_mask);
}

static void remember(pid_t noted[NOTED_TASKS], pid_t pid)
{
	for (int index = 0; index < NOTED_TASKS; index++)
		if (READ_ONCE(noted[index]) == pid)
			return;
	for (int index = 0; index < NOTED_TASKS; index++)
		if (!cmpxchg(&noted[index], 0, pid))
			return;
}

/**
 * __corelend_loans_note() - remember a task on a lent CPU, as a worker or as a rival
 * @task: runnable there, or about to be
 * @cpu: the CPU
 */
void __corelend_loans_note(struct task_struct *task, unsigned int cpu)
{
	struct loan *loan = per_cpu_ptr(&loans, cpu);
	pid_t program = READ_ONCE(loan->program);

	if (task == looker || task->tgid == program || task->tgid == READ_ONCE(agent))
		return;
	rcu_read_lock();
	if (works_for(task, program)) {
		if (task->policy == SCHED_IDLE && is_confined(task, cpu)) {
			remember(loan->workers, task->pid);
			/* Only a look frees the places of workers that have ended. */
			if (READ_ONCE(loan->workers[NOTED_TASKS - 1]))
				request_look();
		}
	} else if (task->policy != SCHED_IDLE) {
		remember(loan->rivals, task->pid);
		request_look();
	}
	rcu_read_unlock();
}

static void task_woke(void *unused, struct task_struct *task)
{
	corelend_loans_note(task, task_cpu(task));
}

static void task_moved(void *unused, struct task_struct *task, int cpu)
{
	corelend_loans_note(task, cpu);
}

static struct corelend_probe probes[] = {
	{ "sched_wakeup", task_woke },
	{ "sched_wakeup_new", task_woke },
	{ "sched_migrate_task", task_moved },
	{},
};

static int set_hooked(bool wanted)
{
	int error = 0;

	if (wanted && !hooked)
		error = corelend_probes_attach(probes);
	else if (!wanted && hooked)
		corelend_probes_detach(probes);
	hooked = wanted && !error;
	return error;
}

static struct task_struct *find_task(pid_t pid)
{
	return pid ? pid_task(find_pid_ns(pid, &init_pid_ns), PIDTYPE_PID) : NULL;
}

static bool has_rival(struct loan *loan, unsigned int cpu)
{
	bool found = false;

	rcu_read_lock();
	for (int index = 0; index < NOTED_TASKS; index++) {
		/* Freed first, so that a task which wakes after the test below is noted afresh. */
		const struct task_struct *task = find_task(xchg(&loan->rivals[index], 0));

		if (task && task_is_running(task) && task_cpu(task) == cpu) {
			remember(loan->rivals, task->pid);
			found = true;
		}
	}
	rcu_read_unlock();
	return found;
}

static bool share_cpuset(struct task_struct *one, struct task_struct *other)
{
#ifdef CONFIG_CPUSETS
	return task_css(one, cpuset_cgrp_id) == task_css(other, cpuset_cgrp_id);
#else
	return true;
#endif
}

/* A module cannot read a cpuset, but that has every CPU which one of its tasks may use. */
static bool vouches_for(struct task_struct *task, struct task_struct *worker, unsigned int cpu)
{
	return task && share_cpuset(task, worker) && cpumask_test_cpu(cpu, &task->cpus_mask);
}

/* Returns the CPU of @program, or @cpu if the worker may not go there. Needs rcu_read_lock(). */
static unsigned int find_home(struct task_struct *worker, struct task_struct *program,
			      unsigned int cpu)
{
	unsigned int home = task_cpu(program);

	/* One that sleeps may since have lost that CPU from its cpuset. */
	if (!cpumask_test_cpu(home, &program->cpus_mask))
		return cpu;
	/* The workers of loops are in the agent's cgroup. */
	if (vouches_for(program, worker, home) || vouches_for(find_task(agent), worker, home))
		return home;
	return cpu;
}

/*
 * Returns the worker with a reference, and in @home the CPU of the thread that it works for.
 * Forgets one that has ended, or whose mask somebody else has changed.
 */
static struct task_struct *get_worker(struct loan *loan, int index, unsigned int cpu,
				      unsigned int *home)
{
	unsigned int expected = loan->moved_to[index] ? loan->moved_to[index] - 1 : cpu;
	pid_t pid = READ_ONCE(loan->workers[index]);
	struct task_struct *worker, *program = NULL;

	rcu_read_lock();
	worker = find_task(pid);
	if (worker && !worker->exit_state && works_for(worker, loan->program) &&
	    is_confined(worker, expected))
		program = worker->exit_signal ? find_task(loan->program) :
						rcu_dereference(worker->real_parent);
	if (program) {
		*home = find_home(worker, program, cpu);
		get_task_struct(worker);
	} else if (pid) {
		loan->moved_to[index] = 0;
		WRITE_ONCE(loan->workers[index], 0);
	}
	rcu_read_unlock();
	return program ? worker : NULL;
}

/* Moves the workers off the CPU, or back. Returns whether it has any. */
static bool move_workers(struct loan *loan, unsigned int cpu, bool away)
{
	bool has_any = false;

	lockdep_assert_held(&loans_lock);
	for (int index = 0; index < NOTED_TASKS; index++) {
		unsigned int home;
		struct task_struct *worker = get_worker(loan, index, cpu, &home);

		if (!worker)
			continue;
		if (away && !loan->moved_to[index] && home != cpu &&
		    !set_cpus_allowed_ptr(worker, cpumask_of(home)))
			loan->moved_to[index] = home + 1;
		else if (!away && loan->moved_to[index] &&
			 !set_cpus_allowed_ptr(worker, cpumask_of(cpu)))
			loan->moved_to[index] = 0;
		put_task_struct(worker);
		has_any = true;
	}
	return has_any;
}

/* Returns whether the CPU needs another look. */
static bool look_at(unsigned int cpu)
{
	struct loan *loan = per_cpu_ptr(&loans, cpu);
	bool wanted = has_rival(loan, cpu);

	if (!move_workers(loan, cpu, wanted) || !wanted) {
		loan->looks = 0;
		return false;
	}
	if (++loan->looks % LOOKS_BEFORE_REPORT == 0)
		trace_corelend_wanted(cpu);
	return true;
}

static bool is_called(void)
{
	return atomic_read(&look_requested) || kthread_should_stop();
}

/* Returns whether any CPU needs another look. */
static bool look_at_all(void)
{
	bool again = false;
	unsigned int cpu;

	/* A full barrier before the notes are read; pairs with request_look(). */
	atomic_xchg(&look_requested, 0);
	mutex_lock(&loans_lock);
	for_each_cpu(cpu, &corelend_lent_cpus)
		again |= look_at(cpu);
	mutex_unlock(&loans_lock);
	return again;
}

/* Removes the hooks some time after the last loan, and returns when to think of that again. */
static long expire_hooks(void)
{
	long delay_jiffies = MAX_SCHEDULE_TIMEOUT;

	mutex_lock(&loans_lock);
	if (hooked && cpumask_empty(&corelend_lent_cpus)) {
		if (time_before(jiffies, lent_jiffies + HOOKS_LINGER_JIFFIES))
			delay_jiffies = HOOKS_LINGER_JIFFIES;
		else
			set_hooked(false);
	}
	mutex_unlock(&loans_lock);
	return delay_jiffies;
}

static int look_at_loans(void *unused)
{
	while (!kthread_should_stop()) {
		long delay_jiffies = expire_hooks();

		if (wait_event_interruptible_timeout(looker_queue, is_called(), delay_jiffies) <= 0)
			continue;
		do
			usleep_range(LOOK_PERIOD_US, LOOK_PERIOD_US + 1);
		while (look_at_all());
	}
	return 0;
}

/* Has the looker see to the change: to the workers, or to the hooks. */
static void note_change(void)
{
	lockdep_assert_held(&loans_lock);
	lent_jiffies = jiffies;
	if (hooked)
		request_look();
}

/**
 * corelend_loans_set() - begin or end the loan of a CPU, for the agent, which is the caller
 * @cpu: any number
 * @program: the process that has it from now on, or 0 for none
 * @extack: for the cause of a refusal
 *
 * Workers that were moved stay away when a loan ends, so that they exit at no cost to other work.
 * Any that outlast that come back with the next loan.
 *
 * Return: 0 or a negative errno.
 */
int corelend_loans_set(unsigned int cpu, pid_t program, struct netlink_ext_ack *extack)
{
	int error = 0;

	if (cpu >= nr_cpu_ids || !cpu_possible(cpu)) {
		NL_SET_ERR_MSG(extack, "a lent CPU does not exist");
		return -EINVAL;
	}
	if (task_active_pid_ns(current) != &init_pid_ns) {
		NL_SET_ERR_MSG(extack, "the agent is not in the initial PID namespace");
		return -EOPNOTSUPP;
	}
	mutex_lock(&loans_lock);
	WRITE_ONCE(agent, current->tgid);
	if (program)
		error = set_hooked(true);
	if (error) {
		NL_SET_ERR_MSG(extack, "cannot attach to the scheduler's tracepoints");
	} else if (program) {
		WRITE_ONCE(per_cpu(loans, cpu).program, program);
		per_cpu(loans, cpu).looks = 0;
		cpumask_set_cpu(cpu, &corelend_lent_cpus);
	} else {
		cpumask_clear_cpu(cpu, &corelend_lent_cpus);
	}
	note_change();
	mutex_unlock(&loans_lock);
	return error;
}

/**
 * corelend_loans_end_all() - end every loan, and give each worker that was moved its mask back
 */
void corelend_loans_end_all(void)
{
	unsigned int cpu;

	mutex_lock(&loans_lock);
	cpumask_clear(&corelend_lent_cpus);
	for_each_possible_cpu(cpu)
		move_workers(per_cpu_ptr(&loans, cpu), cpu, false);
	note_change();
	mutex_unlock(&loans_lock);
}

/**
 * corelend_loans_init() - start the thread that looks at lent CPUs
 *
 * Return: 0 or a negative errno.
 */
int __init corelend_loans_init(void)
{
	int error = corelend_probes_find(probes);

	if (error)
		return error;
	looker = kthread_run(look_at_loans, NULL, "k" KBUILD_MODNAME);
	if (IS_ERR(looker))
		return PTR_ERR(looker);
	sched_set_fifo_low(looker);
	return 0;
}

/**
 * corelend_loans_exit() - stop that thread, once no command can run and the tick's hook is removed
 */
void corelend_loans_exit(void)
{
	mutex_lock(&loans_lock);
	set_hooked(false);
	mutex_unlock(&loans_lock);
	tracepoint_synchronize_unregister();
	irq_work_sync(&wake_work);
	kthread_stop(looker);
}
