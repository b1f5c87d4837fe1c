// SPDX-License-Identifier: MIT
/* The distances between all pairs of points. Each is computed once, and stored in both halves. */
#include <math.h>

#include "tools/workloads/loops/digest.h"

#define POINTS 1500
#define DIMENSIONS 800

static double points[POINTS][DIMENSIONS], distances[POINTS][POINTS];

static double distance(const double *from, const double *to)
{
	double sum = 0;

	for (int axis = 0; axis < DIMENSIONS; axis++)
		sum += (from[axis] - to[axis]) * (from[axis] - to[axis]);
	return sqrt(sum);
}

int main(void)
{
	for (int point = 0; point < POINTS; point++)
		for (int axis = 0; axis < DIMENSIONS; axis++)
			points[point][axis] = (point * 31 + axis * axis) % 1009 / 1009.0;
	for (int row = 0; row < POINTS; row++) {
		for (int column = row + 1; column < POINTS; column++) {
			distances[row][column] = distance(points[row], points[column]);
			distances[column][row] = distances[row][column];
		}
	}
	print_digest(distances, sizeof(distances));
	return 0;
}
