/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_WORKLOADS_SERIAL_NUMBER_H
#define CORELEND_WORKLOADS_SERIAL_NUMBER_H

#include <err.h>
#include <stdlib.h>

static inline long parse_number(const char *name, const char *text, long least, long most)
{
	char *end;
	long number = strtol(text, &end, 10);

	if (end == text || *end || number < least || number > most)
		errx(2, "%s must be a number from %ld to %ld, not '%s'", name, least, most, text);
	return number;
}

#endif
