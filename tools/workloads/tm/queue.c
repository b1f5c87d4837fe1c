// SPDX-License-Identifier: MIT
/*
 * A bounded queue that producers and consumers poll with transactions. An operation is an item
 * delivered, so commits that merely poll are worth nothing.
 */
#include <err.h>

#include "tools/workloads/tm/harness.h"

/* An item is its producer's serial number times MOST_THREADS, plus its producer. Never 0. */
static struct {
	uint64_t taken;
	uint64_t put;
	uint64_t *items;
} queue __attribute__((aligned(128)));

static uint64_t capacity = 64;

static void prepare(struct worker *workers)
{
	if (thread_count < 2)
		errx(2, "a producer and a consumer need --threads 2 or more");
	queue.items = allocate(capacity, sizeof(*queue.items));
	for (uint64_t index = 0; index < thread_count; index++)
		workers[index].quota = share_of(operation_count, index / 2,
						share_of(thread_count, index % 2, 2));
}

static one_site bool try_put(uint64_t item, uint64_t size)
{
	bool has_room;

	__transaction_atomic
	{
		has_room = queue.put - queue.taken < size;
		if (has_room)
			queue.items[queue.put++ % size] = item;
	}
	return has_room;
}

static one_site uint64_t try_take(uint64_t size)
{
	uint64_t item;

	__transaction_atomic
	{
		item = queue.taken == queue.put ? 0 : queue.items[queue.taken++ % size];
	}
	return item;
}

static void produce(struct worker *worker)
{
	for (uint64_t serial = 1; serial <= worker->quota && !stopping();) {
		uint64_t item = serial * MOST_THREADS + worker->index;

		if (try_put(item, capacity)) {
			worker->digest ^= scramble(item);
			serial++;
		}
	}
}

static void consume(struct worker *worker)
{
	uint64_t latest[MOST_THREADS] = { 0 };

	while (has_work(worker)) {
		uint64_t item = try_take(capacity);

		if (!item)
			continue;
		require(item > latest[item % MOST_THREADS], "items arrived out of order");
		latest[item % MOST_THREADS] = item;
		worker->digest ^= scramble(item);
		worker->tally += scramble(item) >> 48;
		worker->done++;
	}
}

static void work(struct worker *worker)
{
	if (worker->index % 2)
		consume(worker);
	else
		produce(worker);
}

static uint64_t verify(const struct worker *total)
{
	uint64_t digest = total->digest;

	for (uint64_t position = queue.taken; position < queue.put; position++)
		digest ^= scramble(queue.items[position % capacity]);
	require(!digest && queue.taken == total->done, "an item was lost or delivered twice");
	return total->tally;
}

static const struct parameter parameters[] = {
	{ "capacity", &capacity, 1, 1 << 24, "items that the queue holds" },
	{ 0 },
};

const struct workload workload = { parameters, prepare, work, verify };
