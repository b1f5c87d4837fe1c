// SPDX-License-Identifier: MIT
/*
 * Judges which CPUs other work wants, and keeps the list of clients.
 *
 * Whether a CPU is wanted is judged by a leaky sum of the time that others ran there. A threshold
 * on each round would not do: /proc counts in steps of 10 ms, as long as a round, and only in a sum
 * do those errors cancel.
 */
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "agent/arbiter/internal.h"
#include "common/cpus.h"
#include "common/units.h"

/* Others may use one part in this many, as daemons do, of an idle core. */
#define TOLERATED_FRACTION 4

/* Above the rounding errors of one idle time (10 ms) and one run time (a scheduler tick). */
#define RECLAIM_LEVEL (20 * MILLISECOND)

/*
 * Leaks away in 160 ms, which is how long a core that was wanted must stay idle to be lent again.
 */
#define HIGHEST_LEVEL (40 * MILLISECOND)

/* Leaks away in 12 ms: a short look at a core with no record, so that short programs gain too. */
#define FIRST_LEVEL (3 * MILLISECOND)

/* Leaks away in 40 ms, unless the work that the module has seen on a lent CPU goes on. */
#define CLAIMED_LEVEL (10 * MILLISECOND)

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
	TAILQ_INIT(&arbiter->clients);
}

void arbiter_add(struct arbiter *arbiter, struct arbiter_client *client, struct arbiter_user *user)
{
	*client = (struct arbiter_client){ .user = user, .crowding.relieved = true };
	TAILQ_INSERT_TAIL(&arbiter->clients, client, link);
}

void arbiter_remove(struct arbiter *arbiter, struct arbiter_client *client)
{
	for_each_cpu_in(cpu, &client->grant.lent)
		if (arbiter->cpus[cpu].holder == client)
			end_loan(arbiter, cpu, NULL);
	arbiter_set_quotas(arbiter, client, &(struct quotas){ 0 });
	arbiter->reshare |= client->grant.share;
	arbiter->shares -= !!client->grant.share;
	TAILQ_REMOVE(&arbiter->clients, client, link);
}

/* What the group has used, less what its clients have, is other work. */
static void weigh_group(struct cgroup_quota *cgroup_quota)
{
	const struct quota *before = &cgroup_quota->window, *now = &cgroup_quota->quota;
	uint64_t elapsed_ns = saturating_delta(before->read_ns, now->read_ns);

	if (elapsed_ns < QUOTA_WINDOW)
		return;
	if (before->read_ns)
		follow_foreign_work(&cgroup_quota->foreign,
				    (saturating_delta(before->used_ns, now->used_ns) -
				     cgroup_quota->own_ns) /
						    elapsed_ns -
					    now->fraction);
	cgroup_quota->window = *now;
	cgroup_quota->own_ns = 0;
}

static struct cgroup_quota *hold_cgroup_quota(struct arbiter *arbiter, const struct quota *quota,
					      struct cgroup_quota *likely)
{
	struct cgroup_quota *cgroup_quota = likely;

	if (!cgroup_quota || cgroup_quota->quota.group != quota->group)
		LIST_FOREACH(cgroup_quota, &arbiter->cgroup_quotas, link)
			if (cgroup_quota->quota.group == quota->group)
				break;
	if (!cgroup_quota) {
		cgroup_quota = calloc(1, sizeof(*cgroup_quota));
		if (!cgroup_quota)
			return NULL;
		LIST_INSERT_HEAD(&arbiter->cgroup_quotas, cgroup_quota, link);
	}
	cgroup_quota->quota = *quota;
	cgroup_quota->holders++;
	weigh_group(cgroup_quota);
	return cgroup_quota;
}

void arbiter_set_quotas(struct arbiter *arbiter, struct arbiter_client *client,
			const struct quotas *quotas)
{
	for (unsigned int level = 0; level < QUOTA_LEVELS; level++) {
		struct cgroup_quota *previous = client->cgroup_quotas[level];

		client->cgroup_quotas[level] =
			level < quotas->count ?
				hold_cgroup_quota(arbiter, &quotas->levels[level], previous) :
				NULL;
		if (previous && !--previous->holders) {
			LIST_REMOVE(previous, link);
			free(previous);
		}
	}
}

unsigned int arbiter_quota_left(const struct arbiter_client *client)
{
	unsigned int left = CORELEND_MAX_CPUS;

	/* Without a share it is other work itself. */
	for_each_cgroup_quota(cgroup_quota, client)
		left = MIN(left, cgroup_quota->quota.cpus -
					 (client->grant.share ? foreign_share(cgroup_quota) : 0));
	return left;
}

/* A parallel program is not looked at in every round, so its last load stands in. */
static void note_own_use(struct arbiter_client *client, uint64_t elapsed_ns)
{
	for_each_cgroup_quota(cgroup_quota, client)
		cgroup_quota->own_ns += client->grant.share ?
						fabs(client->sharing.load) * elapsed_ns :
						client->ran_ns;
	client->ran_ns = 0;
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

void arbiter_note_wanted(struct arbiter *arbiter, unsigned int cpu)
{
	if (cpu < CORELEND_MAX_CPUS && arbiter->cpus[cpu].holder)
		arbiter->cpus[cpu].claimed = true;
}

static void judge_cpu(struct arbiter *arbiter, unsigned int number,
		      const struct corelend_cpu_sample *sample)
{
	struct arbiter_cpu *cpu = &arbiter->cpus[number];
	int64_t elapsed_ns = saturating_delta(cpu->previous.time_ns, sample->time_ns);
	int64_t idle_ns = saturating_delta(cpu->previous.idle_ns, sample->idle_ns);

	if (!cpus_has(&arbiter->online, number) || elapsed_ns > LONGEST_GAP) {
		cpu->pressure = (struct pressure){ .level_ns = FIRST_LEVEL };
		cpu->unproven = true;
		arbiter->window_ns = 0;
	} else {
		press(&cpu->pressure, elapsed_ns - idle_ns - (int64_t)cpu->borrowed_ns, elapsed_ns);
		cpu->spare_ns += idle_ns + cpu->working_ns;
	}
	if (cpu->claimed) {
		cpu->pressure =
			(struct pressure){ .level_ns = MAX(cpu->pressure.level_ns, CLAIMED_LEVEL) };
		cpu->claimed = cpu->unproven = false;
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
	struct arbiter_client *client;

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
	TAILQ_FOREACH(client, &arbiter->clients, link) {
		press(&client->crowding, client->waited_ns, now_ns - arbiter->previous_ns);
		client->waited_ns = 0;
		note_own_use(client, now_ns - arbiter->previous_ns);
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
