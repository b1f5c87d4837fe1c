// SPDX-License-Identifier: GPL-2.0
/* How long each CPU has had nothing to run. */
#include "idle.h"

#include <linux/delay.h>
#include <linux/kernel_stat.h>
#include <linux/slab.h>
#include <linux/tick.h>
#include <linux/workqueue.h>

#include "trace.h"

/* Several ticks at any HZ, and no wait that a person would notice. */
#define WATCH_MS 50

/* Leaves room for housekeeping on a CPU that no program wants. */
#define IDLE_PERCENT 75

/* Without a request from the agent, the CPUs are sampled after so many jiffies. */
#define REFRESH_PERIOD HZ

static void refresh(struct work_struct *work);
/* Deferrable, so that it wakes no machine that is idle. */
static DECLARE_DEFERRABLE_WORK(refresh_work, refresh);
static unsigned long requested;

static struct corelend_cpu_sample sample_cpu(unsigned int cpu)
{
	struct corelend_cpu_sample sample = {};
	u64 idle_us;

	if (!cpu_online(cpu))
		return sample;
	sample.time_ns = ktime_get_ns();
	/* cpustat stands still while a CPU's tick is stopped, so it serves only without NO_HZ. */
	idle_us = get_cpu_idle_time_us(cpu, NULL);
	if (idle_us == U64_MAX)
		sample.idle_ns = kcpustat_cpu(cpu).cpustat[CPUTIME_IDLE] +
				 kcpustat_cpu(cpu).cpustat[CPUTIME_IOWAIT];
	else
		sample.idle_ns = (idle_us + get_cpu_iowait_time_us(cpu, NULL)) * NSEC_PER_USEC;
	return sample;
}

static void sample_cpus(void)
{
	unsigned int cpu;

	for_each_possible_cpu(cpu) {
		struct corelend_cpu_sample sample = sample_cpu(cpu);

		trace_corelend_cpu(cpu, &sample);
	}
}

/**
 * corelend_idle_sample() - fire the tracepoint for every CPU, offline ones included
 */
void corelend_idle_sample(void)
{
	WRITE_ONCE(requested, jiffies);
	sample_cpus();
}

static void refresh(struct work_struct *work)
{
	if (trace_corelend_cpu_enabled() && jiffies - READ_ONCE(requested) >= REFRESH_PERIOD)
		sample_cpus();
	queue_delayed_work(system_power_efficient_wq, &refresh_work, REFRESH_PERIOD);
}

/**
 * corelend_idle_init() - keep the CPUs' samples fresh while the agent sleeps
 */
void __init corelend_idle_init(void)
{
	queue_delayed_work(system_power_efficient_wq, &refresh_work, REFRESH_PERIOD);
}

/**
 * corelend_idle_exit() - stop that
 */
void corelend_idle_exit(void)
{
	cancel_delayed_work_sync(&refresh_work);
}

/**
 * corelend_idle_find() - watch the CPUs for a moment, so that nothing need run between readers
 * @idle: empty; gains the CPUs that were idle meanwhile
 *
 * Return: 0 or -ENOMEM.
 */
int corelend_idle_find(struct cpumask *idle)
{
	struct corelend_cpu_sample *before = kvcalloc(nr_cpu_ids, sizeof(*before), GFP_KERNEL);
	unsigned int cpu;

	if (!before)
		return -ENOMEM;
	for_each_online_cpu(cpu)
		before[cpu] = sample_cpu(cpu);
	msleep(WATCH_MS);
	for_each_online_cpu(cpu) {
		struct corelend_cpu_sample after = sample_cpu(cpu);
		s64 elapsed_ns = after.time_ns - before[cpu].time_ns;
		s64 idle_ns = after.idle_ns - before[cpu].idle_ns;

		if (before[cpu].time_ns && after.time_ns &&
		    idle_ns * 100 >= elapsed_ns * IDLE_PERCENT)
			cpumask_set_cpu(cpu, idle);
	}
	kvfree(before);
	return 0;
}
