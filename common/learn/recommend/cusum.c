// SPDX-License-Identifier: MIT
/*
 * A two-sided cumulative-sum change detector, which learns its reference level and the noise from
 * the first values. No value adds more than a share of the threshold, so a blip is never an alarm.
 *
 * Source: Page, "Continuous Inspection Schemes" (Biometrika, 1954).
 */
#include "common/learn/recommend/cusum.h"

#include <math.h>

/* Values taken before any alarm, and values after which the reference stands still. */
#define FIRST_VALUES 3
#define REFERENCE_VALUES 40

/* The threshold, in slacks. With a slack of one deviation, noise gets there once in millions. */
#define THRESHOLD 8.0

/* The fewest values that make an alarm. */
#define SHORTEST_CHANGE 4

bool cusum_observe(struct cusum *cusum, double value)
{
	double error = value - cusum->mean;

	if (cusum->count >= FIRST_VALUES) {
		double slack = fmax(cusum->least_shift / 2,
				    sqrt(cusum->squares / (cusum->count - 1)));
		double largest_step = THRESHOLD / SHORTEST_CHANGE;

		cusum->above = fmax(0, cusum->above + fmin(error / slack - 1, largest_step));
		cusum->below = fmax(0, cusum->below + fmin(-error / slack - 1, largest_step));
		if (fmax(cusum->above, cusum->below) >= THRESHOLD)
			return true;
		/* An outlier may be the start of a change, and must not pass for noise. */
		if (fabs(error) > (1 + largest_step) * slack)
			return false;
	}
	if (cusum->count < REFERENCE_VALUES) {
		cusum->mean += error / ++cusum->count;
		cusum->squares += error * (value - cusum->mean);
	}
	return false;
}
