// SPDX-License-Identifier: MIT
#include "agent/controllers/search/search_queue.h"

#include "agent/client.h"
#include "common/cpus.h"
#include "common/units.h"

/* Several times the usual search. One that takes longer goes on, but no longer holds others up. */
#define LONGEST_TURN SECOND

static bool is_searching(const struct client *client)
{
	return tuner_is_trying(&client->tuner) && client->tuner.stage != TUNER_RECALLING;
}

static void count_search(struct client *client, uint64_t now_ns)
{
	struct turns *turns = &client->agent->turns;

	client->user->searches++;
	if (client->consumer.bound && now_ns - client->turn_ns < LONGEST_TURN)
		turns->taken = cpus_union(&turns->taken, &client->consumer.allowed);
}

static bool must_wait(const struct client *client)
{
	return client->user->searches >= SEARCHES_PER_USER ||
	       (client->consumer.bound &&
		cpus_overlap(&client->consumer.allowed, &client->agent->turns.taken));
}

static bool has_waited_longer(const struct client *one, const struct client *other)
{
	if (one->user != other->user)
		return one->user->searched_ns < other->user->searched_ns;
	return one->turn_ns < other->turn_ns;
}

void turns_review(struct agent *agent, uint64_t now_ns)
{
	struct turns *turns = &agent->turns;
	struct client *client;
	struct user *user;

	*turns = (struct turns){ 0 };
	LIST_FOREACH(user, &agent->users, link)
		user->searches = 0;
	TAILQ_FOREACH(client, &agent->clients, link) {
		client->searching = is_searching(client);
		if (client->searching)
			count_search(client, now_ns);
	}
	TAILQ_FOREACH(client, &agent->clients, link)
		if (client->tuner.wants_turn && client->consumer.bound && !client->ended &&
		    !must_wait(client) && (!turns->next || has_waited_longer(client, turns->next)))
			turns->next = client;
	if (turns->next) {
		turns->next->due_ns = 0;
		turns->taken = cpus_union(&turns->taken, &turns->next->consumer.allowed);
	}
}

void turns_restrain(struct client *client)
{
	struct tuner *tuner = &client->tuner;

	tuner->held = client != client->agent->turns.next && must_wait(client);
	/* What a neighbour's trials do to it is no change of its workload. */
	if (tuner->held && client->consumer.bound && tuner->stage == TUNER_SETTLED &&
	    !tuner->change)
		tuner_interrupt(tuner);
}

void turns_note(struct client *client, uint64_t now_ns)
{
	if (client->searching || !is_searching(client))
		return;
	client->searching = true;
	client->turn_ns = client->user->searched_ns = now_ns;
	count_search(client, now_ns);
}
