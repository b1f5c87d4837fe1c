// SPDX-License-Identifier: MIT
/* An OpenMP region of about 50 us on two cores, then a sleep of 2 ms, and so on. */
#include <stdio.h>
#include <unistd.h>

#define BURSTS 250
#define PAUSE_US 2000
#define ORBITS 64
#define ITERATIONS 800

int main(void)
{
	static double orbits[ORBITS];
	double sum = 0;

	for (int burst = 0; burst < BURSTS; burst++) {
#pragma omp parallel for
		for (int index = 0; index < ORBITS; index++) {
			double value = orbits[index] + 0.001 * index;

			for (int iteration = 0; iteration < ITERATIONS; iteration++)
				value = value * value - 1.9;
			orbits[index] = value / 2;
		}
		sum += orbits[burst % ORBITS];
		usleep(PAUSE_US);
	}
	printf("%a\n", sum);
	return 0;
}
