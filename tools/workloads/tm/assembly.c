// SPDX-License-Identifier: MIT
/*
 * Puts messages together from fragments that arrive out of order. Each operation is three
 * transactions of different kinds: one takes the next fragment, one allocates a node and links it
 * into its message through a comparison function, and one looks for a finished message, mostly in
 * vain. A finished message is private, and is digested and freed outside any transaction.
 */
#include <stdlib.h>

#include "tools/workloads/tm/harness.h"

#define FRAGMENTS 16

struct fragment {
	struct fragment *next;
	uint64_t position, payload;
};

struct message {
	struct fragment *first;
	uint64_t missing;
	struct message *next_finished;
};

static uint64_t open_messages = 16384;
static uint64_t digest_rounds = 100;

static uint64_t taken __attribute__((aligned(128)));
static struct message *finished __attribute__((aligned(128)));
static struct message **table __attribute__((aligned(128)));

__attribute__((transaction_safe)) static bool by_position(const struct fragment *one,
							  const struct fragment *other)
{
	return one->position < other->position;
}

static __attribute__((transaction_safe)) bool (*precedes)(const struct fragment *,
							  const struct fragment *);

static void prepare(struct worker *workers)
{
	table = allocate(open_messages, sizeof(struct message *));
	precedes = by_position;
}

static one_site uint64_t take_fragment(void)
{
	__transaction_atomic
	{
		return taken++;
	}
}

static one_site void file_fragment(uint64_t number)
{
	uint64_t hash = scramble(number);

	__transaction_atomic
	{
		struct message **entry = &table[hash % open_messages];
		struct fragment *fragment = malloc(sizeof(*fragment)), **link;

		if (!*entry) {
			*entry = calloc(1, sizeof(**entry));
			require(*entry, "out of memory");
			(*entry)->missing = FRAGMENTS;
		}
		require(fragment, "out of memory");
		fragment->position = hash >> 32;
		fragment->payload = number;
		for (link = &(*entry)->first; *link && precedes(*link, fragment);)
			link = &(*link)->next;
		fragment->next = *link;
		*link = fragment;
		if (!--(*entry)->missing) {
			(*entry)->next_finished = finished;
			finished = *entry;
			*entry = NULL;
		}
	}
}

static one_site struct message *take_finished(void)
{
	__transaction_atomic
	{
		struct message *message = finished;

		if (message)
			finished = message->next_finished;
		return message;
	}
}

static void consume(struct worker *worker, struct message *message)
{
	for (struct fragment *fragment = message->first, *next; fragment; fragment = next) {
		next = fragment->next;
		require(!next || fragment->position <= next->position, "fragments out of order");
		worker->digest ^= churn(fragment->payload, digest_rounds);
		worker->tally++;
		free(fragment);
	}
	free(message);
}

static void work(struct worker *worker)
{
	for (; has_work(worker); worker->done++) {
		struct message *message;

		file_fragment(take_fragment());
		message = take_finished();
		if (message)
			consume(worker, message);
	}
}

static uint64_t verify(const struct worker *total)
{
	struct worker all = *total;

	require(!finished, "a finished message was left");
	for (uint64_t index = 0; index < open_messages; index++)
		if (table[index])
			consume(&all, table[index]);
	require((uint64_t)all.tally == all.done, "a fragment was lost");
	return all.digest;
}

const struct workload workload = {
	.parameters =
		(const struct parameter[]){
			{ "messages", &open_messages, 1, 1 << 24, "messages in progress" },
			{ "rounds", &digest_rounds, 0, INT64_MAX, "computation for each fragment" },
			{ 0 },
		},
	.prepare = prepare,
	.work = work,
	.verify = verify,
};
