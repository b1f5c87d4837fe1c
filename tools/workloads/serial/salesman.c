// SPDX-License-Identifier: MIT
/*
 * Finds the shortest tour by branch and bound. Each call searches the tours that begin with three
 * given cities, and prunes by the best so far, so calls are very uneven and depend on each other.
 */
#include <corelend/corelend.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "tools/workloads/serial/number.h"
#include "tools/workloads/serial/random.h"

#define MOST_CITIES 30
#define OPENING 3

static int cities;
static int distances[MOST_CITIES][MOST_CITIES];
static int nearest[MOST_CITIES];
static int best_length = INT_MAX;
static int best_tour[MOST_CITIES];

/* @least is a bound on the rest: each city that is yet to be reached costs at least its nearest. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than there are cities */
static void extend(int *tour, int stops, unsigned int visited, int length, int least)
{
	const int *from = distances[tour[stops - 1]];

	if (stops == cities && length + from[0] < best_length) {
		best_length = length + from[0];
		memcpy(best_tour, tour, sizeof(best_tour));
	}
	for (int city = 1; city < cities; city++) {
		if ((visited & 1U << city) ||
		    length + from[city] + least - nearest[city] >= best_length)
			continue;
		tour[stops] = city;
		extend(tour, stops + 1, visited | 1U << city, length + from[city],
		       least - nearest[city]);
	}
}

/* The digits of the argument, in base @cities, are the cities that follow the first. */
static void search(const void *args)
{
	int tour[MOST_CITIES] = { 0 }, length = 0, least = 0;
	long digits = *(const long *)args;
	unsigned int visited = 1;

	for (int city = 0; city < cities; city++)
		least += nearest[city];
	for (int stop = 1; stop <= OPENING; stop++, digits /= cities) {
		tour[stop] = (int)(digits % cities);
		if (visited & 1U << tour[stop])
			return;
		visited |= 1U << tour[stop];
		length += distances[tour[stop - 1]][tour[stop]];
		least -= nearest[tour[stop]];
	}
	extend(tour, OPENING + 1, visited, length, least);
}

static void place_cities(uint64_t state)
{
	double x[MOST_CITIES], y[MOST_CITIES];

	for (int city = 0; city < cities; city++) {
		x[city] = 1000 * uniform(&state);
		y[city] = 1000 * uniform(&state);
	}
	for (int from = 0; from < cities; from++) {
		nearest[from] = INT_MAX;
		for (int to = 0; to < cities; to++) {
			distances[from][to] = (int)hypot(x[from] - x[to], y[from] - y[to]);
			if (to != from && distances[from][to] < nearest[from])
				nearest[from] = distances[from][to];
		}
	}
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: salesman CITIES SEED");
	cities = (int)parse_number("CITIES", argv[1], OPENING + 1, MOST_CITIES);
	place_cities(seeded(parse_number("SEED", argv[2], 0, LONG_MAX)));
	for (long opening = 0; opening < (long)cities * cities * cities; opening++)
		corelend_call(search, &opening, sizeof(opening));
	printf("length %d:", best_length);
	for (int stop = 0; stop < cities; stop++)
		printf(" %d", best_tour[stop]);
	printf("\n");
	return 0;
}
