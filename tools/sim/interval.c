// SPDX-License-Identifier: MIT
#include "tools/sim/interval.h"

#include <math.h>
#include <stdlib.h>

#include "common/units.h"
#include "tools/eval/support.h"

/* The 97.5th percentile of Student's t. Beyond the table, the formula is right to 0.3%. */
static double critical_value(size_t freedom)
{
	static const double table[] = { 0,     12.706, 4.303, 3.182, 2.776,
					2.571, 2.447,  2.365, 2.306, 2.262 };

	return freedom < ARRAY_SIZE(table) ? table[freedom] : 1.96 + 2.62 / (double)freedom;
}

struct interval interval_of(const double *numbers, size_t count)
{
	struct moments moments = moments_of(numbers, count, 1);
	double margin = critical_value(count - 1) * sqrt(moments.variance / fmax(count - 1, 1));

	return (struct interval){ moments.mean, moments.mean - margin, moments.mean + margin };
}

struct interval geometric_interval_of(const double *ratios, size_t count)
{
	double *logarithms = allocate(count, sizeof(*logarithms));
	struct interval interval;

	for (size_t index = 0; index < count; index++)
		logarithms[index] = log(ratios[index]);
	interval = interval_of(logarithms, count);
	free(logarithms);
	return (struct interval){ exp(interval.mean), exp(interval.low), exp(interval.high) };
}
