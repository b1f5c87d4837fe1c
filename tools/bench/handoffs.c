// SPDX-License-Identifier: MIT
/* Threads that wait for each other outside transactions, beside two that transact without pause. */
#include <stdio.h>

#include "common/units.h"
#include "tools/bench/bench.h"

#define RELAY "relay --threads 4 --operations 40000"

static const struct handoff {
	const char *name, *options;
} handoffs[] = {
	{ "semaphores, shared data", "--conflicts 1" },
	{ "semaphores, own data", "" },
	{ "pipes", "--medium 1" },
	{ "a condition variable", "--medium 2" },
};

static void race(const struct bench_options *options)
{
	for (const struct handoff *handoff = handoffs; handoff < handoffs + ARRAY_SIZE(handoffs);
	     handoff++) {
		struct contender pair[] = {
			contender("corelend run -- " RELAY " %s", handoff->options),
			contender(RELAY " %s", handoff->options),
		};
		double tuned, plain;

		if (!is_selected(options, handoff->name))
			continue;
		measure(pair, ARRAY_SIZE(pair), METRIC_WALL_TIME, options->rounds);
		tuned = longest_seconds(&pair[0]);
		plain = longest_seconds(&pair[1]);
		printf("Hand-offs through %s: median speed against libitm %s\n", handoff->name,
		       ratio_text(speed_ratio(&pair[0], &pair[1])));
		target("The slowest run against libitm's slowest",
		       passing_text("%.2fx (%.2f s, %.2f s)", plain / tuned, tuned, plain),
		       plain / tuned, AT_LEAST, 1, "x");
	}
}

void bench_handoffs(const struct bench_options *options)
{
	with_two_cpus(race, options);
}
