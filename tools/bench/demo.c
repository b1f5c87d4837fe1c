// SPDX-License-Identifier: MIT
/* "make demo": the main job, measured here and now, with what the agent tried and chose. */
#include <err.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "tools/bench/headline.h"

#define ROUNDS 5

static void print_row(const struct headline *headline)
{
	printf("%-36s %7.2f s %12.2f s   %-24s identical\n", headline->title,
	       headline->plain_seconds, headline->tuned_seconds, ratio_text(headline->speedup));
}

static json_t *only_client(const json_t *report)
{
	return json_array_get(json_object_get(report, "clients"), 0);
}

static void print_loops(const struct headline *headline)
{
	json_t *speculation = json_object_get(headline->report, "speculation"), *loop;
	size_t index;

	printf("\n%s\n", headline->title);
	json_array_foreach(json_object_get(speculation, "loops"), index, loop) {
		const char *source = json_string_value(json_object_get(loop, "source")), *function;
		json_int_t committed;

		if (!json_unpack(loop, "{s:s, s:I}", "function", &function, "committed",
				 &committed) &&
		    committed)
			printf("  Workers ran %lld iterations of a loop in %s%s%s.\n", committed,
			       function, source && *source ? ", at " : "", source ?: "");
	}
	if (!json_integer_value(json_object_get(speculation, "committed")))
		puts("  No iteration that a worker ran was used.");
}

static void print_speculation(json_t *report)
{
	json_int_t calls = 0, dispatched = 0, committed = 0;
	const char *reason = "no agent saw it";

	json_unpack(report, "{s:{s:I, s:I, s:I}}", "speculation", "calls", &calls, "dispatched",
		    &dispatched, "committed", &committed);
	json_unpack(only_client(report), "{s:s}", "reason", &reason);
	printf("\nThe zlib program (%s) made %lld calls.\n", reason, calls);
	printf("Workers ran %lld ahead, and %lld of those were checked and kept.\n", dispatched,
	       committed);
}

static void print_trials(json_t *report)
{
	json_t *tuning = json_object_get(only_client(report), "tuning"), *trial;
	const char *chosen = json_string_value(json_object_get(tuning, "chosen"));
	size_t index;

	printf("\nThe parallel program's trials, which are in its time above:\n");
	json_array_foreach(json_object_get(tuning, "trials"), index, trial) {
		const char *purpose, *configuration, *kpi;
		double rate, milliseconds;

		if (!json_unpack(trial, "{s:s, s:s, s:s, s:F, s:F}", "purpose", &purpose,
				 "configuration", &configuration, "kpi", &kpi, "per_second", &rate,
				 "milliseconds", &milliseconds))
			printf("  %-13s %-30s %4.0f ms %8.2f million %s a second\n", purpose,
			       configuration, milliseconds, rate / 1e6, kpi);
	}
	printf("  %-13s %s\n", "chosen", chosen ?: "nothing: the program ended first");
}

int main(int argc, char **argv)
{
	struct headline own, debian, serial, parallel;
	cpu_set_t cpus;

	if (argc != 2)
		errx(2, "usage: demo BUILD_DIRECTORY");
	if (sched_getaffinity(0, sizeof(cpus), &cpus))
		err(EXIT_FAILURE, "sched_getaffinity");
	measure_prepare(argv[1]);
	printf("\nWhole-process times on %d CPU%s: the median of %d interleaved runs, and the range.\n\n",
	       CPU_COUNT(&cpus), CPU_COUNT(&cpus) > 1 ? "s" : ", with none to lend", ROUNDS);
	printf("%-36s %9s %14s   %-24s %s\n", "Program", "Plain", "corelend run", "Speed-up",
	       "Output");
	own = headline_unmodified("Unmodified: a path tracer, gcc -O2", "render", ROUNDS);
	print_row(&own);
	debian = headline_unmodified("Unmodified: dgemm in Debian's BLAS", "dgemm", ROUNDS);
	print_row(&debian);
	serial = headline_compress(ROUNDS);
	print_row(&serial);
	parallel = headline_transact(ROUNDS);
	print_row(&parallel);
	print_loops(&own);
	print_loops(&debian);
	print_speculation(serial.report);
	print_trials(parallel.report);
	json_decref(own.report);
	json_decref(debian.report);
	json_decref(serial.report);
	json_decref(parallel.report);
	return EXIT_SUCCESS;
}
