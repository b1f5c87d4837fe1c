/* SPDX-License-Identifier: MIT */
/* What a script in a guest has printed: lines of a name and some numbers. */
#ifndef CORELEND_BENCH_GUEST_FIGURES_H
#define CORELEND_BENCH_GUEST_FIGURES_H

#include "tools/bench/measure.h"

struct guest_figures {
	size_t count;
	double values[MOST_ROUNDS];
};

/* Those on the lines of "stdout" that start with @name. That there are none ends us. */
struct guest_figures guest_figures(const char *name);

#endif
