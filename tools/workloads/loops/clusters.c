// SPDX-License-Identifier: MIT
/*
 * k-means. Each round needs the centres of the one before, and takes a few milliseconds. The centres
 * move slowly, since rounds that change nothing any more could run ahead whole.
 */
#include <math.h>
#include <string.h>

#include "tools/workloads/loops/digest.h"
#include "tools/workloads/serial/random.h"

#define POINTS 4000
#define CENTRES 100
#define DIMENSIONS 16
#define ROUNDS 250
#define RATE 0.05

static double points[POINTS][DIMENSIONS], centres[CENTRES][DIMENSIONS];
static int labels[POINTS];

static void assign(void)
{
	for (int point = 0; point < POINTS; point++) {
		double least = INFINITY;

		for (int centre = 0; centre < CENTRES; centre++) {
			double square = 0;

			for (int axis = 0; axis < DIMENSIONS; axis++)
				square += pow(points[point][axis] - centres[centre][axis], 2);
			if (square < least) {
				least = square;
				labels[point] = centre;
			}
		}
	}
}

static void update(void)
{
	double sums[CENTRES][DIMENSIONS] = { 0 };
	int counts[CENTRES] = { 0 };

	for (int point = 0; point < POINTS; point++) {
		counts[labels[point]]++;
		for (int axis = 0; axis < DIMENSIONS; axis++)
			sums[labels[point]][axis] += points[point][axis];
	}
	for (int centre = 0; centre < CENTRES; centre++)
		for (int axis = 0; counts[centre] && axis < DIMENSIONS; axis++)
			centres[centre][axis] += RATE * (sums[centre][axis] / counts[centre] -
							 centres[centre][axis]);
}

int main(void)
{
	uint64_t state = seeded(1);

	for (int point = 0; point < POINTS; point++)
		for (int axis = 0; axis < DIMENSIONS; axis++)
			points[point][axis] = uniform(&state);
	memcpy(centres, points, sizeof(centres));
	for (int round = 0; round < ROUNDS; round++) {
		assign();
		update();
	}
	print_digest(centres, sizeof(centres));
	return 0;
}
