// SPDX-License-Identifier: MIT
#include "agent/agent.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/param.h>

#include "agent/client.h"
#include "agent/cpus.h"
#include "agent/steer.h"
#include "agent/units.h"

#define TIMER_ACCURACY_US 100

const struct topology *agent_topology(struct agent *agent)
{
	struct corelend_cpus online = { 0 };

	for (unsigned int cpu = 0; cpu < CORELEND_MAX_CPUS; cpu++)
		if (agent->cpus[cpu].time_ns)
			cpus_add(&online, cpu);
	/* It may be needed before the first sample, which then has nothing new to tell. */
	if (!agent->topology_read ||
	    (cpus_count(&agent->topology_cpus) && !cpus_equal(&online, &agent->topology_cpus))) {
		if (!topology_load(&agent->topology, NULL))
			agent_log("hwloc cannot read the machine's shape, so no thread is placed");
	}
	agent->topology_read = true;
	agent->topology_cpus = online;
	return &agent->topology;
}

void agent_hasten(struct agent *agent, uint64_t delay_ns)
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
		steer_interrupt(client);
	return agent->platform.operations->sample(&agent->platform, agent->cpus);
}

/* Rounds seek out the idle core. Where they are slow, they alone would keep it from being lent. */
static void discount_own_work(struct agent *agent)
{
	struct timespec used;
	uint64_t used_ns;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	used_ns = used.tv_sec * SECOND + used.tv_nsec;
	arbiter_note_task(&agent->arbiter, sched_getcpu(), used_ns - agent->used_ns, true);
	agent->used_ns = used_ns;
}

void agent_round(struct agent *agent)
{
	uint64_t now_ns, period_ns = UINT64_MAX;
	struct client *client, *next;
	bool demand = false;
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
	for (client = TAILQ_FIRST(&agent->clients); client; client = next) {
		next = TAILQ_NEXT(client, link);
		steer_observe(client, now_ns);
		if (client->ended)
			client_depart(client);
		else
			demand |= client->borrower.wanted;
	}
	arbiter_round(&agent->arbiter, demand ? agent_topology(agent) : &agent->topology,
		      agent->cpus, now_ns);
	TAILQ_FOREACH(client, &agent->clients, link) {
		uint64_t wanted_ns = steer_period(client, now_ns);

		steer_decide(client, now_ns);
		period_ns = MIN(period_ns, wanted_ns);
	}
	guardian_tend(&agent->guardian);
	memory_tend(&agent->memory, TAILQ_EMPTY(&agent->clients));
	if (!TAILQ_EMPTY(&agent->clients))
		agent_hasten(agent, period_ns);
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
	if (error >= 0)
		error = sd_event_add_time(agent->event, &agent->timer, CLOCK_MONOTONIC, 0,
					  TIMER_ACCURACY_US, on_timer, agent);
	return MIN(error, 0);
}

void agent_stop(struct agent *agent)
{
	for (struct client *client = TAILQ_FIRST(&agent->clients), *next; client; client = next) {
		next = TAILQ_NEXT(client, link);
		client_depart(client);
	}
	guardian_stop(&agent->guardian);
	memory_close(&agent->memory);
	agent->platform.operations->close(&agent->platform);
	sd_event_source_unref(agent->timer);
	sd_event_unref(agent->event);
}
