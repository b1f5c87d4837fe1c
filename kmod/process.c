// SPDX-License-Identifier: GPL-2.0
/* Which tasks are a client's. No other task is ever sampled or tuned on its behalf. */
#include "process.h"

#include <linux/file.h>
#include <linux/fs.h>
#include <linux/pid_namespace.h>
#include <linux/sched/mm.h>
#include <linux/sched/prio.h>
#include <linux/sched/signal.h>

/* A client can map its channel millions of times, and all others would wait for the walk. */
#define MOST_MAPPINGS_SEARCHED 1024

/*
 * Modules have no pidfd_get_pid(). A pidfd keeps its struct pid in the file or, since 6.9, in the
 * inode; comparing pointers is safe whatever kind of file this is.
 */
static bool is_pidfd_of(unsigned int pidfd, const struct pid *pid)
{
	struct file *file = fget(pidfd);
	bool matches;

	if (!file)
		return false;
	matches = file->private_data == pid || file_inode(file)->i_private == pid;
	fput(file);
	return matches;
}

/*
 * Asks the file and not the address space, whose lock a client could keep us waiting for. Mappings
 * of a file's start come first, the oldest of them foremost, and a program maps its channel before
 * anyone else can.
 */
static bool maps_file(const struct mm_struct *mm, struct file *file)
{
	struct address_space *mapping = file->f_mapping;
	struct rb_node *node;
	bool found = false;

	i_mmap_lock_read(mapping);
	node = rb_first_cached(&mapping->i_mmap);
	for (unsigned int left = MOST_MAPPINGS_SEARCHED; left && node && !found; left--) {
		found = rb_entry(node, struct vm_area_struct, shared.rb)->vm_mm == mm;
		node = rb_next(node);
	}
	i_mmap_unlock_read(mapping);
	return found;
}

/* The leader may have ended before the other threads. */
static struct mm_struct *grab_address_space(struct task_struct *leader)
{
	struct mm_struct *mm = NULL;
	struct task_struct *thread;

	rcu_read_lock();
	for_each_thread(leader, thread) {
		task_lock(thread);
		mm = thread->mm;
		if (mm)
			mmgrab(mm);
		task_unlock(thread);
		if (mm)
			break;
	}
	rcu_read_unlock();
	return mm;
}

/**
 * corelend_process_get() - identify a program
 * @process: zeroed; stays so if the program has ended or called exec since it joined
 * @number: its process, in the caller's PID namespace
 * @pidfd: the caller's descriptor for the same
 * @channel: the file of its channel, or NULL if it has none
 * @extack: for the cause of a refusal
 *
 * Return: 0 or a negative errno.
 */
int corelend_process_get(struct corelend_process *process, pid_t number, unsigned int pidfd,
			 struct file *channel, struct netlink_ext_ack *extack)
{
	struct pid *pid = find_get_pid(number);
	struct task_struct *leader = get_pid_task(pid, PIDTYPE_TGID);
	struct mm_struct *mm = NULL;
	int error = 0;

	if (pid && !is_pidfd_of(pidfd, pid)) {
		NL_SET_ERR_MSG(extack, "the pidfd does not refer to that process");
		error = -ESRCH;
	} else if (leader && (leader->flags & PF_KTHREAD)) {
		NL_SET_ERR_MSG(extack, "a kernel thread cannot be a client");
		error = -EINVAL;
	} else if (leader) {
		mm = grab_address_space(leader);
	}

	if (mm && (!channel || maps_file(mm, channel))) {
		process->pid = get_pid(pid);
		process->mm = mm;
	} else if (mm) {
		mmdrop(mm);
	}
	if (leader)
		put_task_struct(leader);
	put_pid(pid);
	return error;
}

/**
 * corelend_process_put() - drop what corelend_process_get() took
 * @process: identified or not
 */
void corelend_process_put(struct corelend_process *process)
{
	if (process->mm)
		mmdrop(process->mm);
	put_pid(process->pid);
}

static bool is_thread(const struct corelend_process *process, struct task_struct *task)
{
	return task_tgid(task) == process->pid && READ_ONCE(task->mm) == process->mm;
}

/* A child that has ended, but is not yet reaped, has no address space. */
static bool is_child(const struct corelend_process *process, struct task_struct *task)
{
	return READ_ONCE(task->mm) && is_thread(process, rcu_dereference(task->real_parent));
}

/**
 * corelend_process_any_thread() - find one of a program's threads
 * @process: the program
 *
 * Context: under rcu_read_lock(), which keeps the result valid.
 * Return: the oldest, or NULL once the program has ended or called exec.
 */
struct task_struct *corelend_process_any_thread(const struct corelend_process *process)
{
	struct task_struct *leader = pid_task(process->pid, PIDTYPE_TGID);
	struct task_struct *thread;

	if (!leader)
		return NULL;
	for_each_thread(leader, thread) {
		if (is_thread(process, thread))
			return thread;
	}
	return NULL;
}

/**
 * corelend_process_runs() - tell whether a program may still be tuned
 * @process: the program
 *
 * Return: false once it has ended or called exec.
 */
bool corelend_process_runs(const struct corelend_process *process)
{
	bool runs;

	rcu_read_lock();
	runs = corelend_process_any_thread(process);
	rcu_read_unlock();
	return runs;
}

/**
 * corelend_process_exemption() - tell whether a program may be tuned without having asked for it
 * @process: the program; the caller is the agent
 *
 * A real-time thread exempts its whole process, since it may be waiting for any of the others.
 * That includes SCHED_DEADLINE, which rt_prio() leaves out since Linux 6.12.
 *
 * Return: NULL if it may, or else why not.
 */
const char *corelend_process_exemption(const struct corelend_process *process)
{
	struct task_struct *leader, *thread;
	bool real_time = false;

	if (process->pid == task_tgid(current))
		return "the agent is never tuned";
	if (pid_vnr(process->pid) == 1)
		return "init is never tuned";
	rcu_read_lock();
	leader = pid_task(process->pid, PIDTYPE_TGID);
	if (leader) {
		for_each_thread(leader, thread)
			real_time |= READ_ONCE(thread->normal_prio) < MAX_RT_PRIO;
	}
	rcu_read_unlock();
	return real_time ? "a process with a real-time thread is never tuned" : NULL;
}

/**
 * corelend_process_count_threads() - count all of a program's threads
 * @process: the program
 * @cpus: if not NULL, the CPUs that they may use are added to it
 *
 * Return: how many there are.
 */
unsigned int corelend_process_count_threads(const struct corelend_process *process,
					    struct cpumask *cpus)
{
	struct task_struct *first, *thread;
	unsigned int count = 0;

	rcu_read_lock();
	first = corelend_process_any_thread(process);
	if (first) {
		for_each_thread(first, thread) {
			count++;
			if (cpus)
				cpumask_or(cpus, cpus, &thread->cpus_mask);
		}
	}
	rcu_read_unlock();
	return count;
}

/**
 * corelend_process_get_threads() - list a program's threads, for work on them that may sleep
 * @process: the program
 *
 * Context: under corelend_lease_lock, which guards the one list that there is.
 * Return: that list, to be put before the next call. It is empty once the program has ended.
 */
struct corelend_threads *corelend_process_get_threads(const struct corelend_process *process)
{
	static struct corelend_threads threads;
	struct task_struct *leader, *thread;

	rcu_read_lock();
	leader = pid_task(process->pid, PIDTYPE_TGID);
	if (leader) {
		for_each_thread(leader, thread) {
			if (threads.count == ARRAY_SIZE(threads.tasks))
				break;
			if (is_thread(process, thread))
				threads.tasks[threads.count++] = get_task_struct(thread);
		}
	}
	rcu_read_unlock();
	return &threads;
}

/**
 * corelend_process_put_threads() - drop what corelend_process_get_threads() took
 * @threads: its result
 */
void corelend_process_put_threads(struct corelend_threads *threads)
{
	while (threads->count)
		put_task_struct(threads->tasks[--threads->count]);
}

/**
 * corelend_process_slot_task() - find the task that a slot names
 * @process: the program
 * @slot: a copy of one of its slots
 *
 * Context: under rcu_read_lock(), which keeps the result valid.
 * Return: the task, or NULL unless it is the thread or the child that the slot says it is.
 */
struct task_struct *corelend_process_slot_task(const struct corelend_process *process,
					       const struct corelend_slot *slot)
{
	struct task_struct *task;

	if (!process->pid || !slot->tid || slot->tid > PID_MAX_LIMIT)
		return NULL;
	task = pid_task(find_pid_ns(slot->tid, ns_of_pid(process->pid)), PIDTYPE_PID);
	if (!task)
		return NULL;
	if (slot->flags & CORELEND_TASK_WORKER)
		return is_child(process, task) ? task : NULL;
	return is_thread(process, task) ? task : NULL;
}

/* set_cpus_allowed_ptr() knows nothing of cpusets, so it is only given part of the present mask. */
static int narrow_task(struct task_struct *task, const struct corelend_cpus *cpus,
		       struct netlink_ext_ack *extack)
{
	cpumask_var_t mask;
	unsigned int cpu;
	int error;

	if ((task->flags & PF_NO_SETAFFINITY) || task->policy == SCHED_DEADLINE) {
		NL_SET_ERR_MSG(extack, "the kernel does not let that thread's mask be narrowed");
		return -EINVAL;
	}
	if (!zalloc_cpumask_var(&mask, GFP_KERNEL)) {
		NL_SET_ERR_MSG(extack, "out of memory");
		return -ENOMEM;
	}
	for_each_cpu(cpu, &task->cpus_mask) {
		if (cpu < CORELEND_MAX_CPUS && (cpus->words[cpu / 64] & BIT_ULL(cpu % 64)))
			cpumask_set_cpu(cpu, mask);
	}
	error = set_cpus_allowed_ptr(task, mask);
	if (error)
		NL_SET_ERR_MSG(extack, "the thread may use none of those CPUs");
	free_cpumask_var(mask);
	return error;
}

/**
 * corelend_process_narrow() - confine a thread to those of some CPUs that it may already use
 * @process: the program
 * @tid: one of its threads, in the caller's PID namespace
 * @cpus: the CPUs
 * @extack: for the cause of a refusal
 *
 * Return: 0 or a negative errno.
 */
int corelend_process_narrow(const struct corelend_process *process, pid_t tid,
			    const struct corelend_cpus *cpus, struct netlink_ext_ack *extack)
{
	struct task_struct *task;
	int error;

	rcu_read_lock();
	task = pid_task(find_vpid(tid), PIDTYPE_PID);
	task = task && process->pid && is_thread(process, task) ? get_task_struct(task) : NULL;
	rcu_read_unlock();
	if (!task) {
		NL_SET_ERR_MSG(extack, "the client has no such thread");
		return -ESRCH;
	}
	error = narrow_task(task, cpus, extack);
	put_task_struct(task);
	return error;
}
