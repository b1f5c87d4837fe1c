/* SPDX-License-Identifier: GPL-2.0 */
#ifndef CORELEND_LOANS_H
#define CORELEND_LOANS_H

#include <linux/cpumask.h>
#include <linux/netlink.h>
#include <linux/sched.h>

extern struct cpumask corelend_lent_cpus;

int corelend_loans_init(void);
void corelend_loans_exit(void);
int corelend_loans_set(unsigned int cpu, pid_t program, struct netlink_ext_ack *extack);
void corelend_loans_end_all(void);
void __corelend_loans_note(struct task_struct *task, unsigned int cpu);

/* Notes that @task is runnable on @cpu, or is about to be. In any context but an NMI. */
static inline void corelend_loans_note(struct task_struct *task, unsigned int cpu)
{
	if (cpumask_test_cpu(cpu, &corelend_lent_cpus))
		__corelend_loans_note(task, cpu);
}

#endif
