// SPDX-License-Identifier: GPL-2.0
#include "tests/selftests/stress.h"

#include <stdlib.h>

unsigned int stress_count(unsigned int quick, unsigned int full)
{
	srandom(strtoul(getenv("CORELEND_TEST_SEED") ?: "", NULL, 10));
	return *(getenv("CORELEND_TEST_FULL") ?: "") ? full : quick;
}

size_t random_below(size_t limit)
{
	return limit ? random() % limit : 0;
}

void fill_randomly(void *bytes, size_t size)
{
	while (size--)
		((unsigned char *)bytes)[size] = random();
}
