// SPDX-License-Identifier: MIT
/* Nearness is the number of letters added, dropped, changed or swapped, whatever their case. */
#include "common/spelling.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

/* No name is this long, so a longer word is near to none. */
#define LONGEST_WORD 32

/* A typo in every third letter still leaves a word that can be recognised. */
#define LETTERS_PER_TYPO 3

static int same(char one, char other)
{
	return tolower((unsigned char)one) == tolower((unsigned char)other);
}

static unsigned int edit_distance(const char *one, size_t rows, const char *other, size_t columns)
{
	unsigned int cost[LONGEST_WORD + 1][LONGEST_WORD + 1];

	for (size_t row = 0; row <= rows; row++) {
		for (size_t column = 0; column <= columns; column++) {
			unsigned int least = row + column;

			if (row && column)
				least = MIN(cost[row - 1][column - 1] +
						    !same(one[row - 1], other[column - 1]),
					    MIN(cost[row - 1][column], cost[row][column - 1]) + 1);
			if (row > 1 && column > 1 && same(one[row - 1], other[column - 2]) &&
			    same(one[row - 2], other[column - 1]))
				least = MIN(least, cost[row - 2][column - 2] + 1);
			cost[row][column] = least;
		}
	}
	return cost[rows][columns];
}

void spelling_consider(struct spelling *spelling, const char *candidate)
{
	size_t typed = strlen(spelling->typed), length = strlen(candidate);
	unsigned int distance;

	if (!typed || MAX(typed, length) > LONGEST_WORD)
		return;
	distance = edit_distance(spelling->typed, typed, candidate, length);
	/* The start of a word is no typo, but an abbreviation. */
	if (typed > 1 && !strncasecmp(spelling->typed, candidate, typed))
		distance = MIN(distance, 1);
	if (distance * LETTERS_PER_TYPO > MAX(typed, length) ||
	    (spelling->word && distance >= spelling->distance))
		return;
	spelling->word = candidate;
	spelling->distance = distance;
	snprintf(spelling->question, sizeof(spelling->question), " (did you mean '%s'?)",
		 candidate);
}
