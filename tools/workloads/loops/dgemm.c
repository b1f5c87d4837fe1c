// SPDX-License-Identifier: MIT
/* One call of dgemm. The loops are in Debian's reference BLAS, which is Fortran and stripped. */
#include "tools/workloads/loops/digest.h"

#define SIZE 1100

void dgemm_(const char *transpose_a, const char *transpose_b, const int *m, const int *n,
	    const int *k, const double *alpha, const double *a, const int *a_stride,
	    const double *b, const int *b_stride, const double *beta, double *c,
	    const int *c_stride, size_t transpose_a_length, size_t transpose_b_length);

static double input[SIZE * SIZE], square[SIZE * SIZE];

int main(void)
{
	const double one = 1, zero = 0;
	const int size = SIZE;

	for (int index = 0; index < SIZE * SIZE; index++)
		input[index] = 1.0 / (1 + index % 1009);
	dgemm_("N", "N", &size, &size, &size, &one, input, &size, input, &size, &zero, square,
	       &size, 1, 1);
	print_digest(square, sizeof(square));
	return 0;
}
