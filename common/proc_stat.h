/* SPDX-License-Identifier: MIT */
/* Parses the lines of /proc/stat that give each CPU's time. */
#ifndef CORELEND_COMMON_PROC_STAT_H
#define CORELEND_COMMON_PROC_STAT_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/**
 * struct cpu_ticks - one CPU's line, in clock ticks since boot
 * @number: as in the line; cpu_numbering_translate() tells which CPU that is
 * @idle: the time with nothing to run, waits for I/O included
 * @busy: all other time
 */
struct cpu_ticks {
	unsigned long number;
	uint64_t idle, busy;
};

/* Each returns false after the last CPU. The second consumes *@text, as strsep() does. */
bool proc_stat_read_cpu(FILE *stat, struct cpu_ticks *ticks);
bool proc_stat_parse_cpu(char **text, struct cpu_ticks *ticks);

#endif
