// SPDX-License-Identifier: MIT
/* Short transfers beside audits that read every account, which a careless runtime starves. */
#include "tools/workloads/tm/harness.h"

static uint64_t account_count = 16384;
static uint64_t audit_period = 2000;
static int64_t *accounts;

static void prepare(struct worker *workers)
{
	accounts = allocate(account_count, sizeof(*accounts));
}

static one_site void transfer(int64_t *from, int64_t *to)
{
	__transaction_atomic
	{
		--*from;
		++*to;
	}
}

static one_site void audit(const int64_t *all, uint64_t count)
{
	__transaction_atomic
	{
		int64_t sum = 0;

		for (uint64_t account = 0; account < count; account++)
			sum += all[account];
		require(!sum, "an audit saw half of a transfer");
	}
}

static void work(struct worker *worker)
{
	for (; has_work(worker); worker->done++) {
		int64_t from = random_below(worker, account_count);
		int64_t to = random_below(worker, account_count);

		if (random_below(worker, audit_period)) {
			transfer(&accounts[from], &accounts[to]);
			worker->tally += to - from;
		} else {
			audit(accounts, account_count);
		}
	}
}

static uint64_t verify(const struct worker *total)
{
	int64_t weighted_sum = 0;
	uint64_t result = 0;

	for (uint64_t account = 0; account < account_count; account++) {
		weighted_sum += accounts[account] * (int64_t)account;
		result = scramble(result + accounts[account]);
	}
	require(weighted_sum == total->tally, "the balances do not match the transfers");
	return result;
}

static const struct parameter parameters[] = {
	{ "accounts", &account_count, 2, 1 << 24, "accounts" },
	{ "period", &audit_period, 1, 1 << 30, "operations for each audit" },
	{ 0 },
};

const struct workload workload = { parameters, prepare, work, verify };
