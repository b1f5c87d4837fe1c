// SPDX-License-Identifier: MIT
#include "agent/controllers/search/search_queue.h"

#include "common/cpus.h"

/* Several times the usual search. One that takes longer goes on, but no longer holds others up. */
#define LONGEST_EXCLUSIVE_SEARCH SECOND

static TAILQ_HEAD(, search_state) queue = TAILQ_HEAD_INITIALIZER(queue);

/* For this round: the CPUs of the competing programs that are searching... */
static struct corelend_cpus taken;

/* ...and of those that wait, the one whose user has waited longest; or NULL. */
static const struct search_state *next;

void search_queue_add(struct search_state *search)
{
	TAILQ_INSERT_TAIL(&queue, search, link);
}

void search_queue_remove(struct search_state *search)
{
	TAILQ_REMOVE(&queue, search, link);
	if (next == search)
		next = NULL;
}

static bool is_searching(const struct search_state *search)
{
	return tuner_is_trying(&search->latest->tuner) &&
	       search->latest->tuner.stage != TUNER_WARM_START;
}

static bool competes(const struct search_state *search)
{
	return search->client->cpus->grant.enforced;
}

static void count_search(const struct search_state *search, uint64_t now_ns)
{
	search->client->user->searches++;
	if (competes(search) && now_ns - search->began_ns < LONGEST_EXCLUSIVE_SEARCH)
		taken = cpus_union(&taken, &search->client->cpus->allowed);
}

static bool must_wait(const struct search_state *search)
{
	return search->client->user->searches >= SEARCHES_PER_USER ||
	       (competes(search) && cpus_overlap(&search->client->cpus->allowed, &taken));
}

static bool has_waited_longer(const struct search_state *one, const struct search_state *other)
{
	if (one->client->user != other->client->user)
		return one->client->user->searched_ns < other->client->user->searched_ns;
	return one->began_ns < other->began_ns;
}

void search_queue_begin_round(uint64_t now_ns)
{
	struct search_state *search;

	taken = (struct corelend_cpus){ 0 };
	next = NULL;
	TAILQ_FOREACH(search, &queue, link)
		search->client->user->searches = 0;
	TAILQ_FOREACH(search, &queue, link) {
		search->searching = is_searching(search);
		if (search->searching)
			count_search(search, now_ns);
	}
	TAILQ_FOREACH(search, &queue, link)
		if (search->latest->tuner.wants_turn && competes(search) &&
		    !search->client->ended && !must_wait(search) &&
		    (!next || has_waited_longer(search, next)))
			next = search;
	if (next) {
		next->client->wake(next->client);
		taken = cpus_union(&taken, &next->client->cpus->allowed);
	}
}

void search_queue_before_step(struct search_state *search)
{
	struct tuner *tuner = &search->latest->tuner;

	search->held = search != next && must_wait(search);
	/* What another program's trials do to it is not a change of its workload. */
	if (search->held && competes(search) && tuner->stage == TUNER_SETTLED && !tuner->change)
		tuner_interrupt(tuner);
}

void search_queue_after_step(struct search_state *search, uint64_t now_ns)
{
	if (search->searching || !is_searching(search))
		return;
	search->searching = true;
	search->began_ns = search->client->user->searched_ns = now_ns;
	count_search(search, now_ns);
}
