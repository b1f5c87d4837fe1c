// SPDX-License-Identifier: MIT
/*
 * barrier WAIT THREADS ROUNDS [WORK]: a team that meets at a barrier of its own after every WORK
 * steps, and prints a checksum. WAIT is "pause" or "plain" for the two ways to spin, or "none" for
 * threads that only compute. With 0 ROUNDS it goes on until SIGUSR1.
 */
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/programs/gang/team.h"

static volatile sig_atomic_t told_to_end;

static void on_signal(int number)
{
	told_to_end = true;
}

int main(int argc, char **argv)
{
	static struct team team = { .work = 20000 };
	unsigned long rounds;

	if (argc < 4)
		return 2;
	signal(SIGUSR1, on_signal);
	team.waits = strcmp(argv[1], "none");
	team.pauses = !strcmp(argv[1], "pause");
	team.size = strtoul(argv[2], NULL, 10);
	rounds = strtoul(argv[3], NULL, 10);
	if (argc > 4)
		team.work = strtoul(argv[4], NULL, 10);
	team_start(&team);
	for (unsigned long round = 0; rounds ? round < rounds : !told_to_end; round++)
		team_round(&team);
	printf("%016lx\n", team.sum);
	return 0;
}
