/* SPDX-License-Identifier: MIT */
/* Numbers as people read them. Each result lasts until the end of the caller's statement. */
#ifndef CORELEND_COMMAND_UTIL_FORMAT_H
#define CORELEND_COMMAND_UTIL_FORMAT_H

struct formatted {
	char text[32];
};

/* Three digits and a prefix: "0.25", "950", "12.3k", "4.56M". */
struct formatted format_count(double count);

/* "0.3 ms", "27 ms", "1.25 s", "3 min 20 s", "5 h 3 min". */
struct formatted format_duration(double milliseconds);

/* A share from 0 to 1: "0%", "0.4%", "57%". */
struct formatted format_share(double share);

/* "1.85x", "12.5x", "250x". */
struct formatted format_gain(double gain);

static inline const char *plural(long long count)
{
	return count == 1 ? "" : "s";
}

#endif
