/* SPDX-License-Identifier: MIT */
/* What the sections on the dispatch policy share. */
#ifndef CORELEND_BENCH_DISPATCH_H
#define CORELEND_BENCH_DISPATCH_H

#include "tools/bench/bench.h"
#include "tools/sim/interval.h"

/* Returns text such as "1.082 (1.077 to 1.085)", which lasts for the next few calls. */
const char *interval_text(struct interval interval);

/* A target on the mean. */
void interval_target(const char *what, struct interval interval, double least);

/* A figure that has no target. */
void interval_figure(const char *what, struct interval interval);

#endif
