// SPDX-License-Identifier: GPL-2.0
/*
 * The module's hooks in the kernel. None is on the context switch, and those on a wake-up return
 * after one test unless the CPU is lent.
 */
#define pr_fmt(format) KBUILD_MODNAME ": " format

#include "probes.h"

#include <linux/hardirq.h>
#include <linux/hrtimer.h>
#include <linux/tracepoint.h>

#include "loans.h"
#include "tick.h"

/* The scheduler tick is one of these timers, so observing adds no interrupt and wakes no CPU. */
static void timer_expired(void *unused, struct hrtimer *timer)
{
	if (!in_hardirq() || is_idle_task(current))
		return;
	corelend_loans_note(current, smp_processor_id());
	corelend_tick_sample();
}

static void task_woke(void *unused, struct task_struct *task)
{
	corelend_loans_note(task, task_cpu(task));
}

static void task_moved(void *unused, struct task_struct *task, int cpu)
{
	corelend_loans_note(task, cpu);
}

/* These tracepoints are not exported, so they are found by name. */
static struct probe {
	const char *name;
	void *function;
	struct tracepoint *tracepoint;
} probes[] = {
	{ "hrtimer_expire_exit", timer_expired },
	{ "sched_wakeup", task_woke },
	{ "sched_wakeup_new", task_woke },
	{ "sched_migrate_task", task_moved },
};

static void __init match(struct tracepoint *tracepoint, void *unused)
{
	for (size_t index = 0; index < ARRAY_SIZE(probes); index++)
		if (!strcmp(tracepoint->name, probes[index].name))
			probes[index].tracepoint = tracepoint;
}

static void remove_probes(size_t count)
{
	while (count--)
		tracepoint_probe_unregister(probes[count].tracepoint, probes[count].function, NULL);
	tracepoint_synchronize_unregister();
}

/**
 * corelend_probes_init() - hook into the kernel
 *
 * Return: 0 or a negative errno.
 */
int __init corelend_probes_init(void)
{
	for_each_kernel_tracepoint(match, NULL);
	for (size_t index = 0; index < ARRAY_SIZE(probes); index++) {
		const struct probe *probe = &probes[index];
		int error = -ENOENT;

		if (probe->tracepoint)
			error = tracepoint_probe_register(probe->tracepoint, probe->function, NULL);
		if (error) {
			pr_err("cannot attach to the tracepoint %s (%d)\n", probe->name, error);
			remove_probes(index);
			return error;
		}
	}
	return 0;
}

/**
 * corelend_probes_exit() - remove the hooks, and wait for those that are running
 */
void corelend_probes_exit(void)
{
	remove_probes(ARRAY_SIZE(probes));
}
