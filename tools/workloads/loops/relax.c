// SPDX-License-Identifier: MIT
/* A Gauss-Seidel stencil. Each row needs the new values of the one above, so nothing can gain. */
#include "tools/workloads/loops/digest.h"

#define SIZE 1500
#define SWEEPS 80

static double grid[SIZE][SIZE];

int main(void)
{
	for (int row = 0; row < SIZE; row++)
		for (int column = 0; column < SIZE; column++)
			grid[row][column] = 1 + row * column % 11;
	for (int sweep = 0; sweep < SWEEPS; sweep++)
		for (int y = 1; y < SIZE - 1; y++)
			for (int x = 1; x < SIZE - 1; x++)
				grid[y][x] = (grid[y - 1][x] + grid[y][x - 1] + grid[y][x + 1] +
					      grid[y + 1][x]) /
					     4;
	print_digest(grid, sizeof(grid));
	return 0;
}
