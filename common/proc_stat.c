// SPDX-License-Identifier: MIT
#include "common/proc_stat.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define PREFIX "cpu"

/* Columns of a CPU's line. Those after COLUMNS count the time of guests a second time. */
enum {
	COLUMN_IDLE = 3,
	COLUMN_IOWAIT = 4,
	COLUMNS = 8
};

/* Such lines come first in the file. */
static bool is_about_cpus(const char *line)
{
	return line && !strncmp(line, PREFIX, strlen(PREFIX));
}

/* False for the line that sums all CPUs. */
static bool parse_line(char *line, struct cpu_ticks *ticks)
{
	char *rest = line + strlen(PREFIX);

	if (!isdigit((unsigned char)*rest))
		return false;
	*ticks = (struct cpu_ticks){ .number = strtoul(rest, &rest, 10) };
	for (int column = 0; column < COLUMNS; column++) {
		uint64_t value = strtoull(rest, &rest, 10);

		if (column == COLUMN_IDLE || column == COLUMN_IOWAIT)
			ticks->idle += value;
		else
			ticks->busy += value;
	}
	return true;
}

bool proc_stat_read_cpu(FILE *stat, struct cpu_ticks *ticks)
{
	char line[256];

	while (is_about_cpus(fgets(line, sizeof(line), stat)))
		if (parse_line(line, ticks))
			return true;
	return false;
}

bool proc_stat_parse_cpu(char **text, struct cpu_ticks *ticks)
{
	for (char *line; is_about_cpus(line = strsep(text, "\n"));)
		if (parse_line(line, ticks))
			return true;
	return false;
}
