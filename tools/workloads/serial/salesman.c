// SPDX-License-Identifier: MIT
/*
 * Finds the shortest tour by branch and bound. The search first lists the openings of a few cities,
 * and each call then completes one. It prunes by the best tour so far, so calls are very uneven and
 * depend on each other.
 */
#include <corelend/corelend.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "tools/workloads/serial/number.h"
#include "tools/workloads/serial/random.h"

#define MOST_CITIES 30
#define OPENING_STOPS 5

/* @least is a bound on the rest: each city that is yet to be reached costs at least its nearest. */
struct path {
	int stops;
	unsigned int visited;
	int length;
	int least;
};

struct opening {
	struct path path;
	unsigned char tour[OPENING_STOPS];
};

static int cities;
static int distances[MOST_CITIES][MOST_CITIES];
static int nearest[MOST_CITIES];
static int best_length;
static unsigned char best_tour[MOST_CITIES];

static struct opening *openings;
static size_t opening_count;

static void keep_opening(const unsigned char *tour, struct path path)
{
	struct opening *opening = &openings[opening_count++];

	opening->path = path;
	memcpy(opening->tour, tour, OPENING_STOPS);
}

static void keep_if_best(const unsigned char *tour, struct path path)
{
	int length = path.length + distances[tour[cities - 1]][0];

	if (length < best_length) {
		best_length = length;
		memcpy(best_tour, tour, cities);
	}
}

/* Gives @keep each way of extending a path to @stops that might still be the best. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than there are cities */
static void extend(unsigned char *tour, struct path path, int stops,
		   void (*keep)(const unsigned char *tour, struct path path))
{
	const int *from = distances[tour[path.stops - 1]];

	if (path.stops == stops) {
		keep(tour, path);
		return;
	}
	for (int city = 1; city < cities; city++) {
		struct path longer = { path.stops + 1, path.visited | 1U << city,
				       path.length + from[city], path.least - nearest[city] };

		if (longer.visited == path.visited || longer.length + longer.least >= best_length)
			continue;
		tour[path.stops] = city;
		extend(tour, longer, stops, keep);
	}
}

static void complete(const void *args)
{
	const struct opening *opening = args;
	unsigned char tour[MOST_CITIES];

	memcpy(tour, opening->tour, OPENING_STOPS);
	extend(tour, opening->path, cities, keep_if_best);
}

static void list_openings(void)
{
	struct path start = { .stops = 1, .visited = 1 };
	unsigned char tour[OPENING_STOPS] = { 0 };

	for (int city = 0; city < cities; city++)
		start.least += nearest[city];
	openings = malloc((size_t)pow(cities, OPENING_STOPS - 1) * sizeof(*openings));
	if (!openings)
		errx(1, "out of memory");
	extend(tour, start, OPENING_STOPS, keep_opening);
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

/* Always going on to the nearest city gives a first bound. */
static void tour_greedily(void)
{
	unsigned int visited = 1;

	for (int stop = 1; stop < cities; stop++) {
		const int *from = distances[best_tour[stop - 1]];
		int next = 0;

		for (int city = 1; city < cities; city++)
			if (!(visited & 1U << city) && (!next || from[city] < from[next]))
				next = city;
		best_tour[stop] = next;
		best_length += from[next];
		visited |= 1U << next;
	}
	best_length += distances[best_tour[cities - 1]][0];
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: salesman CITIES SEED");
	cities = (int)parse_number("CITIES", argv[1], OPENING_STOPS, MOST_CITIES);
	place_cities(seeded(parse_number("SEED", argv[2], 0, LONG_MAX)));
	tour_greedily();
	list_openings();
	for (size_t index = 0; index < opening_count; index++)
		corelend_call(complete, &openings[index], sizeof(*openings));
	free(openings);
	printf("length %d:", best_length);
	for (int stop = 0; stop < cities; stop++)
		printf(" %d", best_tour[stop]);
	printf("\n");
	return 0;
}
