/* SPDX-License-Identifier: MIT */
/* A wave on a square membrane. The rows of a step are independent, and take about 100 us in all. */
#ifndef CORELEND_WORKLOADS_MEMBRANE_H
#define CORELEND_WORKLOADS_MEMBRANE_H

#include <stdio.h>

#define SIDE 384
#define STEPS 6000

/* The heights at even and at odd steps. */
static double heights[2][SIDE][SIDE];

/* No height is near zero, where arithmetic on denormal numbers would be slow. */
static inline void membrane_start(void)
{
	for (int row = 1; row < SIDE - 1; row++)
		for (int column = 1; column < SIDE - 1; column++)
			heights[0][row][column] = 1 + row * column % 17;
}

static inline void membrane_advance(int step, int row)
{
	double(*now)[SIDE] = heights[step % 2];
	double *restrict next = heights[1 - step % 2][row];

	for (int column = 1; column < SIDE - 1; column++) {
		double around = now[row - 1][column] + now[row + 1][column] + now[row][column - 1] +
				now[row][column + 1];

		next[column] = now[row][column] + around / 4 - next[column];
	}
}

static inline void membrane_print(void)
{
	double squares = 0;

	for (int row = 0; row < SIDE; row++)
		for (int column = 0; column < SIDE; column++)
			squares += heights[0][row][column] * heights[0][row][column];
	printf("%a\n", squares);
}

#endif
