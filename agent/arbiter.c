// SPDX-License-Identifier: MIT
/*
 * Lends idle cores and takes them back. A core has at most one holder, is one that the holder may
 * use, and is not wanted by other work.
 *
 * Whether it is wanted is judged by a leaky sum of the time that others ran there. A threshold on
 * each round would not do: /proc counts in steps of 10 ms, as long as a round, and only in a sum do
 * those errors cancel.
 */
#include "agent/arbiter.h"

#include <sys/param.h>

#include "agent/cpus.h"
#include "agent/units.h"

/* Others may use one part in this many, as daemons do, of an idle core. */
#define TOLERATED_FRACTION 4

/* Above the rounding errors of one idle time (10 ms) and one run time (a scheduler tick). */
#define RECLAIM_LEVEL (20 * MILLISECOND)

/* Leaks away in 160 ms, which is how long a core that was wanted must stay idle to be lent again. */
#define HIGHEST_LEVEL (40 * MILLISECOND)

/* Leaks away in 12 ms: a short look at a core with no record, so that short programs gain too. */
#define FIRST_LEVEL (3 * MILLISECOND)

/* After a gap this long between rounds, what was known of a CPU is out of date. */
#define LONGEST_GAP SECOND

static void press(struct pressure *pressure, int64_t wanted_ns, int64_t elapsed_ns)
{
	int64_t level = pressure->level_ns + wanted_ns - elapsed_ns / TOLERATED_FRACTION;

	pressure->level_ns = MAX(0, MIN(level, HIGHEST_LEVEL));
	if (!pressure->level_ns)
		pressure->relieved = true;
	else if (pressure->level_ns > RECLAIM_LEVEL)
		pressure->relieved = false;
}

static void set_holder(struct arbiter *arbiter, unsigned int cpu, struct borrower *holder)
{
	struct borrower *previous = arbiter->cpus[cpu].holder;

	if (previous)
		cpus_remove(&previous->lent, cpu);
	if (holder)
		cpus_add(&holder->lent, cpu);
	arbiter->cpus[cpu].holder = holder;
}

void arbiter_add(struct arbiter *arbiter, struct borrower *borrower)
{
	*borrower = (struct borrower){ .crowding.relieved = true };
	LIST_INSERT_HEAD(&arbiter->borrowers, borrower, link);
}

void arbiter_remove(struct arbiter *arbiter, struct borrower *borrower)
{
	for_each_cpu_in(cpu, &borrower->lent)
		set_holder(arbiter, cpu, NULL);
	LIST_REMOVE(borrower, link);
}

void arbiter_note_task(struct arbiter *arbiter, unsigned int cpu, uint64_t run_ns, bool worker)
{
	if (cpu >= CORELEND_MAX_CPUS)
		return;
	/*
	 * The program's own thread bars the core only while it is there. As pressure it would also
	 * bar the core that it has just left, whenever the scheduler moves it onto a lent one.
	 */
	arbiter->cpus[cpu].borrowed_ns += run_ns;
	arbiter->cpus[cpu].occupied |= !worker;
}

static bool judge_cpu(struct arbiter_cpu *cpu, const struct corelend_cpu_sample *sample)
{
	int64_t elapsed_ns = advance(cpu->previous.time_ns, sample->time_ns);
	int64_t spare_ns = advance(cpu->previous.idle_ns, sample->idle_ns) + cpu->borrowed_ns;
	bool occupied = cpu->occupied;

	if (!sample->time_ns || !cpu->previous.time_ns || elapsed_ns > LONGEST_GAP)
		cpu->pressure = (struct pressure){ .level_ns = FIRST_LEVEL };
	else
		press(&cpu->pressure, elapsed_ns - spare_ns, elapsed_ns);
	cpu->previous = *sample;
	cpu->borrowed_ns = 0;
	cpu->occupied = false;
	return cpu->pressure.relieved && !occupied;
}

/*
 * The scheduler may leave a newcomer on the program's core, taking the lent one for busy. Then only
 * the program's own waits show that a core is wanted.
 */
static unsigned int entitlement(const struct borrower *borrower)
{
	return borrower->crowding.relieved ? borrower->wanted : 0;
}

static void take_back(struct arbiter *arbiter, struct borrower *borrower)
{
	unsigned int kept = 0;

	for_each_cpu_in(cpu, &borrower->lent) {
		if (cpus_has(&arbiter->idle, cpu) && cpus_has(&borrower->allowed, cpu) &&
		    kept < entitlement(borrower))
			kept++;
		else
			set_holder(arbiter, cpu, NULL);
	}
}

/* Gives @cpu to whoever has fewest, if that is two fewer than its holder or it has none. */
static void offer(struct arbiter *arbiter, unsigned int cpu)
{
	struct borrower *holder = arbiter->cpus[cpu].holder, *neediest = holder, *borrower;
	unsigned int fewest = holder ? cpus_count(&holder->lent) - 1 : CORELEND_MAX_CPUS;

	LIST_FOREACH(borrower, &arbiter->borrowers, link) {
		unsigned int held;

		if (!entitlement(borrower) || !cpus_has(&borrower->allowed, cpu))
			continue;
		held = cpus_count(&borrower->lent);
		if (held < fewest && held < entitlement(borrower)) {
			neediest = borrower;
			fewest = held;
		}
	}
	set_holder(arbiter, cpu, neediest);
}

static void lend(struct arbiter *arbiter, const struct topology *topology)
{
	struct corelend_cpus used_cores = { 0 };

	for (unsigned int index = 0; index < topology->count; index++) {
		unsigned int cpu = topology->compact[index];

		if (!cpus_has(&arbiter->idle, cpu) || arbiter->cpus[cpu].holder)
			cpus_add(&used_cores, topology->core[cpu]);
	}
	/* Whole cores first, since a worker slows its SMT sibling. */
	for (unsigned int index = 0; index < topology->count; index++) {
		unsigned int cpu = topology->compact[index];

		if (cpus_has(&used_cores, topology->core[cpu]))
			continue;
		offer(arbiter, cpu);
		if (arbiter->cpus[cpu].holder)
			cpus_add(&used_cores, topology->core[cpu]);
	}
	for_each_cpu_in(cpu, &arbiter->idle)
		offer(arbiter, cpu);
}

void arbiter_round(struct arbiter *arbiter, const struct topology *topology,
		   const struct corelend_cpu_sample *samples, uint64_t now_ns)
{
	struct borrower *borrower;
	bool demand = false;

	arbiter->idle = (struct corelend_cpus){ 0 };
	for (unsigned int cpu = 0; cpu < CORELEND_MAX_CPUS; cpu++)
		if (judge_cpu(&arbiter->cpus[cpu], &samples[cpu]))
			cpus_add(&arbiter->idle, cpu);

	LIST_FOREACH(borrower, &arbiter->borrowers, link) {
		press(&borrower->crowding, borrower->waited_ns, now_ns - arbiter->previous_ns);
		borrower->waited_ns = 0;
		take_back(arbiter, borrower);
		demand |= entitlement(borrower);
	}
	arbiter->previous_ns = now_ns;
	if (demand)
		lend(arbiter, topology);
}
