// SPDX-License-Identifier: MIT
#include "agent/loop.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "agent/busy.h"
#include "agent/decide.h"
#include "agent/leave.h"
#include "agent/platform/kernel_observe.h"
#include "agent/sample.h"
#include "agent/schedule.h"
#include "common/cpus.h"
#include "common/clock.h"

#define TIMER_ACCURACY_US 100

/* However many clients want rounds, those take one part in this many of a core at most... */
#define WORK_FRACTION 5

/* ...but come often enough to renew the lease. */
#define LONGEST_PERIOD (500 * MILLISECOND)

/* After a longer gap, as across a suspend, what was being measured says nothing. */
#define LONGEST_GAP (2 * LONGEST_PERIOD)

static int sample_machine(struct agent *agent)
{
	int result = agent->platform.operations->sample(&agent->platform, agent->cpus);
	struct client *client;
	bool stalled = false;

	if (result != -ETIME)
		return result;
	/* The module has ended every loan, so those that go on are announced again. */
	memset(agent->borrowers, 0, sizeof(agent->borrowers));
	TAILQ_FOREACH(client, &agent->clients, link) {
		/* The platform does not know these, and takes the pause before one for a stall. */
		if (client->view.discovered && !client->reason[0])
			continue;
		decision_withdraw(client, "withdrawn, since the agent stalled");
		stalled = true;
	}
	if (stalled)
		agent_log("%s", agent->platform.error);
	return agent->platform.operations->sample(&agent->platform, agent->cpus);
}

/* The scheduler runs the agent on the idle core. That must not keep the core from being lent. */
static void discount_own_work(struct agent *agent)
{
	uint64_t used_ns = thread_cpu_ns();

	arbiter_note_task(&agent->arbiter, sched_getcpu(), used_ns - agent->used_ns, true);
	agent->used_ns = used_ns;
}

static bool is_due(struct client *client, uint64_t now_ns)
{
	if (client->view.ended)
		return true;
	if (user_is_throttled(&client->agent->users, client->view.user, now_ns)) {
		schedule_throttle(client, now_ns);
		return false;
	}
	/* The arbiter must know in every round where a program that wants workers is running. */
	return client->due_ns <= now_ns || client->cpus.demand.workers;
}

static void begin_round(struct agent *agent, uint64_t now_ns)
{
	for (const struct controller_ops *const *ops = agent->controllers; *ops; ops++)
		if ((*ops)->begin_round)
			(*ops)->begin_round(now_ns);
	/* A client that was woken just now gets this round, and needs no other. */
	sd_event_source_set_enabled(agent->timer, SD_EVENT_OFF);
}

static void sample_clients(struct agent *agent, uint64_t now_ns)
{
	bool gap = now_ns - agent->arbiter.previous_ns > LONGEST_GAP;

	begin_round(agent, now_ns);
	agent_charge(agent, NULL);
	for (struct client *client = TAILQ_FIRST(&agent->clients), *next; client; client = next) {
		struct user *user = client->view.user;

		next = TAILQ_NEXT(client, link);
		if (gap)
			client_interrupt(client);
		client->sampled = is_due(client, now_ns);
		if (!client->sampled)
			continue;
		sample_client(client, now_ns);
		if (client->view.ended)
			client_leave(client);
		agent_charge(agent, user);
	}
}

/* Whether nothing is runnable but the agent and the programs that want a loan. */
static bool is_vacant(const struct agent *agent)
{
	unsigned int ours = 1 + !!agent->workqueue.unfinished;
	const struct client *client;
	bool needed = false;

	for_each_cpu_in(cpu, &agent->arbiter.online)
		needed |= agent->arbiter.cpus[cpu].unproven;
	if (!needed && agent->arbiter.previous_ns + SECOND > monotonic_ns())
		return false;
	needed = false;
	TAILQ_FOREACH(client, &agent->clients, link) {
		needed |= client->cpus.demand.workers;
		ours += !!client->cpus.demand.workers;
	}
	return needed && process_runnable() - 1 < ours;
}

static void arbitrate(struct agent *agent, unsigned int end, uint64_t now_ns)
{
	struct arbiter *arbiter = &agent->arbiter;

	arbiter->barred = cpus_union(&agent->isolated, &agent->configuration.never_lend);
	arbiter->most_per_user = agent->configuration.lent_cpus_per_user;
	arbiter->vacant = is_vacant(agent);
	arbiter_round(arbiter, &agent->topology, agent->cpus, end, now_ns);
	agent_inspect(agent, now_ns);
}

/* Returns when the next round is due. */
static uint64_t decide_for_clients(struct agent *agent, uint64_t now_ns)
{
	uint64_t due_ns = now_ns + LONGEST_PERIOD;
	struct client *client;

	agent_charge(agent, NULL);
	TAILQ_FOREACH(client, &agent->clients, link) {
		if (client->sampled || decision_is_stale(client)) {
			client_register_watchdog(client);
			decide(client, now_ns);
			schedule_next_round(client, now_ns);
			agent_charge(agent, client->view.user);
		}
		due_ns = MIN(due_ns, client->due_ns);
	}
	return due_ns;
}

/* The module then keeps each borrower's workers out of the way of other work. */
static void announce_loans(struct agent *agent)
{
	if (!observer_is_running(&agent->observer) ||
	    !(agent->arbiter.loans || agent->has_borrowers))
		return;
	agent->has_borrowers = false;
	for (unsigned int cpu = 0; cpu < CORELEND_MAX_CPUS; cpu++) {
		const struct arbiter_client *holder = agent->arbiter.cpus[cpu].holder;
		pid_t pid = holder ? container_of(holder, struct client, cpus)->view.pid : 0;

		if (pid != agent->borrowers[cpu] && !kernel_lend(&agent->platform, cpu, pid))
			agent->borrowers[cpu] = pid;
		agent->has_borrowers |= agent->borrowers[cpu];
	}
}

void loop_run_round(struct agent *agent)
{
	uint64_t now_ns, due_ns, rest_ns;
	int result;

	sd_event_source_set_enabled(agent->timer, SD_EVENT_OFF);
	if (TAILQ_EMPTY(&agent->clients))
		return;
	discount_own_work(agent);
	result = sample_machine(agent);
	if (result < 0 && result != -ETIME) {
		agent_log("%s", agent->platform.error);
		sd_event_exit(agent->event, EXIT_FAILURE);
		return;
	}
	now_ns = monotonic_ns();
	sample_clients(agent, now_ns);
	arbitrate(agent, MAX(result, 0), now_ns);
	announce_loans(agent);
	due_ns = decide_for_clients(agent, now_ns);
	watchdog_heartbeat(&agent->watchdog);
	store_flush(&agent->store, TAILQ_EMPTY(&agent->clients));
	if (TAILQ_EMPTY(&agent->clients))
		return;
	/* The lesser of the last two, so that one costly round does not lengthen a trial. */
	rest_ns = agent->round_cost_ns;
	agent->round_cost_ns = thread_cpu_ns() - agent->used_ns;
	rest_ns = MIN((WORK_FRACTION - 1) * MIN(rest_ns, agent->round_cost_ns), LONGEST_PERIOD);
	now_ns = monotonic_ns();
	agent_reschedule(agent, MAX(saturating_delta(now_ns, due_ns), rest_ns));
}

void loop_run_round_for(struct agent *agent, struct user *charge_to)
{
	agent->charge_to = charge_to;
	loop_run_round(agent);
	agent_charge(agent, charge_to);
	agent->charge_to = NULL;
}

static int on_timer(sd_event_source *timer, uint64_t due_us, void *agent)
{
	loop_run_round(agent);
	return 0;
}

static void on_observed(struct agent *agent)
{
	/* Without clients there are no rounds to keep the CPUs' idle times and the loans current. */
	if (TAILQ_EMPTY(&agent->clients)) {
		if (monotonic_ns() - agent->cpus[0].time_ns >= SECOND)
			sample_machine(agent);
		announce_loans(agent);
	}
	busy_publish(agent);
}

static void on_wanted(struct agent *agent, unsigned int cpu)
{
	arbiter_note_wanted(&agent->arbiter, cpu);
	agent_reschedule(agent, 0);
}

/* A mapping of it holds a lock that the next agent needs. */
static void unmap_journal(const struct fd_proxy *fd_proxy)
{
	struct journal *journal = container_of(fd_proxy, struct agent, fd_proxy)->watchdog.journal;

	if (journal)
		munmap(journal, sizeof(*journal));
}

int loop_start(struct agent *agent, const struct controller_ops *const *controllers)
{
	int error = sd_event_new(&agent->event);

	agent->controllers = controllers;
	agent->store.workqueue = &agent->workqueue;
	agent->store.users = &agent->users;
	agent->fd_proxy.after_fork = unmap_journal;
	TAILQ_INIT(&agent->clients);
	arbiter_init(&agent->arbiter);
	topology_init(&agent->topology);
	if (error >= 0)
		error = workqueue_start(&agent->workqueue, agent->event);
	if (error >= 0)
		error = sd_event_add_time(agent->event, &agent->timer, CLOCK_MONOTONIC, 0,
					  TIMER_ACCURACY_US, on_timer, agent);
	/* Otherwise a round would wait for every connection that was readable before it. */
	if (error >= 0)
		error = sd_event_source_set_priority(agent->timer, SD_EVENT_PRIORITY_IMPORTANT);
	agent->observer.agent = agent;
	agent->observer.after_update = on_observed;
	agent->observer.on_wanted = on_wanted;
	if (error >= 0)
		error = observer_start(&agent->observer, &agent->platform, agent->event);
	return MIN(error, 0);
}

void loop_stop(struct agent *agent)
{
	for (struct client *client = TAILQ_FIRST(&agent->clients), *next; client; client = next) {
		next = TAILQ_NEXT(client, link);
		client_leave(client);
	}
	observer_stop(&agent->observer);
	watchdog_stop(&agent->watchdog);
	agent->platform.operations->close(&agent->platform);
	store_async_close(&agent->store);
	workqueue_stop(&agent->workqueue);
	fd_proxy_stop(&agent->fd_proxy);
	users_free(&agent->users);
	subuids_free(&agent->subuids);
	sd_event_source_unref(agent->timer);
	sd_event_unref(agent->event);
}
