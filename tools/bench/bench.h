/* SPDX-License-Identifier: MIT */
/* The sections of "make bench". Each prints its measurements, and its targets beside them. */
#ifndef CORELEND_BENCH_BENCH_H
#define CORELEND_BENCH_BENCH_H

#include <regex.h>
#include <stdbool.h>

#include "tools/bench/measure.h"

/**
 * struct bench_options - from the command line
 * @rounds: how many times each command runs
 * @seconds: how long a timed workload runs
 * @workload: if set, only the workloads or rows that match this
 * @has_peer: whether the directory "peer" holds another libitm.so.1
 */
struct bench_options {
	size_t rounds;
	double seconds;
	const regex_t *workload;
	bool has_peer;
};

enum bound {
	AT_LEAST,
	AT_MOST
};

/* Whether --workload is absent, or matches a part of @name. */
bool is_selected(const struct bench_options *options, const char *name);

/* Prints a figure beside its target, and counts a miss. */
void target(const char *what, const char *figure, double value, enum bound bound, double limit,
	    const char *unit);
void ratio_target(const char *what, struct ratio ratio, enum bound bound, double limit);

/* Runs a section whose targets are for two cores on just two, or says that there are too few. */
void with_two_cpus(void (*run)(const struct bench_options *options),
		   const struct bench_options *options);

void bench_paper(const struct bench_options *options);
void bench_simulation(const struct bench_options *options);
void bench_policy(const struct bench_options *options);
void bench_prediction(const struct bench_options *options);
void bench_choice(const struct bench_options *options);
void bench_speculation(const struct bench_options *options);
void bench_loops(const struct bench_options *options);
void bench_rules(const struct bench_options *options);
void bench_scaling(const struct bench_options *options);
void bench_transactions(const struct bench_options *options);
void bench_applications(const struct bench_options *options);
void bench_handoffs(const struct bench_options *options);
void bench_settling(const struct bench_options *options);
void bench_steadiness(const struct bench_options *options);
void bench_openmp(const struct bench_options *options);
void bench_pools(const struct bench_options *options);
void bench_traces(const struct bench_options *options);
void bench_module(const struct bench_options *options);
void bench_observing(const struct bench_options *options);
void bench_named(const struct bench_options *options);
void bench_cost(const struct bench_options *options);
void bench_lease(const struct bench_options *options);
void bench_sharing(const struct bench_options *options);
void bench_overheads(const struct bench_options *options);

#endif
