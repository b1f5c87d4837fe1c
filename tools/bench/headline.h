/* SPDX-License-Identifier: MIT */
/* The main job's measurements, which the demo and the benchmark share. */
#ifndef CORELEND_BENCH_HEADLINE_H
#define CORELEND_BENCH_HEADLINE_H

#include "tools/bench/measure.h"

struct headline {
	char title[64];
	double plain_seconds, tuned_seconds;
	struct ratio speedup;
	json_t *report; /* of the last tuned run; the caller frees it */
};

/* These end the process if any tuned run's output differs from the plain one's. */
struct headline headline_unmodified(const char *title, const char *workload, size_t rounds);
struct headline headline_compress(size_t rounds);
struct headline headline_transact(size_t rounds);

#endif
