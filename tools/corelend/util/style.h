/* SPDX-License-Identifier: MIT */
/* Emphasis and colour, which only a terminal gets. */
#ifndef CORELEND_COMMAND_UTIL_STYLE_H
#define CORELEND_COMMAND_UTIL_STYLE_H

#include <stdbool.h>

enum style {
	STYLE_PLAIN,
	STYLE_HEADING,
	STYLE_FAINT,
	STYLE_REVERSED,
	STYLE_GOOD,
	STYLE_WARNING,
	STYLE_BAD,
	STYLE_LENT,
	STYLE_COUNT
};

/* Whether stdout is a terminal that has styles, and NO_COLOR is not set. */
bool style_wanted(void);

/* Prints on stdout. */
__attribute__((format(printf, 2, 3))) void style_print(enum style style, const char *format, ...);

/*
 * Prints a line of which @indent columns are written already. On a terminal it is folded between
 * words, and goes on at that column. Anywhere else it stays whole, for grep.
 */
__attribute__((format(printf, 2, 3))) void style_fold(int indent, const char *format, ...);

#endif
