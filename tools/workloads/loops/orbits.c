// SPDX-License-Identifier: MIT
/* An ephemeris: where each of some bodies is on each day, by Kepler's equation. */
#include <math.h>

#include "tools/workloads/loops/digest.h"

#define DAYS (20000 * SCALE)
#define BODIES 100
#define STEPS 16

static struct position {
	double x, y;
} positions[DAYS][BODIES];

static struct position position_of(int body, int day)
{
	double axis = 0.4 + 0.05 * body, eccentricity = 0.02 + 0.03 * (body % 17);
	double mean = fmod(2 * M_PI * day / (365.25 * pow(axis, 1.5)), 2 * M_PI), anomaly = mean;

	for (int step = 0; step < STEPS; step++)
		anomaly = mean + eccentricity * sin(anomaly);
	return (struct position){ axis * (cos(anomaly) - eccentricity),
				  axis * sqrt(1 - eccentricity * eccentricity) * sin(anomaly) };
}

int main(void)
{
#pragma omp parallel for
	for (int day = 0; day < DAYS; day++)
		for (int body = 0; body < BODIES; body++)
			positions[day][body] = position_of(body, day);
	print_digest(positions, sizeof(positions));
	return 0;
}
