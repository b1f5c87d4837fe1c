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
	struct arbiter_client clients[MOST_PROGRAMS];
	unsigned int client_count;
	double neighbours[CORELEND_MAX_CPUS]; /* the share of each CPU that others take */
	double teams[CORELEND_MAX_CPUS]; /* and that parallel programs take, in this round */
	double appetites[MOST_PROGRAMS]; /* the share of a core that each of those threads takes */
	struct corelend_cpus offline;
	double group_load,
		group_used_ns; /* of the other processes in the shared group, and of all */
	double waiting; /* the share of its time that the first client waits */
	uint64_t now_ns, idle_ns[CORELEND_MAX_CPUS];
} machine;

static inline void end_last_program(void)
{
	arbiter_remove(&machine.arbiter, &machine.clients[--machine.client_count]);
}

/* @fast, if it is not NULL, lists the CPUs of the faster of two kinds. */
static inline void boot_hybrid(const char *shape, const char *fast)
{
	hwloc_bitmap_t kind = hwloc_bitmap_alloc();
	hwloc_topology_t tree;

	while (machine.client_count)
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

static inline struct arbiter_client *start_as(unsigned int user, const char *allowed)
{
	struct arbiter_client *client = &machine.clients[machine.client_count];

	machine.appetites[machine.client_count++] = 1;
	arbiter_add(&machine.arbiter, client, &machine.users[user]);
	client->allowed = cpu_set(allowed);
	client->home = CORELEND_MAX_CPUS;
	return client;
}

static inline struct arbiter_client *start_serial(unsigned int user, unsigned int home,
						  const char *allowed, unsigned int wanted)
{
	struct arbiter_client *client = start_as(user, allowed);

	client->home = home;
	client->demand.workers = wanted;
	return client;
}

static inline struct arbiter_client *start_parallel(unsigned int user, const char *allowed,
						    unsigned int threads)
{
	struct arbiter_client *client = start_as(user, allowed);

	client->demand.threads = threads;
	return client;
}

/* Puts the client under a quota of @outer CPUs that all share, and perhaps one of its own. */
static inline void confine(struct arbiter_client *client, unsigned int outer, unsigned int inner)
{
	struct quotas quotas = { 1 + !!inner,
				 { { .group = 1, .cpus = outer },
				   { .group = (uintptr_t)client, .cpus = inner } } };

	arbiter_set_quotas(&machine.arbiter, client, &quotas);
}

/* A parallel program keeps to its share. */
static inline double demand_of(unsigned int index)
{
	const struct arbiter_client *client = &machine.clients[index];

	return machine.appetites[index] *
	       (client->grant.enforced ? client->grant.share : client->demand.threads);
}

/* It spreads over what is left of its CPUs. */
static inline void run_parallel(struct arbiter_client *client, double unmet)
{
	for_each_cpu_in(cpu, &client->allowed) {
		double taken = fmin(unmet, 1 - machine.neighbours[cpu] - machine.teams[cpu]) *
			       !cpus_has(&machine.offline, cpu);

		machine.teams[cpu] += taken;
		client->cpu_ns += taken * ROUND;
		machine.group_used_ns += taken * ROUND;
		unmet -= taken;
	}
	client->clocked_ns = machine.now_ns;
}

static inline void run_serial(struct arbiter_client *client)
{
	client->ran_ns = (1 + cpus_count(&client->grant.lent)) * ROUND;
	machine.group_used_ns += client->ran_ns;
}

static inline void run_cpu(unsigned int cpu, bool is_home)
{
	uint64_t spare_ns = ROUND * fmax(1 - machine.neighbours[cpu] - machine.teams[cpu], 0);

	if (is_home || machine.arbiter.cpus[cpu].holder)
		arbiter_note_task(&machine.arbiter, cpu, spare_ns, !is_home);
	else
		machine.idle_ns[cpu] += spare_ns;
}

/* Has all clients read what their group has used, which is theirs and machine.group_load. */
static inline void read_group(unsigned int cpus)
{
	const struct quotas quotas = { 1,
				       { { .group = 1,
					   .cpus = cpus,
					   .used_ns = machine.group_used_ns,
					   .read_ns = machine.now_ns } } };

	for (unsigned int index = 0; index < machine.client_count; index++)
		arbiter_set_quotas(&machine.arbiter, &machine.clients[index], &quotas);
}

static inline void pass(unsigned int milliseconds)
{
	static struct corelend_cpu_sample samples[CORELEND_MAX_CPUS];

	for (int64_t left = milliseconds * MILLISECOND; left > 0; left -= ROUND) {
		struct corelend_cpus homes = { 0 };
		double demand = 0;

		for (unsigned int index = 0; index < machine.client_count; index++)
			demand += demand_of(index);
		machine.now_ns += ROUND;
		machine.group_used_ns += machine.group_load * ROUND;
		machine.clients[0].waited_ns += machine.waiting * ROUND;
		memset(machine.teams, 0, sizeof(machine.teams));
		/* A different one is served first each time, as under a scheduler. */
		for (unsigned int turn = 0; turn < machine.client_count; turn++) {
			unsigned int index = (turn + machine.now_ns / ROUND) % machine.client_count;

			if (machine.clients[index].demand.threads)
				run_parallel(&machine.clients[index],
					     demand_of(index) *
						     fmin(machine.topology.count / demand, 1));
			if (machine.clients[index].home < CORELEND_MAX_CPUS) {
				cpus_add(&homes, machine.clients[index].home);
				run_serial(&machine.clients[index]);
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
