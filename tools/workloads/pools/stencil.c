// SPDX-License-Identifier: MIT
/* The membrane, with an OpenMP region for each step. */
#include "tools/workloads/pools/membrane.h"

int main(void)
{
	membrane_start();
	for (int step = 0; step < STEPS; step++) {
#pragma omp parallel for
		for (int row = 1; row < SIDE - 1; row++)
			membrane_advance(step, row);
	}
	membrane_print();
	return 0;
}
