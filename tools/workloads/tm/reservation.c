// SPDX-License-Identifier: MIT
/*
 * A travel agency. After some thought a customer books the cheapest free car, flight and room
 * among a few of each, or nothing if any kind is sold out. A customer who already has a trip
 * gives it back instead. Who gets what depends on timing, so the result is only the stock that
 * is there once every trip is back.
 */
#include <stdlib.h>

#include "tools/workloads/tm/harness.h"

#define KINDS 3
#define MOST_QUERIES 64
#define GREATEST_STOCK 4

struct offer {
	uint64_t price;
	int64_t stock;
};

struct trip {
	struct offer *booked[KINDS];
};

static uint64_t offer_count = 4096;
static uint64_t customer_count = 8192;
static uint64_t query_count = 4;
static uint64_t think_rounds = 400;

static struct offer *offers;
static struct trip **trips;

static int64_t first_stock(uint64_t index)
{
	return 1 + scramble(index) % GREATEST_STOCK;
}

static void prepare(struct worker *workers)
{
	offers = allocate(KINDS * offer_count, sizeof(*offers));
	trips = allocate(customer_count, sizeof(struct trip *));
	for (uint64_t index = 0; index < KINDS * offer_count; index++)
		offers[index] = (struct offer){ random_below(workers, 1000), first_stock(index) };
}

static struct offer *cheapest_free(int kind, uint64_t choice)
{
	struct offer *cheapest = NULL, *first = &offers[kind * offer_count];

	for (uint64_t left = query_count, count = offer_count; left; left--) {
		struct offer *offer = first + ((scramble(choice + left) >> 32) * count >> 32);

		if (offer->stock && (!cheapest || offer->price < cheapest->price))
			cheapest = offer;
	}
	return cheapest;
}

static void book(struct trip **place, uint64_t choice)
{
	struct offer *chosen[KINDS];
	struct trip *trip;

	for (int kind = 0; kind < KINDS; kind++) {
		chosen[kind] = cheapest_free(kind, choice + kind * MOST_QUERIES);
		if (!chosen[kind])
			return;
	}
	trip = malloc(sizeof(*trip));
	for (int kind = 0; trip && kind < KINDS; kind++) {
		chosen[kind]->stock--;
		trip->booked[kind] = chosen[kind];
	}
	*place = trip;
}

static void give_back(struct trip **place)
{
	struct trip *trip = *place;

	for (int kind = 0; kind < KINDS; kind++)
		trip->booked[kind]->stock++;
	*place = NULL;
	free(trip);
}

static one_site void serve(struct trip **place, uint64_t choice)
{
	__transaction_atomic
	{
		if (*place)
			give_back(place);
		else
			book(place, choice);
	}
}

static void work(struct worker *worker)
{
	for (; has_work(worker); worker->done++) {
		struct trip **place = &trips[random_below(worker, customer_count)];

		serve(place, churn(worker->random, think_rounds));
	}
}

static uint64_t verify(const struct worker *total)
{
	uint64_t result = 0;

	for (uint64_t index = 0; index < KINDS * offer_count; index++)
		require(offers[index].stock >= 0, "an offer was overbooked");
	for (uint64_t customer = 0; customer < customer_count; customer++) {
		if (trips[customer])
			give_back(&trips[customer]);
	}
	for (uint64_t index = 0; index < KINDS * offer_count; index++) {
		require(offers[index].stock == first_stock(index), "stock was made or lost");
		result += offers[index].stock;
	}
	return result;
}

static const struct parameter parameters[] = {
	{ "offers", &offer_count, 1, 1 << 24, "offers of each kind" },
	{ "customers", &customer_count, 1, 1 << 24, "customers" },
	{ "queries", &query_count, 1, MOST_QUERIES, "offers of each kind that a booking compares" },
	{ "think", &think_rounds, 0, 1 << 30, "rounds of computation between transactions" },
	{ 0 },
};

const struct workload workload = { parameters, prepare, work, verify };
