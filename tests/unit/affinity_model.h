/* SPDX-License-Identifier: MIT */
/*
 * What Linux does to affinity masks, in the steps between which a system call can fall. It follows
 * kernel/sched/{core,syscalls}.c and kernel/cgroup/cpuset.c of 6.1 and 6.12, for one cpuset of
 * version 2 on a machine of four CPUs. A set of CPUs is the bits of a number.
 */
#ifndef CORELEND_TESTS_AFFINITY_MODEL_H
#define CORELEND_TESTS_AFFINITY_MODEL_H

#include <corelend/decision.h>
#include <errno.h>
#include <stdbool.h>

#include "tests/unit/unit.h"

#define MODEL_CPUS 4
#define MODEL_TASKS 6
#define EVERY_CPU ((1U << MODEL_CPUS) - 1)

/**
 * struct model_task - a thread
 * @mask: its cpus_mask, or 0 if there is no such thread
 * @wish: its user_cpus_ptr, or 0
 * @behind: a change of the cpuset has yet to reach it
 */
struct model_task {
	unsigned int mask, wish;
	bool behind;
};

/**
 * struct model - the kernel
 * @remembers: it is 6.2 or later, and keeps wishes
 * @root: the threads are in the root cpuset, whose changes do not reach them
 * @active: cpu_active_mask
 * @configured: cpuset.cpus
 * @effective: cpuset.cpus.effective
 * @tasks: see above
 * @meanwhile: called wherever the kernel may get ahead of the code under test
 */
static struct model {
	bool remembers, root;
	unsigned int active, configured, effective;
	struct model_task tasks[MODEL_TASKS];
	void (*meanwhile)(void);
} model;

static inline struct corelend_cpus model_cpus(unsigned int bits)
{
	return (struct corelend_cpus){ .words = { bits } };
}

static inline unsigned int model_bits(const struct corelend_cpus *cpus)
{
	return cpus->words[0] & EVERY_CPU;
}

static inline void model_boot(bool remembers, bool root)
{
	model = (struct model){ .remembers = remembers, .root = root };
	model.active = model.configured = model.effective = EVERY_CPU;
}

static inline void model_yield(void)
{
	if (model.meanwhile)
		model.meanwhile();
}

/* cpuset_cpus_allowed() */
static inline unsigned int model_allowed(void)
{
	return model.root && model.remembers ? EVERY_CPU : model.effective;
}

/* set_cpus_allowed_ptr() */
static inline int model_confine(struct model_task *task, unsigned int mask)
{
	mask = mask & task->wish ?: mask;
	if (!(mask & model.active))
		return -EINVAL;
	task->mask = mask;
	return 0;
}

static inline unsigned int model_getaffinity(const struct model_task *task)
{
	model_yield();
	return task->mask & model.active;
}

static inline int model_setaffinity(struct model_task *task, unsigned int wish)
{
	unsigned int mask, former_wish;

	model_yield();
	mask = wish & model_allowed();
	model_yield();
	/* Linux misses a cpuset that grows just here, for any caller. That is not modelled. */
	mask |= wish & model_allowed();
	if (!(mask & model.active))
		return -EINVAL;
	former_wish = task->wish;
	task->mask = mask;
	task->wish = model.remembers ? wish : 0;
	if (!(mask & ~model_allowed()))
		return 0;
	/* It raced with a change of the cpuset. */
	task->mask = model_allowed() & former_wish ?: model_allowed();
	task->wish = former_wish;
	return model.remembers ? -EINVAL : 0;
}

/* select_fallback_rq(), which a thread with no CPU left goes through when it wakes. */
static inline void model_wake(struct model_task *task)
{
	if (task->mask && !(task->mask & model.active))
		*task = (struct model_task){ model.configured, 0, task->behind };
}

/* The first step of an edit, and the second of hotplug. Returns whether it was due. */
static inline bool model_update_cpuset(void)
{
	unsigned int effective = model.configured & model.active ?: model.active;

	if (effective == model.effective)
		return false;
	model.effective = effective;
	for (struct model_task *task = model.tasks; task < model.tasks + MODEL_TASKS; task++)
		task->behind = task->mask && !model.root;
	return true;
}

/* Takes the change that is under way one step on. False if there is none. */
static inline bool model_step(void)
{
	for (struct model_task *task = model.tasks; task < model.tasks + MODEL_TASKS; task++)
		if (task->behind) {
			task->behind = false;
			model_confine(task, model.effective);
			return true;
		}
	return model_update_cpuset();
}

static inline void model_settle(void)
{
	while (model_step())
		;
}

/* These begin a change, once the last is over. */
static inline void model_edit(unsigned int cpus)
{
	model_settle();
	model.configured = cpus;
	model_update_cpuset();
}

static inline void model_toggle(unsigned int cpu)
{
	model_settle();
	model.active ^= 1U << cpu;
}

/* The first CPU stays online, and the cpuset has one that is. */
static inline void model_begin_any_change(struct seed *seed)
{
	unsigned int cpus = 1 + below(seed, EVERY_CPU), cpu = 1 + below(seed, MODEL_CPUS - 1);

	if (!model.root && below(seed, 2)) {
		if (cpus & model.active)
			model_edit(cpus);
	} else if (model.configured & (model.active ^ 1U << cpu)) {
		model_toggle(cpu);
	}
}

/* Gives the cpuset the whole machine, at which a mask shows all that is remembered of it. */
static inline void model_open_up(void)
{
	for (unsigned int cpu = 0; cpu < MODEL_CPUS; cpu++)
		if (!(model.active >> cpu & 1))
			model_toggle(cpu);
	model_edit(EVERY_CPU);
	model_settle();
}

#endif
