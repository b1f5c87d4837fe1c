// SPDX-License-Identifier: MIT
/* A hash chain. Each call needs the result of the last, so speculation can only cost time. */
#include <corelend/corelend.h>
#include <stdio.h>

#include "tools/workloads/serial/number.h"

struct link {
	long number;
	long rounds;
};

static uint64_t hash = 1;

static void extend(const void *args)
{
	const struct link *link = args;
	uint64_t value = hash + link->number;

	for (long round = 0; round < link->rounds; round++)
		value = (value ^ value >> 31) * 0x9e3779b97f4a7c15ULL + 1;
	hash = value;
}

int main(int argc, char **argv)
{
	long calls, rounds;

	if (argc != 3)
		errx(2, "usage: chain CALLS ROUNDS");
	calls = parse_number("CALLS", argv[1], 0, 1L << 40);
	rounds = parse_number("ROUNDS", argv[2], 1, 1L << 40);
	for (long number = 0; number < calls; number++) {
		struct link link = { number, rounds };

		corelend_call(extend, &link, sizeof(link));
	}
	printf("%016lx\n", hash);
	return 0;
}
