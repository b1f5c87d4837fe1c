/* SPDX-License-Identifier: MIT */
/* The arbiter on a simulated machine, whose idle times are rounded down as /proc rounds them. */
#ifndef CORELEND_TESTS_MACHINE_H
#define CORELEND_TESTS_MACHINE_H

#include <hwloc.h>
#include <string.h>

#include "agent/arbiter/arbiter.h"
#include "common/units.h"
#include "tests/unit/agent/cpu_lists.h"

#define ROUND (7 * MILLISECOND)
#define PROC_TICK (10 * MILLISECOND)
#define MOST_PROGRAMS 1000

static struct machine {
	struct arbiter arbiter;
	struct topology topology;
	struct arbiter_user users[3];
	struct consumer consumers[MOST_PROGRAMS];
	unsigned int consumer_count;
	double neighbours[CORELEND_MAX_CPUS]; /* the share of each CPU that others take */
	double teams[CORELEND_MAX_CPUS]; /* and that parallel programs take, in this round */
	double appetites[MOST_PROGRAMS]; /* the share of a core that each of those threads takes */
	struct corelend_cpus offline;
	double group_load,
		group_used_ns; /* of the other processes in the shared group, and of all */
	double waiting; /* the share of its time that the first consumer waits */
	uint64_t now_ns, idle_ns[CORELEND_MAX_CPUS];
} machine;

static inline void end_last_program(void)
{
	arbiter_remove(&machine.arbiter, &machine.consumers[--machine.consumer_count]);
}

/* @fast, if it is not NULL, lists the CPUs of the faster of two kinds. */
static inline void boot_hybrid(const char *shape, const char *fast)
{
	hwloc_bitmap_t kind = hwloc_bitmap_alloc();
	hwloc_topology_t tree;

	while (machine.consumer_count)
		end_last_program();
	memset(&machine, 0, sizeof(machine));
	arbiter_init(&machine.arbiter);
	assert_false(hwloc_topology_init(&tree) || hwloc_topology_set_synthetic(tree, shape) ||
		     hwloc_topology_load(tree));
	if (fast) {
		hwloc_bitmap_list_sscanf(kind, fast);
		assert_false(hwloc_cpukinds_register(tree, kind, 1, 0, NULL, 0));
		hwloc_bitmap_andnot(kind, hwloc_topology_get_complete_cpuset(tree), kind);
		assert_false(hwloc_cpukinds_register(tree, kind, 0, 0, NULL, 0));
	}
	topology_reduce(&machine.topology, tree);
	hwloc_topology_destroy(tree);
	hwloc_bitmap_free(kind);
}

static inline void boot(const char *shape)
{
	boot_hybrid(shape, NULL);
}

static inline struct consumer *start_as(unsigned int user, const char *allowed)
{
	struct consumer *consumer = &machine.consumers[machine.consumer_count];

	machine.appetites[machine.consumer_count++] = 1;
	arbiter_add(&machine.arbiter, consumer, &machine.users[user]);
	consumer->allowed = cpu_set(allowed);
	consumer->home = CORELEND_MAX_CPUS;
	return consumer;
}

static inline struct consumer *start_serial(unsigned int user, unsigned int home,
					    const char *allowed, unsigned int wanted)
{
	struct consumer *consumer = start_as(user, allowed);

	consumer->home = home;
	consumer->wanted = wanted;
	return consumer;
}

static inline struct consumer *start_parallel(unsigned int user, const char *allowed,
					      unsigned int threads)
{
	struct consumer *consumer = start_as(user, allowed);

	consumer->parallel = threads;
	return consumer;
}

/* Puts the consumer under a quota of @outer CPUs that all share, and perhaps one of its own. */
static inline void confine(struct consumer *consumer, unsigned int outer, unsigned int inner)
{
	struct quotas quotas = { 1 + !!inner,
				 { { .group = 1, .cpus = outer },
				   { .group = (uintptr_t)consumer, .cpus = inner } } };

	arbiter_set_quotas(&machine.arbiter, consumer, &quotas);
}

/* A parallel program keeps to its share. */
static inline double demand_of(unsigned int index)
{
	const struct consumer *consumer = &machine.consumers[index];

	return machine.appetites[index] * (consumer->bound ? consumer->share : consumer->parallel);
}

/* It spreads over what is left of its CPUs. */
static inline void run_parallel(struct consumer *consumer, double unmet)
{
	for_each_cpu_in(cpu, &consumer->allowed) {
		double taken = fmin(unmet, 1 - machine.neighbours[cpu] - machine.teams[cpu]) *
			       !cpus_has(&machine.offline, cpu);

		machine.teams[cpu] += taken;
		consumer->cpu_ns += taken * ROUND;
		machine.group_used_ns += taken * ROUND;
		unmet -= taken;
	}
	consumer->clocked_ns = machine.now_ns;
}

static inline void run_serial(struct consumer *consumer)
{
	consumer->ran_ns = (1 + cpus_count(&consumer->lent)) * ROUND;
	machine.group_used_ns += consumer->ran_ns;
}

static inline void run_cpu(unsigned int cpu, bool is_home)
{
	uint64_t spare_ns = ROUND * fmax(1 - machine.neighbours[cpu] - machine.teams[cpu], 0);

	if (is_home || machine.arbiter.cpus[cpu].holder)
		arbiter_note_task(&machine.arbiter, cpu, spare_ns, !is_home);
	else
		machine.idle_ns[cpu] += spare_ns;
}

/* Has all consumers read what their group has used, which is theirs and machine.group_load. */
static inline void read_group(unsigned int cpus)
{
	const struct quotas quotas = { 1,
				       { { .group = 1,
					   .cpus = cpus,
					   .used_ns = machine.group_used_ns,
					   .read_ns = machine.now_ns } } };

	for (unsigned int index = 0; index < machine.consumer_count; index++)
		arbiter_set_quotas(&machine.arbiter, &machine.consumers[index], &quotas);
}

static inline void pass(unsigned int milliseconds)
{
	static struct corelend_cpu_sample samples[CORELEND_MAX_CPUS];

	for (int64_t left = milliseconds * MILLISECOND; left > 0; left -= ROUND) {
		struct corelend_cpus homes = { 0 };
		double demand = 0;

		for (unsigned int index = 0; index < machine.consumer_count; index++)
			demand += demand_of(index);
		machine.now_ns += ROUND;
		machine.group_used_ns += machine.group_load * ROUND;
		machine.consumers[0].waited_ns += machine.waiting * ROUND;
		memset(machine.teams, 0, sizeof(machine.teams));
		/* A different one is served first each time, as under a scheduler. */
		for (unsigned int turn = 0; turn < machine.consumer_count; turn++) {
			unsigned int index = (turn + machine.now_ns / ROUND) %
					     machine.consumer_count;

			if (machine.consumers[index].parallel)
				run_parallel(&machine.consumers[index],
					     demand_of(index) *
						     fmin(machine.topology.count / demand, 1));
			if (machine.consumers[index].home < CORELEND_MAX_CPUS) {
				cpus_add(&homes, machine.consumers[index].home);
				run_serial(&machine.consumers[index]);
			}
		}
		for (unsigned int cpu = 0; cpu < machine.topology.count; cpu++) {
			run_cpu(cpu, cpus_has(&homes, cpu));
			samples[cpu].time_ns = machine.now_ns * !cpus_has(&machine.offline, cpu);
			samples[cpu].idle_ns = machine.idle_ns[cpu] / PROC_TICK * PROC_TICK;
		}
		arbiter_round(&machine.arbiter, &machine.topology, samples, machine.topology.count,
			      machine.now_ns);
	}
}

/* A second and a half under the shared group's quota, of which other processes use @load. */
static inline void pass_in_group(unsigned int cpus, double load)
{
	machine.group_load = load;
	for (int reading = 0; reading < 6; reading++) {
		read_group(cpus);
		pass(250);
	}
}

#endif
