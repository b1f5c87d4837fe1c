// SPDX-License-Identifier: MIT
/* The module's cost and the lease's deadlines, in guests where a nanosecond is an instruction. */
#include <err.h>
#include <stdlib.h>

#include "common/units.h"
#include "tools/bench/bench.h"
#include "tools/bench/guest_figures.h"

/* Returns their mean. */
static double figure_named(const char *name)
{
	struct guest_figures figures = guest_figures(name);
	double sum = 0;

	for (size_t index = 0; index < figures.count; index++)
		sum += figures.values[index];
	if (!(sum > 0))
		errx(EXIT_FAILURE, "the guest's figure for '%s' is not above 0", name);
	return sum / (double)figures.count;
}

static void switch_target(const char *kernel, const char *name, const char *circumstance)
{
	double plain = figure_named("plain"), ratio = figure_named(name) / plain;
	char what[96], figure[32];

	snprintf(what, sizeof(what), "Linux %s, a context switch %s", kernel, circumstance);
	snprintf(figure, sizeof(figure), "%.4fx of %.0f", ratio, plain);
	target(what, figure, ratio, AT_MOST, 1.02, "x");
}

static void deadline_target(const char *kernel, const char *name, double limit_ms)
{
	char what[96], figure[32];

	snprintf(what, sizeof(what), "Linux %s, settings are back after the agent's %s", kernel,
		 name);
	snprintf(figure, sizeof(figure), "%.0f ms", figure_named(name));
	target(what, figure, figure_named(name), AT_MOST, limit_ms, " ms");
}

void bench_module(const struct bench_options *options)
{
	static const char *const kernels[] = { "6.1", "6.12" };

	puts("Emulated, at one instruction a nanosecond for all CPUs together.");
	for (size_t index = 0; index < ARRAY_SIZE(kernels); index++) {
		const char *kernel = kernels[index];

		shell("counting-guest %s 1 switches", kernel);
		switch_target(kernel, "bystander", "beside the module and the agent");
		switch_target(kernel, "client", "in a client, with the agent's rounds");
		printf("       With a hardware back end's events, as software ones: %.4fx\n",
		       figure_named("counted") / figure_named("plain"));
		shell("counting-guest %s 4 deadlines", kernel);
		deadline_target(kernel, "death", 100);
		deadline_target(kernel, "stall", 3000);
		printf("       rmmod can succeed %.0f ms after the agent is killed\n",
		       figure_named("unloading") / 1000);
	}
}
