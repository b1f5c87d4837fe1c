// SPDX-License-Identifier: MIT
/* A library that runs a region while dlopen() still holds the loader's lock, and others on request. */
#include <omp.h>
#include <stdio.h>

void plugin_run(void);

__attribute__((constructor)) void plugin_run(void)
{
	int size = 0;

#pragma omp parallel reduction(+ : size)
	size += omp_in_parallel() || omp_get_num_threads() == 1;
	printf("%d ", size);
}
