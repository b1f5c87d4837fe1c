// SPDX-License-Identifier: MIT
/* Programs that root has named, in guests where a nanosecond is an instruction. */
#include <stdio.h>

#include "common/units.h"
#include "tools/bench/bench.h"
#include "tools/bench/guest_figures.h"

static double figure_of(const char *name)
{
	return guest_figures(name).values[0];
}

static void guest_target(const char *kernel, const char *subject, double ratio, double least)
{
	char what[96], figure[32];

	snprintf(what, sizeof(what), "Linux %s, %s", kernel, subject);
	snprintf(figure, sizeof(figure), "%.3fx", ratio);
	target(what, figure, ratio, AT_LEAST, least, "x");
}

void bench_named(const struct bench_options *options)
{
	static const char *const kernels[] = { "6.1", "6.12" };

	puts("Emulated, at one instruction a nanosecond for all CPUs together.");
	for (size_t index = 0; index < ARRAY_SIZE(kernels); index++) {
		const char *kernel = kernels[index];

		shell("named-guest %s turns", kernel);
		guest_target(kernel, "three spinning programs, attached, against one by one",
			     figure_of("serial") / figure_of("attached"), 0.85);
		printf("       Not attached: %.3fx\n", figure_of("serial") / figure_of("plain"));
		shell("named-guest %s neighbour", kernel);
		guest_target(kernel, "an unnamed program's share of a CPU beside them",
			     figure_of("beside") / figure_of("before"), 0.98);
	}
}
