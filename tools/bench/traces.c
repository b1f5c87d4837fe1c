// SPDX-License-Identifier: MIT
/* Sequitur on gzip's paths, and how true the times in a trace of calls are. */
#include <err.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/units.h"
#include "tools/bench/bench.h"
#include "tools/eval/support.h"
#include "tools/trace/builder.h"
#include "common/clock.h"

/* In millions of symbols a second. */
#define LEAST_RATE 5

/* For each symbol, at so many times the length. Quadratic time would give as many times. */
#define TIMES 10
#define MOST_SLOWING 1.5

/* Of the 15% within which the simulator is to predict a speed-up from these times. */
#define MOST_INFLATION 1.1

static struct trace *load(const char *directory, const char *name)
{
	char path[4096], error[TRACE_ERROR_SIZE];
	struct trace *trace;

	snprintf(path, sizeof(path), "%s/%s", directory, name);
	trace = trace_load(path, error);
	if (!trace)
		errx(EXIT_FAILURE, "%s: %s", path, error);
	return trace;
}

static uint32_t *load_sequence(const char *name, uint32_t *length)
{
	struct trace *trace = load(getenv("BUILD"), name);
	uint32_t *sequence = trace_expand(trace);

	require_memory(sequence);
	*length = trace->length;
	trace_free(trace);
	return sequence;
}

/* As the recorder does it: the grammar's growth and its copy into a trace are counted too. */
static void time_grammar(struct contender *rates, const uint32_t *sequence, uint32_t length)
{
	uint64_t start_ns = monotonic_ns();
	struct trace *trace = trace_of_sequence(sequence, length, NULL);

	rates->speeds[rates->rounds++] = (double)length * MICROSECOND / (monotonic_ns() - start_ns);
	require_memory(trace);
	trace_free(trace);
}

static void bench_grammar(size_t rounds)
{
	uint32_t length, long_length, *sequence = load_sequence("traces/gzip-train.trace", &length);
	uint32_t *long_sequence = load_sequence("traces/gzip-long.trace", &long_length);
	uint32_t *repeated = allocate(TIMES * length, sizeof(*repeated));
	struct contender gzip = { 0 }, again = { 0 }, tenth = { 0 }, whole = { 0 };
	char what[128], figure[64];
	double rate;

	for (size_t copy = 0; copy < TIMES; copy++)
		memcpy(repeated + copy * length, sequence, length * sizeof(*sequence));
	for (size_t round = 0; round < rounds; round++) {
		time_grammar(&gzip, sequence, length);
		time_grammar(&again, repeated, TIMES * length);
		time_grammar(&tenth, long_sequence, long_length / TIMES);
		time_grammar(&whole, long_sequence, long_length);
	}
	ratio_target("Time a path, for gzip's trace ten times over against once",
		     speed_ratio(&gzip, &again), AT_MOST, MOST_SLOWING);
	snprintf(what, sizeof(what),
		 "Time a path, for %.0f million paths against their first tenth",
		 long_length / 1e6);
	ratio_target(what, speed_ratio(&tenth, &whole), AT_MOST, MOST_SLOWING);
	rate = median_in_place(gzip.speeds, rounds);
	snprintf(what, sizeof(what), "Sequitur on gzip's %.1f million paths", length / 1e6);
	snprintf(figure, sizeof(figure), "%.1f M/s (%.1f to %.1f)", rate, gzip.speeds[0],
		 gzip.speeds[rounds - 1]);
	target(what, figure, rate, AT_LEAST, LEAST_RATE, " M/s");
	free(repeated);
	free(sequence);
	free(long_sequence);
}

static double recorded_seconds(const char *command)
{
	struct trace *trace;
	uint64_t total_ns;

	shell("corelend trace record -o calls.trace -- %s", command);
	trace = load(".", "calls.trace");
	total_ns = trace->tail_ns;
	for (uint32_t index = 0; index < trace->length; index++)
		total_ns += trace->calls[index].gap_ns + trace->calls[index].duration_ns;
	trace_free(trace);
	return (double)total_ns / SECOND;
}

static void bench_inflation(const char *command, size_t rounds)
{
	struct contender plain = contender("exec %s", command), recorded = { 0 };
	char what[128];

	while (recorded.rounds < rounds) {
		measure(&plain, 1, METRIC_WALL_TIME, 1);
		recorded.speeds[recorded.rounds++] = 1 / recorded_seconds(command);
	}
	snprintf(what, sizeof(what), "Recorded time against a plain run: %s", command);
	ratio_target(what, speed_ratio(&plain, &recorded), AT_MOST, MOST_INFLATION);
}

void bench_traces(const struct bench_options *options)
{
	static const char *const commands[] = { "anneal 400 5000", "match 3 1000",
						"darts 10000 7500", "chain 10000 3000" };

	if (is_selected(options, "gzip"))
		bench_grammar(options->rounds);
	for (size_t index = 0; index < ARRAY_SIZE(commands); index++)
		if (is_selected(options, commands[index]))
			bench_inflation(commands[index], options->rounds);
}
