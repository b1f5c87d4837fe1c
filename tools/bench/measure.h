/* SPDX-License-Identifier: MIT */
/* Compares commands by interleaved runs, so that a noisy machine wrongs them all alike. */
#ifndef CORELEND_BENCH_MEASURE_H
#define CORELEND_BENCH_MEASURE_H

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/resource.h>

#define MOST_ROUNDS 50

/* For the shell: where the programs of tools/workloads/loops are. */
#define STOCK "\"$BUILD\"/workloads/loops/"

/* The same for what "make deps" has downloaded. */
#define CACHE "${CORELEND_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/corelend}"

enum metric {
	METRIC_WALL_TIME, /* of the whole command */
	METRIC_THROUGHPUT, /* as a transactional workload reports it */
};

/* A shell command, and its speed in each round: runs a second, or operations a second. */
struct contender {
	char command[512];
	double speeds[MOST_ROUNDS];
	size_t rounds;
};

/* The ratio of the medians, and the least and greatest ratio within one round. */
struct ratio {
	double value, low, high;
};

/* Moves to a scratch directory that lasts until exit, with @build's programs on PATH. */
void measure_prepare(const char *build);

__attribute__((format(printf, 1, 2))) struct contender contender(const char *format, ...);

/* Runs a command with its output in the files "stdout" and "stderr". Its failure ends us. */
__attribute__((format(printf, 1, 2))) void shell(const char *format, ...);

/* The same, for a command that may fail. */
__attribute__((format(printf, 1, 2))) bool shell_succeeds(const char *format, ...);

/* Returns the start of the file "stderr". */
const char *last_errors(void);

/* Makes the next commands start with nothing learnt. Returns their state directory. */
const char *forget_everything(void);

/* Adds @rounds rounds. In each, every contender runs once, and a different one goes first. */
void measure(struct contender *contenders, size_t count, enum metric metric, size_t rounds);

/* Adds a round that took @seconds. */
void note_seconds(struct contender *contender, double seconds);
double longest_seconds(const struct contender *contender);
double cpu_seconds_of(const struct rusage *usage);

double median(const double *values, size_t count);
double median_speed(const struct contender *contender);
struct ratio speed_ratio(const struct contender *one, const struct contender *other);

/* Formats a short text, which lasts for the next few calls. */
__attribute__((format(printf, 1, 2))) const char *passing_text(const char *format, ...);

/* Returns a passing text such as "1.82x (1.77 to 1.85)". */
const char *ratio_text(struct ratio ratio);

/* Returns the file "report.json", which the caller frees. */
json_t *load_report(void);

#endif
