// SPDX-License-Identifier: MIT
/*
 * life [GENERATIONS]: Conway's Game of Life, with an OpenMP region for each generation. It uses only
 * integers, and so is quick enough for an emulator.
 */
#include <stdio.h>
#include <stdlib.h>

#define SIDE 128

static unsigned char cells[2][SIDE][SIDE];

static void advance(int parity, int row)
{
	unsigned char(*now)[SIDE] = cells[parity];

	for (int column = 1; column < SIDE - 1; column++) {
		int around = -now[row][column];

		for (int step = -1; step <= 1; step++)
			around += now[row - 1][column + step] + now[row][column + step] +
				  now[row + 1][column + step];
		cells[!parity][row][column] = (around | now[row][column]) == 3;
	}
}

int main(int argc, char **argv)
{
	long generations = argc > 1 ? strtol(argv[1], NULL, 10) : 10000;
	unsigned int random = 1, checksum = 0;

	for (int row = 1; row < SIDE - 1; row++)
		for (int column = 1; column < SIDE - 1; column++)
			cells[0][row][column] = (random = random * 1103515245 + 12345) >> 30 == 0;
	for (long generation = 0; generation < generations; generation++) {
#pragma omp parallel for
		for (int row = 1; row < SIDE - 1; row++)
			advance(generation % 2 != 0, row);
	}
	for (int row = 0; row < SIDE; row++)
		for (int column = 0; column < SIDE; column++)
			checksum = checksum * 31 + cells[0][row][column];
	return printf("%08x\n", checksum) < 0;
}
