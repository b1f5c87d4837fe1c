// SPDX-License-Identifier: MIT
/*
 * An OpenMP program that mostly sleeps, so that hundreds of it fit on a few cores. It never ends.
 */
#include <unistd.h>

#define NAP_US 200000

int main(void)
{
	for (;;) {
#pragma omp parallel num_threads(2)
		usleep(NAP_US);
	}
}
