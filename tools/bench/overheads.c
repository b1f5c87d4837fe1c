// SPDX-License-Identifier: MIT
/* What the TM runtime itself costs, with one thread so that nothing else does. */
#include "common/units.h"
#include "tools/bench/bench.h"

/* These differences are small and steady, so many short rounds tell more than a few long ones. */
#define SECONDS 0.25
#define ROUNDS_FACTOR 3

#define FIXED(backend, threads) \
	"corelend run --set backend=" backend " --set threads=" threads " --"
#define UNCOUNTED " env -u LD_AUDIT LD_LIBRARY_PATH=\"$BUILD/bench/uncounted\""

/* The first command's time for an operation, over the second's. */
static struct ratio time_ratio(const char *ours, const char *other, const char *workload,
			       const struct bench_options *options)
{
	struct contender pair[] = {
		contender("%s %s --threads 1 --seconds %g", ours, workload, SECONDS),
		contender("%s %s --threads 1 --seconds %g", other, workload, SECONDS),
	};

	measure(pair, 2, METRIC_THROUGHPUT, ROUNDS_FACTOR * options->rounds);
	return speed_ratio(&pair[1], &pair[0]);
}

void bench_overheads(const struct bench_options *options)
{
	static const char *const workloads[] = { "tree", "hashmap", "list", "bank", "compute" };
	char what[96];

	ratio_target("Time of an empty transaction, against libitm's",
		     time_ratio("corelend run --", "", "overhead", options), AT_MOST, 0.6);
	ratio_target("Time of tinystm's read barrier, against ml_wt's",
		     time_ratio(FIXED("tinystm", "all"), "ITM_DEFAULT_METHOD=ml_wt",
				"overhead --reads 1000", options),
		     AT_MOST, 0.6);
	ratio_target("Time of norec's read barrier, against ml_wt's",
		     time_ratio(FIXED("norec", "all"), "ITM_DEFAULT_METHOD=ml_wt",
				"overhead --reads 1000", options),
		     AT_MOST, 0.6);
	for (size_t index = 0; index < ARRAY_SIZE(workloads); index++) {
		snprintf(what, sizeof(what), "Time with counting and tunability, against none: %s",
			 workloads[index]);
		ratio_target(what,
			     time_ratio(FIXED("lock", "1"), FIXED("lock", "1") UNCOUNTED,
					workloads[index], options),
			     AT_MOST, 1.03);
	}
}
