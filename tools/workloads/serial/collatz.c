// SPDX-License-Identifier: MIT
/* Finds the longest Collatz path in each range of numbers, and stores it straight into an array. */
#include <corelend/corelend.h>
#include <stdio.h>

#include "tools/workloads/serial/number.h"

struct range {
	uint64_t first;
	uint64_t count;
	uint32_t *longest;
};

static void search(const void *args)
{
	const struct range *range = args;
	uint32_t longest = 0;

	for (uint64_t start = range->first; start < range->first + range->count; start++) {
		uint32_t length = 0;

		for (uint64_t number = start; number != 1; length++)
			number = number % 2 ? 3 * number + 1 : number / 2;
		if (length > longest)
			longest = length;
	}
	*range->longest = longest;
}

int main(int argc, char **argv)
{
	long ranges, count;
	uint32_t *longest;

	if (argc != 3)
		errx(2, "usage: collatz RANGES NUMBERS_IN_EACH");
	ranges = parse_number("RANGES", argv[1], 1, 1 << 20);
	count = parse_number("NUMBERS_IN_EACH", argv[2], 1, 1 << 20);
	longest = calloc(ranges, sizeof(*longest));
	if (!longest)
		errx(1, "out of memory");
	for (long index = 0; index < ranges; index++) {
		struct range range = { 1 + index * count, count, &longest[index] };

		corelend_call(search, &range, sizeof(range));
	}
	for (long index = 0; index < ranges; index++)
		printf("%ld %u\n", 1 + index * count, longest[index]);
	free(longest);
	return 0;
}
