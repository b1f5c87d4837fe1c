// SPDX-License-Identifier: MIT
/* The time of a live decision: the guards, the state, the log and the look-up. */
#include <time.h>

#include "common/learn/dispatch/learner.h"
#include "lib/speculate/model/dispatch_decision.h"
#include "lib/speculate/model/predictor.h"
#include "tools/bench/dispatch.h"

#define MOST_DECISION_NS 200
#define DECISIONS 1000000

static double time_decisions(struct corelend_channel *channel)
{
	struct timespec start, end;
	struct loss_budget budget;
	struct job_sizing sizing;
	uint64_t random = 1;

	job_sizing_start(&sizing);
	loss_budget_open(&budget, 1);
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
	for (uint64_t decision = 1; decision <= DECISIONS; decision++) {
		/* A situation that differs each time leaves the processor no branch to predict. */
		uint64_t bits = random = random * 6364136223846793005ULL + 1442695040888963407ULL;
		const struct dispatch_state state = {
			.now_ns = decision * 5 * MILLISECOND,
			.calls = 10 * decision,
			.workers = bits >> 56 & 7,
			.call_ns = MICROSECOND << (bits >> 60),
			.confidence = (bits >> 46) % SHARE_ONE,
		};

		loss_budget_enter(&budget, (uint16_t)(bits >> 30), (uint16_t)(bits >> 14));
		should_dispatch(&budget, &sizing, channel, &state);
	}
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
	return (1e9 * (double)(end.tv_sec - start.tv_sec) + (double)(end.tv_nsec - start.tv_nsec)) /
	       DECISIONS;
}

void bench_choice(const struct bench_options *options)
{
	static struct corelend_channel channel;
	static struct learner learner;
	double times_ns[MOST_ROUNDS];
	struct interval interval;

	q_table_init(&learner.table);
	learner_start(&learner, &channel.speculation);
	for (size_t round = 0; round < options->rounds; round++)
		times_ns[round] = time_decisions(&channel);
	interval = interval_of(times_ns, options->rounds);
	target("One live dispatch decision, with warm caches", interval_text(interval),
	       interval.mean, AT_MOST, MOST_DECISION_NS, " ns");
}
