// SPDX-License-Identifier: MIT
/* Prints a table of a pendulum's period against its amplitude, by Simpson's rule. */
#include <math.h>
#include <stdio.h>

#define LINES 3400
#define INTERVALS 20000

static double integrand(double modulus, double angle)
{
	double sine = modulus * sin(angle);

	return 1 / sqrt(1 - sine * sine);
}

/* As a multiple of the period of a small swing. */
static double period(double amplitude)
{
	double modulus = sin(amplitude / 2), step = M_PI_2 / INTERVALS;
	double sum = integrand(modulus, 0) + integrand(modulus, M_PI_2);

	for (int point = 1; point < INTERVALS; point++)
		sum += (point % 2 ? 4 : 2) * integrand(modulus, point * step);
	return sum * step / 3 / M_PI_2;
}

int main(void)
{
	printf("degrees  period\n");
	for (int line = 1; line <= LINES; line++) {
		double degrees = 170.0 * line / LINES;

		printf("%7.2f  %.15f\n", degrees, period(degrees * M_PI / 180));
	}
	return 0;
}
