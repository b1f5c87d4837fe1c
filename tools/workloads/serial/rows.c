// SPDX-License-Identifier: MIT
/* A matrix product, with some rows in each call. Every call reads all 10 MB of the right matrix. */
#include <corelend/corelend.h>

#include "tools/workloads/loops/digest.h"
#include "tools/workloads/serial/number.h"

#define ROWS 4000
#define TERMS 1200
#define COLUMNS 1100

static double left[ROWS][TERMS], right[TERMS][COLUMNS], product[ROWS][COLUMNS];

struct band {
	long first, end;
};

static void multiply(const void *args)
{
	const struct band *band = args;

	for (long row = band->first; row < band->end && row < ROWS; row++)
		for (int term = 0; term < TERMS; term++)
			for (int column = 0; column < COLUMNS; column++)
				product[row][column] += 1.5 * left[row][term] * right[term][column];
}

int main(int argc, char **argv)
{
	long step;

	if (argc != 2)
		errx(2, "usage: rows ROWS_IN_A_CALL");
	step = parse_number("ROWS_IN_A_CALL", argv[1], 1, ROWS);
	for (int term = 0; term < TERMS; term++)
		for (int column = 0; column < COLUMNS; column++)
			right[term][column] = (term - column) / 3.0;
	for (int row = 0; row < ROWS; row++)
		for (int term = 0; term < TERMS; term++)
			left[row][term] = (row + term) % 11;
	for (struct band band = { 0, step }; band.first < ROWS;
	     band.first += step, band.end += step)
		corelend_call(multiply, &band, sizeof(band));
	print_digest(product, sizeof(product));
	return 0;
}
