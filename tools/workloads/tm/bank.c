// SPDX-License-Identifier: MIT
/* Transfers between accounts: tiny transactions that all write. Few accounts make them conflict. */
#include "tools/workloads/tm/harness.h"

#define LARGEST_AMOUNT 100

static uint64_t account_count = 4096;
static int64_t *accounts;

static void prepare(struct worker *workers)
{
	accounts = allocate(account_count, sizeof(*accounts));
}

static one_site void transfer(int64_t *from, int64_t *to, int64_t amount)
{
	__transaction_atomic
	{
		*from -= amount;
		*to += amount;
	}
}

/* The tally follows the sum of the balances, each weighted by the number of its account. */
static void work(struct worker *worker)
{
	for (; has_work(worker); worker->done++) {
		int64_t from = random_below(worker, account_count);
		int64_t to = random_below(worker, account_count);
		int64_t amount = 1 + worker->done % LARGEST_AMOUNT;

		transfer(&accounts[from], &accounts[to], amount);
		worker->tally += (to - from) * amount;
	}
}

static uint64_t verify(const struct worker *total)
{
	int64_t sum = 0, weighted_sum = 0;
	uint64_t result = 0;

	for (uint64_t account = 0; account < account_count; account++) {
		sum += accounts[account];
		weighted_sum += accounts[account] * (int64_t)account;
		result = scramble(result + accounts[account]);
	}
	require(!sum, "money was made or lost");
	require(weighted_sum == total->tally, "the balances do not match the transfers");
	return result;
}

static const struct parameter parameters[] = {
	{ "accounts", &account_count, 2, 1 << 24, "accounts" },
	{ 0 },
};

const struct workload workload = { parameters, prepare, work, verify };
