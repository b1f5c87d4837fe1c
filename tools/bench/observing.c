// SPDX-License-Identifier: MIT
/* What observing costs and finds, and how soon a lent CPU is back. See observe-guest. */
#include <math.h>

#include "common/units.h"
#include "tools/bench/bench.h"
#include "tools/bench/guest_figures.h"

#define FOUND_WITHIN_MS 300
#define COUNTING_GUEST "observing-guest '--kernel %s --count-instructions' "

/* By the host's clock: QEMU takes a thousand times as long for a pause as it counts for one. */
#define GUEST "observing-guest '--kernel 6.12' "

#define PYTHON "/usr/bin/python3 pools/"

static const struct {
	const char *name, *command;
} jobs[] = {
	{ "barrier", "pools/barrier" },
	{ "stencil-clang", "pools/stencil-libomp" },
	{ "stencil-wheel", "pools/stencil-wheel" },
	{ "numpy-debian", PYTHON "dense.py" },
	{ "numpy-conda", "\"" CACHE "/conda/bin/python\" pools/dense.py" },
	{ "numpy-llvm", "\"" CACHE "/conda-llvm/bin/python\" pools/dense.py" },
	{ "boosting-debian", PYTHON "boosting.py" },
	{ "kmeans-debian", PYTHON "clusters.py" },
	{ "xgboost-debian", PYTHON "trees.py" },
	{ "datatable", "Rscript pools/table.R" },
};

/* What one mode of observe-guest measures: a figure that has a target, and one for comparison. */
static const struct limit {
	const char *mode, *figure, *what, *other_figure, *other_what, *unit;
	double per_unit, most;
} limits[] = {
	{ "idle", "idle", "the agent beside 1,000 idle processes", "busy", "With a busy one too",
	  "% of a core", 1e4, 0.2 },
	{ "loan", "system", "other work's longest wait for a lent CPU", "local",
	  "Under a local agent", " ms", 1e3, 2 },
};

static double greatest(const char *name)
{
	struct guest_figures figures = guest_figures(name);
	double most = figures.values[0];

	for (size_t index = 1; index < figures.count; index++)
		most = fmax(most, figures.values[index]);
	return most;
}

static void measure_limit(const struct limit *limit, const char *kernel)
{
	double value;

	shell(COUNTING_GUEST "%s", kernel, limit->mode);
	value = greatest(limit->figure) / limit->per_unit;
	target(passing_text("Linux %s, %s", kernel, limit->what),
	       passing_text("%.3f%s", value, limit->unit), value, AT_MOST, limit->most,
	       limit->unit);
	printf("       %s: %.3f%s\n", limit->other_what,
	       greatest(limit->other_figure) / limit->per_unit, limit->unit);
}

static void measure_computing(void)
{
	shell(GUEST "computing");
	target("Programs that compute, and were taken to spin",
	       passing_text("%.0f of %.0f", greatest("wrong"), greatest("tried")),
	       greatest("wrong"), AT_MOST, 0, "");
}

static void measure_spinning(const struct bench_options *options)
{
	unsigned int tried = 0, found = 0;

	for (size_t index = 0; index < ARRAY_SIZE(jobs); index++) {
		double found_ms;

		if (!is_selected(options, passing_text("spinning %s", jobs[index].name)))
			continue;
		tried++;
		if (!shell_succeeds(GUEST "spinning %s", jobs[index].command)) {
			printf("       %s was not found: %s\n", jobs[index].name, last_errors());
			continue;
		}
		found_ms = greatest("found");
		found += found_ms <= FOUND_WITHIN_MS;
		printf("       %s: %.0f ms after its first tick in a wait loop\n", jobs[index].name,
		       found_ms);
	}
	if (tried)
		target("Thread-pool jobs that were found to spin within 300 ms",
		       passing_text("%u of %u", found, tried), 100.0 * found / tried, AT_LEAST, 90,
		       "%");
}

void bench_observing(const struct bench_options *options)
{
	static const char *const kernels[] = { "6.1", "6.12" };

	puts("Emulated, at one instruction a nanosecond for all CPUs together.");
	for (size_t index = 0; index < ARRAY_SIZE(kernels); index++)
		for (const struct limit *limit = limits; limit < limits + ARRAY_SIZE(limits);
		     limit++)
			if (is_selected(options,
					passing_text("%s %s", limit->mode, kernels[index])))
				measure_limit(limit, kernels[index]);
	puts("Emulated, by the host's clock.");
	if (is_selected(options, "computing"))
		measure_computing();
	measure_spinning(options);
}
