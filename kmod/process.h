/* SPDX-License-Identifier: GPL-2.0 */
#ifndef CORELEND_PROCESS_H
#define CORELEND_PROCESS_H

#include <corelend/channel_base.h>
#include <linux/netlink.h>
#include <linux/sched.h>

/**
 * struct corelend_process - one program, from its attachment until it ends or calls exec
 * @pid: its thread group, which a reused number does not match
 * @mm: its address space, which exec replaces; only ever compared
 *
 * Both are NULL for a program that was gone before it was attached. Neither ever changes.
 */
struct corelend_process {
	struct pid *pid;
	struct mm_struct *mm;
};

/**
 * struct corelend_threads - a program's threads at one moment
 * @count: how many
 * @tasks: the oldest, each with a reference
 */
struct corelend_threads {
	u32 count;
	struct task_struct *tasks[CORELEND_SLOTS];
};

int corelend_process_get(struct corelend_process *process, pid_t number, unsigned int pidfd,
			 struct file *channel, struct netlink_ext_ack *extack);
void corelend_process_put(struct corelend_process *process);

bool corelend_process_runs(const struct corelend_process *process);
const char *corelend_process_exemption(const struct corelend_process *process);
unsigned int corelend_process_count_threads(const struct corelend_process *process,
					    struct cpumask *cpus);
struct corelend_threads *corelend_process_get_threads(const struct corelend_process *process);
void corelend_process_put_threads(struct corelend_threads *threads);
struct task_struct *corelend_process_any_thread(const struct corelend_process *process);
struct task_struct *corelend_process_slot_task(const struct corelend_process *process,
					       const struct corelend_slot *slot);
int corelend_process_narrow(const struct corelend_process *process, pid_t tid,
			    const struct corelend_cpus *cpus, struct netlink_ext_ack *extack);

#endif
