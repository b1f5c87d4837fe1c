// SPDX-License-Identifier: MIT
#include "agent/schedule.h"

#include <sys/param.h>

/* The time between a client's rounds, by enum sample_rate. */
#define TRIAL_PERIOD (3 * MILLISECOND)
#define WATCHING_PERIOD (20 * MILLISECOND)
#define IDLE_PERIOD (60 * MILLISECOND)

/* With more clients than this, the last two are longer: ten take under 0.5% of a core. */
#define FEW_CLIENTS 4
#define MANY_CLIENTS_FACTOR 2

/* A program joins at the start of its first call, which is counted a moment later. */
#define FIRST_PERIOD MILLISECOND

void schedule_first_round(struct client *client)
{
	struct agent *agent = client->agent;

	/* The first client's round is due at once: finding a core idle may take two samples. */
	agent_reschedule(agent, TAILQ_FIRST(&agent->clients) == client ? 0 : FIRST_PERIOD);
}

static bool has_settled(const struct client *client)
{
	bool settled = false;

	for_each_controller(controller, client, has_settled)
		settled |= controller->ops->has_settled(controller->state);
	return settled;
}

static uint64_t choose_period(const struct client *client, uint64_t now_ns)
{
	uint64_t age_ns = now_ns - client->view.joined_ns;
	enum sample_rate fastest = SAMPLE_IDLE;

	if (age_ns < TRIAL_PERIOD && !client->view.counted_ns)
		return FIRST_PERIOD;
	for_each_controller(controller, client, sample_rate) {
		enum sample_rate rate = controller->ops->sample_rate(controller->state);

		fastest = MAX(fastest, rate);
	}
	if (fastest == SAMPLE_TRIAL || (age_ns < STARTUP_TIME && !has_settled(client)))
		return TRIAL_PERIOD;
	if (fastest == SAMPLE_MEASURING)
		return WATCHING_PERIOD;
	return (fastest == SAMPLE_WATCHING ? WATCHING_PERIOD : IDLE_PERIOD) *
	       (client->agent->client_count > FEW_CLIENTS ? MANY_CLIENTS_FACTOR : 1);
}

void schedule_next_round(struct client *client, uint64_t now_ns)
{
	uint64_t period_ns = choose_period(client, now_ns);

	/* On multiples of the period, so that clients share their rounds. */
	client->due_ns = (now_ns + period_ns + period_ns / 2) / period_ns * period_ns;
}

void schedule_throttle(struct client *client, uint64_t now_ns)
{
	client_warn(client,
		    "its user has used too much of the agent's CPU time, so tuning was paused");
	/* Nothing would end a trial or a loan that is not measured. */
	client_interrupt(client);
	client->cpus.demand.workers = 0;
	client->cpus.demand.threads = 0;
	client->due_ns = now_ns + IDLE_PERIOD;
}
