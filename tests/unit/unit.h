/* SPDX-License-Identifier: MIT */
/* cmocka, and seeded random numbers that are the same everywhere. */
#ifndef CORELEND_TESTS_UNIT_H
#define CORELEND_TESTS_UNIT_H

#include <math.h>
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

/* cmocka 2 deprecates assertions whose replacements 1.1 lacks, and takes the name "stop". */
#define CMOCKA_DISABLE_DEPRECATION_WARNINGS
#include <cmocka.h>
#undef stop

/* Asks the kernel, since the code under test must not decide a skip. */
static inline void need_two_cpus(void)
{
	cpu_set_t cpus;

	assert_int_equal(sched_getaffinity(0, sizeof(cpus), &cpus), 0);
	if (CPU_COUNT(&cpus) < 2) {
		print_message("this test needs two CPUs\n");
		skip();
	}
}

struct seed {
	unsigned short words[3];
};

static inline struct seed seeded(unsigned int number)
{
	return (struct seed){ { 0x330e, number * 40503, number } };
}

static inline double uniform(struct seed *seed)
{
	return erand48(seed->words);
}

static inline unsigned int below(struct seed *seed, unsigned int limit)
{
	return uniform(seed) * limit;
}

static inline double normal(struct seed *seed)
{
	double radius = sqrt(-2 * log(1 - uniform(seed)));

	return radius * cos(2 * M_PI * uniform(seed));
}

#endif
