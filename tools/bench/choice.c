// SPDX-License-Identifier: MIT
/* The time of one live decision: the guards, the state, the log of the last option and the look-up. */
#include <time.h>

#include "agent/dispatch/learner.h"
#include "lib/speculate/account.h"
#include "lib/speculate/policy.h"
#include "lib/speculate/predictor.h"
#include "tools/bench/dispatch.h"

#define MOST_DECISION_NS 200
#define DECISIONS 1000000

static double time_decisions(struct corelend_channel *channel)
{
	struct timespec start, end;
	struct account account;
	uint64_t bits = 1;

	account_open(&account, 1);
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
	for (uint64_t decision = 1; decision <= DECISIONS; decision++) {
		uint64_t now_ns = decision * 5 * MILLISECOND, call_ns;

		/* A situation that differs each time leaves the processor no branch to predict. */
		bits = bits * 6364136223846793005ULL + 1442695040888963407ULL;
		call_ns = MICROSECOND << (bits >> 60);
		account_enter(&account, (int16_t)(bits >> 20));
		if (account_is_solvent(&account, call_ns, now_ns) &&
		    account_is_due(&account, 10 * decision, now_ns))
			account_decide(&account, channel,
				       policy_state(bits >> 56 & 7, call_ns,
						    (bits >> 46) % SHARE_ONE,
						    (bits >> 36) % SHARE_ONE),
				       10 * decision, now_ns);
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
	learner_start(&learner, &channel);
	for (size_t round = 0; round < options->rounds; round++)
		times_ns[round] = time_decisions(&channel);
	interval = interval_of(times_ns, options->rounds);
	target("One live dispatch decision, with warm caches", interval_text(interval),
	       interval.mean, AT_MOST, MOST_DECISION_NS, " ns");
}
