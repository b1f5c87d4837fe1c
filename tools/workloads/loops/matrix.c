// SPDX-License-Identifier: MIT
/* The textbook product of two matrices. */
#include "tools/workloads/loops/digest.h"

#define SIZE 1000
#define ROWS (SIZE * SCALE)

static double left[ROWS][SIZE], right[SIZE][SIZE], product[ROWS][SIZE];

int main(void)
{
	for (int row = 0; row < ROWS; row++) {
		for (int column = 0; column < SIZE; column++) {
			left[row][column] = 1.0 / (row + column + 1);
			right[row % SIZE][column] = (row - column) / 3.0;
		}
	}
#pragma omp parallel for
	for (int row = 0; row < ROWS; row++)
		for (int column = 0; column < SIZE; column++)
			for (int term = 0; term < SIZE; term++)
				product[row][column] += left[row][term] * right[term][column];
	print_digest(product, sizeof(product));
	return 0;
}
