// SPDX-License-Identifier: MIT
#include "agent/agent.h"

#include <errno.h>
#include <sched.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "agent/client.h"
#include "agent/decide.h"
#include "common/cpus.h"
#include "common/units.h"

#define TIMER_ACCURACY_US 100

/* However many clients want rounds, those take one part in this many of a core at most... */
#define WORK_FRACTION 5

/* ...but come often enough to renew the lease. */
#define LONGEST_PERIOD (500 * MILLISECOND)

/* After a longer gap, as across a suspend, what was being measured says nothing. */
#define LONGEST_GAP (2 * LONGEST_PERIOD)

#define INSPECTION_PERIOD SECOND

static struct agent *agent_of_survey(struct work_item *work_item)
{
	return (struct agent *)((char *)work_item - offsetof(struct agent, survey.work_item));
}

static void read_topology(struct work_item *work_item)
{
	struct agent *agent = agent_of_survey(work_item);

	topology_load(&agent->survey.result, NULL);
	memcpy(agent->memory.machine, agent->survey.result.shape, sizeof(agent->memory.machine));
}

static void adopt_topology(struct work_item *work_item)
{
	struct agent *agent = agent_of_survey(work_item);

	agent->survey.pending = false;
	agent->topology = agent->survey.result;
	if (!agent->topology.count)
		agent_log("hwloc cannot read the machine's shape, so no thread is placed");
	arbiter_recall_loans(&agent->arbiter);
}

void agent_inspect(struct agent *agent, uint64_t now_ns)
{
	const struct corelend_cpus *online = &agent->arbiter.online;
	struct survey *survey = &agent->survey;

	if (!cpus_count(&survey->cpus))
		survey->cpus = *online;
	if (!survey->sent || (!survey->pending && !cpus_equal(online, &survey->cpus))) {
		survey->work_item = (struct work_item){ .run = read_topology,
							.finish = adopt_topology };
		survey->cpus = *online;
		survey->sent = survey->pending = true;
		workqueue_submit(&agent->workqueue, &survey->work_item);
	}
	if (!agent->inspected_ns || now_ns - agent->inspected_ns >= INSPECTION_PERIOD) {
		agent->isolated = topology_isolated("");
		agent->inspected_ns = now_ns;
	}
}

static uint64_t own_cpu_ns(void)
{
	struct timespec used;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return used.tv_sec * SECOND + used.tv_nsec;
}

struct user *agent_user(struct agent *agent, uid_t uid)
{
	return user_find(&agent->users, uid == geteuid() ? uid : owner_of(&agent->owners, uid));
}

void agent_charge(struct agent *agent, struct user *user)
{
	const struct user *first = LIST_FIRST(&agent->users);
	uint64_t used_ns;

	/* A lone user is spared the system call. */
	if (!first || !LIST_NEXT(first, link)) {
		agent->charged_ns = 0;
		return;
	}
	used_ns = own_cpu_ns();
	user = agent->charge_to ?: user;
	if (user && agent->charged_ns)
		user_charge(user, used_ns - agent->charged_ns, monotonic_ns());
	agent->charged_ns = used_ns;
}

void agent_reschedule(struct agent *agent, uint64_t delay_ns)
{
	uint64_t due_us = (monotonic_ns() + delay_ns) / MICROSECOND, set_us;

	if (sd_event_source_get_enabled(agent->timer, NULL) > 0 &&
	    sd_event_source_get_time(agent->timer, &set_us) >= 0 && set_us <= due_us)
		return;
	sd_event_source_set_time(agent->timer, due_us);
	sd_event_source_set_enabled(agent->timer, SD_EVENT_ONESHOT);
}

static int sample(struct agent *agent)
{
	int result = agent->platform.operations->sample(&agent->platform, agent->cpus);
	struct client *client;

	if (result != -ETIME)
		return result;
	agent_log("%s", agent->platform.error);
	TAILQ_FOREACH(client, &agent->clients, link)
		steer_withdraw(client, "withdrawn, since the agent stalled");
	return agent->platform.operations->sample(&agent->platform, agent->cpus);
}

/* Rounds seek out the idle core. Where they are slow, they alone would keep it from being lent. */
static void discount_own_work(struct agent *agent)
{
	uint64_t used_ns = own_cpu_ns();

	arbiter_note_task(&agent->arbiter, sched_getcpu(), used_ns - agent->used_ns, true);
	agent->used_ns = used_ns;
}

static bool is_due(struct client *client, uint64_t now_ns)
{
	if (client->ended)
		return true;
	if (user_is_throttled(&client->agent->users, client->user, now_ns)) {
		steer_throttle(client, now_ns);
		return false;
	}
	/* Where a consumer's own thread runs must be known in every round. */
	return client->due_ns <= now_ns || client->consumer.wanted;
}

static void observe_clients(struct agent *agent, uint64_t now_ns)
{
	bool gap = now_ns - agent->arbiter.previous_ns > LONGEST_GAP;

	turns_review(agent, now_ns);
	agent_charge(agent, NULL);
	for (struct client *client = TAILQ_FIRST(&agent->clients), *next; client; client = next) {
		struct user *user = client->user;

		next = TAILQ_NEXT(client, link);
		if (gap)
			tuner_interrupt(&client->tuner);
		client->observed = is_due(client, now_ns);
		if (!client->observed)
			continue;
		steer_observe(client, now_ns);
		if (client->ended)
			client_remove(client);
		agent_charge(agent, user);
	}
}

/* Whether nothing is runnable but this thread, the work queue' and the programs that want a loan. */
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
		needed |= client->consumer.wanted;
		ours += !!client->consumer.wanted;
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
static uint64_t steer_clients(struct agent *agent, uint64_t now_ns)
{
	uint64_t due_ns = now_ns + LONGEST_PERIOD;
	struct client *client;

	agent_charge(agent, NULL);
	TAILQ_FOREACH(client, &agent->clients, link) {
		if (client->observed || steer_is_behind(client)) {
			client_register(client);
			steer_decide(client, now_ns);
			steer_schedule(client, now_ns);
			agent_charge(agent, client->user);
		}
		due_ns = MIN(due_ns, client->due_ns);
	}
	return due_ns;
}

void agent_round(struct agent *agent)
{
	uint64_t now_ns, due_ns, rest_ns;
	int result;

	sd_event_source_set_enabled(agent->timer, SD_EVENT_OFF);
	if (TAILQ_EMPTY(&agent->clients))
		return;
	discount_own_work(agent);
	result = sample(agent);
	if (result < 0 && result != -ETIME) {
		agent_log("%s", agent->platform.error);
		sd_event_exit(agent->event, EXIT_FAILURE);
		return;
	}
	now_ns = monotonic_ns();
	observe_clients(agent, now_ns);
	arbitrate(agent, MAX(result, 0), now_ns);
	due_ns = steer_clients(agent, now_ns);
	watchdog_tend(&agent->watchdog);
	memory_tend(agent, TAILQ_EMPTY(&agent->clients));
	if (TAILQ_EMPTY(&agent->clients))
		return;
	/* The lesser of two running, so that one dear decision does not lengthen the next trial. */
	rest_ns = agent->round_cost_ns;
	agent->round_cost_ns = own_cpu_ns() - agent->used_ns;
	rest_ns = MIN((WORK_FRACTION - 1) * MIN(rest_ns, agent->round_cost_ns), LONGEST_PERIOD);
	now_ns = monotonic_ns();
	agent_reschedule(agent, MAX(saturating_delta(now_ns, due_ns), rest_ns));
}

void agent_round_for(struct agent *agent, struct user *charge_to)
{
	agent->charge_to = charge_to;
	agent_round(agent);
	agent_charge(agent, charge_to);
	agent->charge_to = NULL;
}

static int on_timer(sd_event_source *timer, uint64_t due_us, void *agent)
{
	agent_round(agent);
	return 0;
}

int agent_start(struct agent *agent)
{
	int error = sd_event_new(&agent->event);

	TAILQ_INIT(&agent->clients);
	arbiter_init(&agent->arbiter);
	topology_init(&agent->topology);
	if (error >= 0)
		error = workqueue_start(&agent->workqueue, agent->event);
	if (error >= 0)
		error = sd_event_add_time(agent->event, &agent->timer, CLOCK_MONOTONIC, 0,
					  TIMER_ACCURACY_US, on_timer, agent);
	/* Or a round would wait for every connection that had something to say before it was due. */
	if (error >= 0)
		error = sd_event_source_set_priority(agent->timer, SD_EVENT_PRIORITY_IMPORTANT);
	return MIN(error, 0);
}

void agent_stop(struct agent *agent)
{
	for (struct client *client = TAILQ_FIRST(&agent->clients), *next; client; client = next) {
		next = TAILQ_NEXT(client, link);
		client_remove(client);
	}
	watchdog_stop(&agent->watchdog);
	agent->platform.operations->close(&agent->platform);
	memory_close(agent);
	workqueue_stop(&agent->workqueue);
	fd_proxy_stop(&agent->fd_proxy);
	users_free(&agent->users);
	owners_free(&agent->owners);
	sd_event_source_unref(agent->timer);
	sd_event_unref(agent->event);
}
