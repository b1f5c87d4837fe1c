// SPDX-License-Identifier: MIT
/* Follows chains through a table of 64 MiB. Unless it is frozen, each page read is checked. */
#include <corelend/corelend.h>
#include <stdio.h>
#include <string.h>

#include "tools/workloads/serial/number.h"
#include "tools/workloads/serial/random.h"

#define ENTRIES (16L << 20)

struct walk {
	const uint32_t *table;
	long number;
	long steps;
};

static uint64_t checksum;

static void add_to_checksum(const void *data, size_t size)
{
	checksum += *(const uint64_t *)data;
}

static void follow(const void *args)
{
	const struct walk *walk = args;
	uint64_t value = walk->number;

	for (long step = 0; step < walk->steps; step++)
		value = seeded(value + walk->table[(value >> 32) % ENTRIES]);
	corelend_defer(add_to_checksum, &value, sizeof(value));
}

int main(int argc, char **argv)
{
	int freeze = argc > 1 && !strcmp(argv[1], "--freeze");
	const uint32_t *readable;
	uint64_t state = 1;
	long walks, steps;
	uint32_t *table;

	if (argc - freeze != 3)
		errx(2, "usage: lookup [--freeze] WALKS STEPS");
	walks = parse_number("WALKS", argv[freeze + 1], 1, 1L << 40);
	steps = parse_number("STEPS", argv[freeze + 2], 1, 1L << 40);
	table = malloc(ENTRIES * sizeof(*table));
	if (!table)
		errx(1, "out of memory");
	for (long entry = 0; entry < ENTRIES; entry++)
		table[entry] = below(&state, UINT32_MAX);
	readable = freeze ? corelend_freeze(table, ENTRIES * sizeof(*table)) : table;
	if (!readable)
		errx(1, "out of memory");
#pragma omp parallel for
	for (long number = 0; number < walks; number++) {
		struct walk walk = { readable, number, steps };

		corelend_call(follow, &walk, sizeof(walk));
	}
	printf("%016lx\n", checksum);
	if (freeze)
		corelend_thaw(readable);
	free(table);
	return 0;
}
