// SPDX-License-Identifier: MIT
/* Marked calls that print, keep totals and allocate, with no hint of any of that. */
#include <corelend/corelend.hpp>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

#define CALLS 12000
#define TERMS 4000

static double sum;
static long positive;

int main()
{
	for (long index = 0; index < CALLS; index++)
		corelend::call([index] {
			std::vector<double> terms(TERMS);
			double value = 0;

			for (long term = 0; term < TERMS; term++)
				terms[term] = std::sin(1e-3 * double(index * term));
			for (double term : terms)
				value += term;
			printf("%ld %a\n", index, value);
			sum += value;
			positive += value > 0;
		});
	printf("%a %ld\n", sum, positive);
	return 0;
}
