// SPDX-License-Identifier: GPL-2.0
/* Describes the running thread to the BPF programs, which thus need no knowledge of the kernel. */
#include "tick.h"

#include <asm/irq_regs.h>
#include <asm/unistd.h>
#include <linux/cred.h>
#include <linux/hardirq.h>
#include <linux/hrtimer.h>
#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>

#include "loans.h"
#include "probes.h"
#include "trace.h"

/* Admits every tick at 250 Hz, and bounds the rate whatever other timers a CPU has. */
#define SHORTEST_GAP_NS (3 * NSEC_PER_MSEC)

static DEFINE_PER_CPU(u64, sampled_ns);

static void identify(const struct task_struct *task, struct corelend_identity *identity)
{
	const struct task_struct *leader;

	/* Another thread's exec replaces the leader, which is freed after a grace period. */
	rcu_read_lock();
	leader = READ_ONCE(task->group_leader);
	identity->start_ns = leader->start_boottime;
	memcpy(identity->name, leader->comm, sizeof(identity->name) - 1);
	identity->uid = from_kuid_munged(&init_user_ns, __task_cred(task)->uid);
	identity->gid = from_kgid_munged(&init_user_ns, __task_cred(task)->gid);
	rcu_read_unlock();
	identity->executions = READ_ONCE(task->self_exec_id);
}

static void fire(struct task_struct *task, struct pt_regs *interrupted, u64 now_ns)
{
	struct corelend_tick tick = {
		.time_ns = now_ns,
		.born_ns = task->start_time,
		.run_ns = READ_ONCE(task->se.sum_exec_runtime),
#ifdef CONFIG_SCHED_INFO
		.wait_ns = READ_ONCE(task->sched_info.run_delay),
#endif
		.pid = task->tgid,
		.tid = task->pid,
	};

	if (user_mode(interrupted))
		tick.address = instruction_pointer(interrupted);
	if (user_64bit_mode(task_pt_regs(task))) {
		tick.flags |= CORELEND_TICK_64_BIT;
		if (!tick.address && task_pt_regs(task)->orig_ax == __NR_sched_yield)
			tick.flags |= CORELEND_TICK_YIELDS;
	}
	if (task->policy == SCHED_FIFO || task->policy == SCHED_RR ||
	    task->policy == SCHED_DEADLINE)
		tick.flags |= CORELEND_TICK_REAL_TIME;
	identify(task, &tick.identity);
	trace_corelend_tick(&tick);
}

static void sample_current(void)
{
	struct pt_regs *interrupted = get_irq_regs();
	u64 now_ns;

	/* The entry of a process is deleted as it exits, and must not come back. */
	if (!trace_corelend_tick_enabled() || !interrupted ||
	    current->flags & (PF_KTHREAD | PF_EXITING) ||
	    READ_ONCE(current->signal->flags) & SIGNAL_GROUP_EXIT)
		return;
	now_ns = ktime_get_mono_fast_ns();
	if (now_ns - __this_cpu_read(sampled_ns) < SHORTEST_GAP_NS)
		return;
	__this_cpu_write(sampled_ns, now_ns);
	fire(current, interrupted, now_ns);
}

/* The scheduler tick is one of these timers, so observing adds no interrupt and wakes no CPU. */
static void timer_expired(void *unused, struct hrtimer *timer)
{
	if (!in_hardirq() || is_idle_task(current))
		return;
	corelend_loans_note(current, smp_processor_id());
	sample_current();
}

static struct corelend_probe probes[] = { { "hrtimer_expire_exit", timer_expired }, {} };

/**
 * corelend_tick_init() - start looking at the threads that timers interrupt
 *
 * Return: 0 or a negative errno.
 */
int __init corelend_tick_init(void)
{
	return corelend_probes_find(probes) ?: corelend_probes_attach(probes);
}

/**
 * corelend_tick_exit() - remove the hook, which may still be running afterwards
 */
void corelend_tick_exit(void)
{
	corelend_probes_detach(probes);
}
