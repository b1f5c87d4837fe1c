/* SPDX-License-Identifier: MIT */
/* Lets a test write sets of CPUs as lists. */
#ifndef CORELEND_TESTS_CPU_LISTS_H
#define CORELEND_TESTS_CPU_LISTS_H

#include "common/cpus.h"
#include "tests/unit/unit.h"

static inline struct corelend_cpus cpu_set(const char *list)
{
	struct corelend_cpus cpus;

	assert_true(cpus_parse(list, &cpus));
	return cpus;
}

static inline const char *cpu_list(struct corelend_cpus cpus)
{
	static char text[CPUS_TEXT_SIZE];

	return cpus_format(&cpus, text, sizeof(text));
}

#endif
