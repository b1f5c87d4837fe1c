// SPDX-License-Identifier: MIT
/*
 * usage: renumber FILE FIRST COUNT
 * Keeps FILE as a container's /proc/stat: the first COUNT CPUs that this process may use, numbered
 * from FIRST. It never ends.
 */
#include <ctype.h>
#include <err.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PAUSE_US 2000

static void copy_lines(FILE *copy, const cpu_set_t *allowed, long number, long count)
{
	FILE *stat = fopen("/proc/stat", "r");
	char line[256], *rest;

	if (!stat)
		err(EXIT_FAILURE, "/proc/stat");
	while (count && fgets(line, sizeof(line), stat) && !strncmp(line, "cpu", 3)) {
		long cpu = strtol(line + 3, &rest, 10);

		if (!isdigit((unsigned char)line[3])) {
			fputs(line, copy);
		} else if (CPU_ISSET(cpu, allowed)) {
			fprintf(copy, "cpu%ld%s", number++, rest);
			count--;
		}
	}
	fclose(stat);
}

int main(int argc, char **argv)
{
	FILE *copy = argc == 4 ? fopen(argv[1], "w") : NULL;
	cpu_set_t allowed;

	if (!copy || sched_getaffinity(0, sizeof(allowed), &allowed))
		errx(EXIT_FAILURE, "usage: renumber FILE FIRST COUNT");
	/* In place, since a bind mount would not follow a rename. The text never gets shorter. */
	while (!fseek(copy, 0, SEEK_SET)) {
		copy_lines(copy, &allowed, strtol(argv[2], NULL, 10), strtol(argv[3], NULL, 10));
		fflush(copy);
		usleep(PAUSE_US);
	}
	fclose(copy);
	return EXIT_FAILURE;
}
