// SPDX-License-Identifier: MIT
/*
 * The Box-Cox power transform, which keeps the order of its values whatever its lambda.
 *
 * Source: Santos, "A recommendation system approach to the tuning of Transactional Memory"
 * (2017), section 4.1 and algorithm 3.
 */
#include "tools/eval/box_cox.h"

#include <math.h>
#include <stdlib.h>

#include "tools/eval/support.h"

/* The paper's two passes: -2 to 2 in tenths, then a tenth either side in hundredths. */
#define COARSE_STEP 0.1
#define COARSE_STEPS 20
#define FINE_STEP 0.01
#define FINE_STEPS 10

double box_cox(double value, double lambda)
{
	return lambda ? expm1(lambda * log(value)) / lambda : log(value);
}

double box_cox_inverse(double rating, double lambda)
{
	return exp(lambda ? log1p(fmax(lambda * rating, -1)) / lambda : rating);
}

double kolmogorov_smirnov(const double *sorted, size_t count)
{
	struct moments moments = moments_of(sorted, count, 1);
	double width = sqrt(2 * moments.variance), distance = 0;

	if (!isnormal(width))
		return 1;
	for (size_t index = 0; index < count; index++) {
		double expected = count * erfc((moments.mean - sorted[index]) / width) / 2;

		distance = fmax(distance, fmax(expected - index, index + 1 - expected));
	}
	return distance / count;
}

static double scan(const double *sorted, size_t count, double centre, double step, int steps)
{
	double *ratings = allocate(count, sizeof(double)), best = centre, least = 1;

	for (int place = -steps; place <= steps; place++) {
		double lambda = centre + place * step, distance;

		/* The statistic ignores scale, and values near 1 lose the fewest digits. */
		for (size_t index = 0; index < count; index++)
			ratings[index] = box_cox(sorted[index] / sorted[count / 2], lambda);
		distance = kolmogorov_smirnov(ratings, count);
		if (distance < least) {
			least = distance;
			best = lambda;
		}
	}
	free(ratings);
	return best;
}

double box_cox_fit(const double *values, size_t count)
{
	double *sorted = allocate(count, sizeof(double)), lambda;
	size_t kept = 0;

	for (size_t index = 0; index < count; index++)
		if (values[index] > 0)
			sorted[kept++] = values[index];
	sort_numbers(sorted, kept);
	lambda = scan(sorted, kept, 0, COARSE_STEP, COARSE_STEPS);
	lambda = scan(sorted, kept, lambda, FINE_STEP, FINE_STEPS);
	free(sorted);
	return lambda;
}
