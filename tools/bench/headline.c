// SPDX-License-Identifier: MIT
#include "tools/bench/headline.h"

#include <err.h>
#include <stdlib.h>
#include <sys/stat.h>

/* A few seconds' work on libitm. */
#define TREE "tree --threads 8 --operations 4000000"

/* The commands write the file that their names give, and must write the same. */
static struct headline compare(const char *plain, const char *tuned, size_t rounds)
{
	struct contender pair[] = {
		contender("%s", plain),
		contender("corelend run --report report.json -- %s", tuned),
	};

	for (size_t round = 0; round < rounds; round++) {
		measure(pair, 2, METRIC_WALL_TIME, 1);
		shell("test -s plain && cmp plain tuned >&2 && rm plain tuned");
	}
	return (struct headline){
		.plain_seconds = 1 / median_speed(&pair[0]),
		.tuned_seconds = 1 / median_speed(&pair[1]),
		.speedup = speed_ratio(&pair[1], &pair[0]),
		.report = load_report(),
	};
}

struct headline headline_unmodified(const char *title, const char *workload, size_t rounds)
{
	struct headline headline = compare(passing_text(STOCK "%s >plain", workload),
					   passing_text(STOCK "%s >tuned", workload), rounds);

	snprintf(headline.title, sizeof(headline.title), "%s", title);
	return headline;
}

struct headline headline_compress(size_t rounds)
{
	struct headline headline;
	struct stat input;

	/* The C compiler proper is a large real file that every machine with a compiler has. */
	shell("cp \"$(gcc -print-prog-name=cc1)\" input");
	/* Writing that back, or packages that were just installed, would take the idle core. */
	shell("sync");
	if (stat("input", &input))
		err(EXIT_FAILURE, "input");
	headline = compare("compress input plain", "compress input tuned", rounds);
	snprintf(headline.title, sizeof(headline.title), "Serial: zlib on GCC's cc1, %.0f MB",
		 input.st_size / 1e6);
	return headline;
}

struct headline headline_transact(size_t rounds)
{
	struct headline headline = compare(TREE " >plain", TREE " >tuned", rounds);

	snprintf(headline.title, sizeof(headline.title), "Parallel: -fgnu-tm tree, 8 threads");
	return headline;
}
