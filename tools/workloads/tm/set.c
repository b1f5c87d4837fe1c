// SPDX-License-Identifier: MIT
#include "tools/workloads/tm/set.h"

static uint64_t update_percent = 20;
static uint64_t think_rounds;

/* Both come to zero when the keys that are left have been taken off. */
static uint64_t key_digest;
static int64_t key_count;

static uint64_t result;

static void toggle(struct worker *worker, uint64_t key)
{
	worker->tally += set_toggle(key) ? 1 : -1;
	worker->digest ^= scramble(key + 1);
}

static void prepare(struct worker *workers)
{
	set_create();
	while (workers->tally < (int64_t)set_keys / 2) {
		uint64_t key = random_below(workers, set_keys);

		if (!set_contains(key))
			toggle(workers, key);
	}
}

static void work(struct worker *worker)
{
	for (; has_work(worker); worker->done++) {
		uint64_t key = random_below(worker, set_keys);

		if (random_below(worker, 100) < update_percent) {
			toggle(worker, key);
		} else {
			/* Were the answer unused, the compiler could drop the search. */
			volatile bool found = set_contains(key);

			(void)found;
		}
		worker->random = churn(worker->random, think_rounds);
	}
}

static void take_off(uint64_t key)
{
	key_digest ^= scramble(key + 1);
	key_count--;
	result += scramble(key + 1);
}

static uint64_t verify(const struct worker *total)
{
	key_digest = total->digest;
	key_count = total->tally;
	set_inspect(take_off);
	require(!key_count, "the size of the set does not match the updates");
	require(!key_digest, "the keys in the set do not match the updates");
	return result;
}

static const struct parameter parameters[] = {
	{ "keys", &set_keys, 2, 1 << 28, "range of the keys" },
	{ "updates", &update_percent, 0, 100, "percentage of operations that update" },
	{ "think", &think_rounds, 0, 1 << 30, "rounds of computation between transactions" },
	{ 0 },
};

const struct workload workload = { parameters, prepare, work, verify };
