// SPDX-License-Identifier: MIT
/* The OpenMP half of alternate.py. */

void rectify(double *values, long count);

void rectify(double *values, long count)
{
#pragma omp parallel for
	for (long index = 0; index < count; index++)
		values[index] = (values[index] + __builtin_fabs(values[index])) / 2;
}
