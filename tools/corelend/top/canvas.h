/* SPDX-License-Identifier: MIT */
/* A screen of characters in memory. Whatever falls outside it is cut off. */
#ifndef CORELEND_COMMAND_TOP_CANVAS_H
#define CORELEND_COMMAND_TOP_CANVAS_H

#include <stdio.h>
#include <wchar.h>

#include "tools/corelend/util/style.h"

struct canvas_cell {
	wchar_t character; /* 0 in the right half of a wide one */
	enum style style;
};

struct canvas {
	int width, height;
	bool unicode; /* the locale is UTF-8; otherwise every cell is ASCII */
	struct canvas_cell *cells;
};

/* Makes a blank one for the current locale. The caller frees its cells. False if out of memory. */
bool canvas_create(struct canvas *canvas, int width, int height);

static inline struct canvas_cell *canvas_at(const struct canvas *canvas, int row, int column)
{
	return &canvas->cells[row * canvas->width + column];
}

/* Sets one cell to a character that is one column wide. */
void canvas_put(struct canvas *canvas, int row, int column, enum style style, wchar_t character);

/*
 * Writes text in at most @room columns, with a mark where it is cut short, and returns the column
 * after it. Bytes that the locale cannot show as text appear as \xNN.
 */
__attribute__((format(printf, 6, 7))) int canvas_write(struct canvas *canvas, int row, int column,
						       int room, enum style style,
						       const char *format, ...);

void canvas_restyle_row(struct canvas *canvas, int row, enum style style);

/* Prints the first @rows as plain lines. */
void canvas_print(const struct canvas *canvas, int rows, FILE *stream);

#endif
