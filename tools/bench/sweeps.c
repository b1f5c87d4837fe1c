// SPDX-License-Identifier: MIT
/*
 * usage: sweeps COUNT PARALLEL SERIAL
 * Updates PARALLEL cells in an OpenMP region and then SERIAL cells outside one, COUNT times over.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

static double update(double *cells, long index, long sweep)
{
	cells[index] += 1.0 / (index + sweep + 1) - cells[index] / 1024;
	return cells[index];
}

int main(int argc, char **argv)
{
	long count, parallel, serial;
	double *cells, sum = 0;

	if (argc != 4)
		errx(EXIT_FAILURE, "usage: sweeps COUNT PARALLEL SERIAL");
	count = strtol(argv[1], NULL, 10);
	parallel = strtol(argv[2], NULL, 10);
	serial = strtol(argv[3], NULL, 10);
	cells = calloc(parallel + serial, sizeof(*cells));
	if (!cells)
		err(EXIT_FAILURE, "calloc");
	for (long sweep = 0; sweep < count; sweep++) {
#pragma omp parallel for reduction(+ : sum)
		for (long index = 0; index < parallel; index++)
			sum += update(cells, index, sweep);
		for (long index = parallel; index < parallel + serial; index++)
			sum += update(cells, index, sweep);
	}
	printf("%.6g\n", sum);
	free(cells);
	return EXIT_SUCCESS;
}
