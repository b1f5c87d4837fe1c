// SPDX-License-Identifier: MIT
/*
 * Judges which CPUs other work wants, and keeps the list of borrowers.
 *
 * Whether a CPU is wanted is judged by a leaky sum of the time that others ran there. A threshold on
 * each round would not do: /proc counts in steps of 10 ms, as long as a round, and only in a sum do
 * those errors cancel.
 */
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "agent/arbiter/parts.h"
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

/* Loads are measured over this long, in which those rounding errors come to a tenth of a core. */
#define LOAD_WINDOW (90 * MILLISECOND)

/* A group's load is measured over at least this long: two of a quota's usual periods. */
#define QUOTA_WINDOW (200 * MILLISECOND)

static void press(struct pressure *pressure, int64_t wanted_ns, int64_t elapsed_ns)
{
	int64_t level = pressure->level_ns + wanted_ns - elapsed_ns / TOLERATED_FRACTION;

	pressure->level_ns = MAX(0, MIN(level, HIGHEST_LEVEL));
	if (!pressure->level_ns)
		pressure->relieved = true;
	else if (pressure->level_ns > RECLAIM_LEVEL)
		pressure->relieved = false;
}

void arbiter_init(struct arbiter *arbiter)
{
	TAILQ_INIT(&arbiter->borrowers);
}

void arbiter_add(struct arbiter *arbiter, struct borrower *borrower, struct party *party)
{
	*borrower = (struct borrower){ .party = party, .crowding.relieved = true };
	TAILQ_INSERT_TAIL(&arbiter->borrowers, borrower, link);
}

void arbiter_remove(struct arbiter *arbiter, struct borrower *borrower)
{
	for_each_cpu_in(cpu, &borrower->lent)
		if (arbiter->cpus[cpu].holder == borrower)
			end_loan(arbiter, cpu, NULL);
	arbiter_set_quotas(arbiter, borrower, &(struct quotas){ 0 });
	arbiter->reshare |= borrower->share;
	arbiter->shares -= !!borrower->share;
	TAILQ_REMOVE(&arbiter->borrowers, borrower, link);
}

/* What the group has used, less what its borrowers have, is other work. */
static void weigh_group(struct purse *purse)
{
	const struct quota *before = &purse->window, *now = &purse->quota;
	uint64_t elapsed_ns = advance(before->read_ns, now->read_ns);

	if (elapsed_ns < QUOTA_WINDOW)
		return;
	if (before->read_ns)
		follow_foreign_work(&purse->foreign,
				    (advance(before->used_ns, now->used_ns) - purse->own_ns) /
						    elapsed_ns -
					    now->fraction);
	purse->window = *now;
	purse->own_ns = 0;
}

static struct purse *hold_purse(struct arbiter *arbiter, const struct quota *quota,
				struct purse *likely)
{
	struct purse *purse = likely;

	if (!purse || purse->quota.group != quota->group)
		LIST_FOREACH(purse, &arbiter->purses, link)
			if (purse->quota.group == quota->group)
				break;
	if (!purse) {
		purse = calloc(1, sizeof(*purse));
		if (!purse)
			return NULL;
		LIST_INSERT_HEAD(&arbiter->purses, purse, link);
	}
	purse->quota = *quota;
	purse->holders++;
	weigh_group(purse);
	return purse;
}

void arbiter_set_quotas(struct arbiter *arbiter, struct borrower *borrower,
			const struct quotas *quotas)
{
	for (unsigned int level = 0; level < QUOTA_LEVELS; level++) {
		struct purse *previous = borrower->purses[level];

		borrower->purses[level] = level < quotas->count ?
						  hold_purse(arbiter, &quotas->levels[level],
							     previous) :
						  NULL;
		if (previous && !--previous->holders) {
			LIST_REMOVE(previous, link);
			free(previous);
		}
	}
}

unsigned int arbiter_quota_left(const struct borrower *borrower)
{
	unsigned int left = CORELEND_MAX_CPUS;

	/* Without a share it is other work itself. */
	for_each_purse(purse, borrower)
		left = MIN(left, purse->quota.cpus - (borrower->share ? foreign_share(purse) : 0));
	return left;
}

/* A parallel program is not looked at in every round, so its last load stands in. */
static void note_own_use(struct borrower *borrower, uint64_t elapsed_ns)
{
	for_each_purse(purse, borrower)
		purse->own_ns += borrower->share ? fabs(borrower->sharing.load) * elapsed_ns :
						   borrower->ran_ns;
	borrower->ran_ns = 0;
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
	if (worker)
		arbiter->cpus[cpu].working_ns += run_ns;
}

static void judge_cpu(struct arbiter *arbiter, unsigned int number,
		      const struct corelend_cpu_sample *sample)
{
	struct arbiter_cpu *cpu = &arbiter->cpus[number];
	int64_t elapsed_ns = advance(cpu->previous.time_ns, sample->time_ns);
	int64_t idle_ns = advance(cpu->previous.idle_ns, sample->idle_ns);

	if (!cpus_has(&arbiter->online, number) || elapsed_ns > LONGEST_GAP) {
		cpu->pressure = (struct pressure){ .level_ns = FIRST_LEVEL };
		cpu->unproven = true;
		arbiter->window_ns = 0;
	} else {
		press(&cpu->pressure, elapsed_ns - idle_ns - (int64_t)cpu->borrowed_ns, elapsed_ns);
		cpu->spare_ns += idle_ns + cpu->working_ns;
	}
	/* An empty run queue says at once what the idle time would take two ticks to. */
	cpu->unproven &= cpu->pressure.level_ns <= RECLAIM_LEVEL;
	cpu->pressure.relieved |= cpu->unproven && arbiter->vacant;
	cpu->unproven &= !cpu->pressure.relieved;
	if (!cpu->occupied)
		cpus_add(cpu->pressure.relieved ? &arbiter->idle : &arbiter->wanted, number);
	cpu->previous = *sample;
	cpu->borrowed_ns = 0;
	cpu->working_ns = 0;
	cpu->occupied = false;
}

/* Returns whether the loads are new. */
static bool measure_loads(struct arbiter *arbiter, uint64_t now_ns)
{
	uint64_t window_ns = arbiter->window_ns ? now_ns - arbiter->window_ns : 0;

	if (arbiter->window_ns && window_ns < LOAD_WINDOW)
		return false;
	for_each_cpu_in(number, &arbiter->online) {
		struct arbiter_cpu *cpu = &arbiter->cpus[number];

		if (window_ns)
			cpu->load = 1 - (double)cpu->spare_ns / window_ns;
		cpu->spare_ns = 0;
	}
	arbiter->window_ns = now_ns;
	return window_ns;
}

void arbiter_round(struct arbiter *arbiter, const struct topology *topology,
		   const struct corelend_cpu_sample *samples, unsigned int end, uint64_t now_ns)
{
	struct corelend_cpus online = { 0 };
	struct borrower *borrower;

	arbiter->idle = arbiter->wanted = online;
	for (unsigned int cpu = 0; cpu < end; cpu++) {
		if (!samples[cpu].time_ns)
			continue;
		judge_cpu(arbiter, cpu, &samples[cpu]);
		cpus_add(&online, cpu);
	}
	arbiter->reshare |= !cpus_equal(&online, &arbiter->online);
	arbiter->online = online;
	arbiter->vacant = false;
	TAILQ_FOREACH(borrower, &arbiter->borrowers, link) {
		press(&borrower->crowding, borrower->waited_ns, now_ns - arbiter->previous_ns);
		borrower->waited_ns = 0;
		note_own_use(borrower, now_ns - arbiter->previous_ns);
	}
	arbiter->previous_ns = now_ns;
	share_cores(arbiter, topology, measure_loads(arbiter, now_ns), now_ns);
	lend_cores(arbiter, topology, now_ns);
}

void arbiter_recall_loans(struct arbiter *arbiter)
{
	for_each_cpu_in(cpu, &arbiter->online)
		if (arbiter->cpus[cpu].holder)
			end_loan(arbiter, cpu, NULL);
}
