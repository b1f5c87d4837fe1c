// SPDX-License-Identifier: MIT
/* Estimates pi by throwing darts at a square. The size of a volley sets how short the calls are. */
#include <corelend/corelend.h>
#include <stdio.h>

#include "tools/workloads/serial/number.h"
#include "tools/workloads/serial/random.h"

struct volley {
	long number;
	long darts;
};

static long total_hits;

static void add_hits(const void *data, size_t size)
{
	total_hits += *(const long *)data;
}

static void throw_darts(const void *args)
{
	const struct volley *volley = args;
	uint64_t state = seeded(volley->number);
	long hits = 0;

	for (long dart = 0; dart < volley->darts; dart++) {
		double x = uniform(&state), y = uniform(&state);

		hits += x * x + y * y < 1;
	}
	corelend_defer(add_hits, &hits, sizeof(hits));
}

int main(int argc, char **argv)
{
	long volleys, darts;

	if (argc != 3)
		errx(2, "usage: darts VOLLEYS DARTS_IN_EACH");
	volleys = parse_number("VOLLEYS", argv[1], 1, 1L << 30);
	darts = parse_number("DARTS_IN_EACH", argv[2], 1, 1L << 30);
#pragma omp parallel for
	for (long number = 0; number < volleys; number++) {
		struct volley volley = { number, darts };

		corelend_call(throw_darts, &volley, sizeof(volley));
	}
	printf("%.10f\n", 4 * (double)total_hits / (double)(volleys * darts));
	return 0;
}
