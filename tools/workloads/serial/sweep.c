// SPDX-License-Identifier: MIT
/* Draws a Lyapunov fractal in letters. Nested loops sweep the two rates of a logistic map. */
#include <corelend/corelend.h>
#include <math.h>
#include <stdio.h>

#include "tools/workloads/serial/number.h"

#define COLUMNS 72

struct cell {
	long row;
	long column;
	long rows;
	long steps;
};

struct shade {
	long place;
	char letter;
};

static char *picture;

static void paint(const void *data, size_t size)
{
	const struct shade *shade = data;

	picture[shade->place] = shade->letter;
}

static void find_exponent(const void *args)
{
	static const char letters[] = " .:-=+*#%@";
	const struct cell *cell = args;
	const double rates[] = { 2.5 + 1.5 * (double)cell->row / (double)cell->rows,
				 2.5 + 1.5 * (double)cell->column / COLUMNS };
	struct shade shade = { .place = cell->row * COLUMNS + cell->column };
	double x = 0.4, sum = 0;

	for (long step = 0; step < cell->steps; step++) {
		x *= rates[step % 2] * (1 - x);
		sum += log(fabs(rates[(step + 1) % 2] * (1 - 2 * x)) + 1e-12);
	}
	shade.letter = letters[(int)fmin(fmax(-8 * sum / (double)cell->steps, 0), 9)];
	corelend_defer(paint, &shade, sizeof(shade));
}

int main(int argc, char **argv)
{
	long rows, steps;

	if (argc != 3)
		errx(2, "usage: sweep ROWS STEPS");
	rows = parse_number("ROWS", argv[1], 1, 1 << 20);
	steps = parse_number("STEPS", argv[2], 1, 1L << 40);
	picture = malloc(rows * COLUMNS);
	if (!picture)
		errx(1, "out of memory");
#pragma omp parallel for schedule(dynamic)
	for (long row = 0; row < rows; row++) {
		for (long column = 0; column < COLUMNS; column++) {
			struct cell cell = { row, column, rows, steps };

			corelend_call(find_exponent, &cell, sizeof(cell));
		}
	}
	for (long row = 0; row < rows; row++)
		printf("%.*s\n", COLUMNS, picture + row * COLUMNS);
	free(picture);
	return 0;
}
