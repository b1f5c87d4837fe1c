// SPDX-License-Identifier: MIT
/* Seeks a short tour by simulated annealing, from many starts. A start rarely improves the best. */
#include <corelend/corelend.h>
#include <math.h>
#include <stdio.h>

#include "tools/workloads/serial/number.h"
#include "tools/workloads/serial/random.h"

#define CITIES 48

struct search {
	double x[CITIES];
	double y[CITIES];
	long steps;
};

struct start {
	const struct search *search;
	uint64_t seed;
};

static double best_length = INFINITY;
static uint64_t best_seed;

static double distance(const struct search *search, int from, int to)
{
	return hypot(search->x[from] - search->x[to], search->y[from] - search->y[to]);
}

static void reverse(int *tour, int first, int last)
{
	for (; first < last; first++, last--) {
		int city = tour[first];

		tour[first] = tour[last];
		tour[last] = city;
	}
}

static void anneal(const void *args)
{
	const struct start *start = args;
	const struct search *search = start->search;
	uint64_t state = seeded(start->seed);
	int tour[CITIES + 1];
	double length = 0;

	for (int stop = 0; stop <= CITIES; stop++)
		tour[stop] = stop % CITIES;
	for (long step = 0; step < search->steps; step++) {
		double temperature = 0.2 * (double)(search->steps - step) / (double)search->steps;
		int first = 1 + (int)(uniform(&state) * (CITIES - 1));
		int last = first + (int)(uniform(&state) * (CITIES - first));
		double change = distance(search, tour[first - 1], tour[last]) +
				distance(search, tour[first], tour[last + 1]) -
				distance(search, tour[first - 1], tour[first]) -
				distance(search, tour[last], tour[last + 1]);

		if (uniform(&state) < exp(-change / temperature))
			reverse(tour, first, last);
	}
	for (int stop = 0; stop < CITIES; stop++)
		length += distance(search, tour[stop], tour[stop + 1]);
#pragma omp critical
	if (length < best_length) {
		best_length = length;
		best_seed = start->seed;
	}
}

int main(int argc, char **argv)
{
	struct search search;
	uint64_t state = 1;
	long starts;

	if (argc != 3)
		errx(2, "usage: anneal STARTS STEPS");
	starts = parse_number("STARTS", argv[1], 1, 1L << 40);
	search.steps = parse_number("STEPS", argv[2], 1, 1L << 40);
	for (int city = 0; city < CITIES; city++) {
		search.x[city] = uniform(&state);
		search.y[city] = uniform(&state);
	}
#pragma omp parallel for schedule(dynamic)
	for (long seed = 1; seed <= starts; seed++) {
		struct start start = { &search, seed };

		corelend_call(anneal, &start, sizeof(start));
	}
	printf("length %.12f from start %lu\n", best_length, best_seed);
	return 0;
}
