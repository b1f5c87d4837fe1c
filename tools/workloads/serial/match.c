// SPDX-License-Identifier: MIT
/* For each query, walks a linked list of DNA sequences to find the nearest by edit distance. */
#include <corelend/corelend.h>
#include <stdio.h>
#include <sys/param.h>

#include "tools/workloads/serial/number.h"
#include "tools/workloads/serial/random.h"

#define LETTERS 200

struct sequence {
	struct sequence *next;
	long number;
	char letters[LETTERS];
};

struct pair {
	const struct sequence *query;
	const struct sequence *known;
};

struct score {
	long distance;
	long number;
};

static struct score nearest;

static void keep_nearest(const void *data, size_t size)
{
	const struct score *score = data;

	if (score->distance < nearest.distance ||
	    (score->distance == nearest.distance && score->number < nearest.number))
		nearest = *score;
}

static void compare(const void *args)
{
	const struct pair *pair = args;
	const char *query = pair->query->letters, *known = pair->known->letters;
	struct score score = { .number = pair->known->number };
	int costs[LETTERS + 1];

	for (int column = 0; column <= LETTERS; column++)
		costs[column] = column;
	for (int row = 0; row < LETTERS; row++) {
		int diagonal = costs[0]++;

		for (int column = 0; column < LETTERS; column++) {
			int replace = diagonal + (query[row] != known[column]);

			diagonal = costs[column + 1];
			costs[column + 1] = MIN(replace, MIN(diagonal, costs[column]) + 1);
		}
	}
	score.distance = costs[LETTERS];
	corelend_defer(keep_nearest, &score, sizeof(score));
}

/* Each is inserted at a random place, so the order of the list is not that of memory. */
static struct sequence *random_list(long count, uint64_t *state)
{
	struct sequence *list = NULL;

	for (long number = 0; number < count; number++) {
		struct sequence *sequence = malloc(sizeof(*sequence)), **link = &list;

		if (!sequence)
			errx(1, "out of memory");
		sequence->number = number;
		for (int at = 0; at < LETTERS; at++)
			sequence->letters[at] = "ACGT"[below(state, 4)];
		for (long skip = below(state, number + 1); skip && *link; skip--)
			link = &(*link)->next;
		sequence->next = *link;
		*link = sequence;
	}
	return list;
}

static void free_list(struct sequence *list)
{
	for (struct sequence *next; list; list = next) {
		next = list->next;
		free(list);
	}
}

int main(int argc, char **argv)
{
	struct sequence *queries, *library;
	uint64_t state = 1;

	if (argc != 3)
		errx(2, "usage: match QUERIES SEQUENCES");
	queries = random_list(parse_number("QUERIES", argv[1], 1, 1 << 16), &state);
	library = random_list(parse_number("SEQUENCES", argv[2], 1, 1 << 16), &state);
	for (const struct sequence *query = queries; query; query = query->next) {
		nearest.distance = LETTERS + 1;
#pragma omp parallel
#pragma omp single
		for (const struct sequence *known = library; known; known = known->next) {
			struct pair pair = { query, known };

#pragma omp task firstprivate(pair)
			corelend_call(compare, &pair, sizeof(pair));
		}
		printf("%ld is %ld from %ld\n", query->number, nearest.distance, nearest.number);
	}
	free_list(queries);
	free_list(library);
	return 0;
}
