// SPDX-License-Identifier: MIT
/* The runtime acts on the agent's table, and logs what came of it. */
#include "tests/programs/speculate/scenario.h"

#define SOME 30

static void fill_table(struct corelend_policy_entry entry, enum corelend_dispatch dispatch)
{
	for (int state = 0; state < CORELEND_STATES; state++)
		corelend_client_channel()->speculation.policy[state] = entry;
	lend(1, dispatch);
}

static void table_dispatches(void)
{
	fill_table((struct corelend_policy_entry){ .option = CORELEND_OPTION_DISPATCH },
		   CORELEND_DISPATCH_LEARNED);
}

static void table_explores(void)
{
	fill_table((struct corelend_policy_entry){ CORELEND_OPTION_DECLINE,
						   CORELEND_OPTION_DISPATCH, UINT16_MAX / 2 },
		   CORELEND_DISPATCH_LEARNED);
}

static void table_is_nonsense(void)
{
	fill_table((struct corelend_policy_entry){ 200, 201, UINT16_MAX / 2 },
		   CORELEND_DISPATCH_LEARNED);
}

static void never(void)
{
	fill_table((struct corelend_policy_entry){ .option = CORELEND_OPTION_DISPATCH },
		   CORELEND_DISPATCH_NEVER);
}

static void long_call(const void *args)
{
	uint64_t value = *(const long *)args;

	for (int part = 0; part < 16; part++)
		value = work(value);
	defer_number(value);
}

static void long_calls(long round)
{
	call_in_turn(long_call, round);
}

static void dependent_call(const void *args)
{
	static volatile uint64_t state;

	state = work(state);
}

static void dependent_calls(long round)
{
	call_in_turn(dependent_call, round);
}

/* Counts the logged options whose reward has the given sign. */
static size_t logged(int sign)
{
	const struct corelend_ring *ring = &corelend_client_channel()->speculation.ring;
	size_t count = 0;

	for (size_t index = 0; index < ring->head && index < CORELEND_RING_SIZE; index++) {
		const struct corelend_experience *entry = &ring->entries[index];

		CHECK(entry->state < CORELEND_STATES && entry->next_state < CORELEND_STATES);
		CHECK(entry->steps && entry->duration_ns &&
		      entry->option == CORELEND_OPTION_DISPATCH);
		count += (entry->saved_ns > 0) - (entry->saved_ns < 0) == sign;
	}
	return count;
}

static void await_log(void (*round)(long), int sign)
{
	while (!logged(sign)) {
		lend(1, CORELEND_DISPATCH_LEARNED);
		round(0);
	}
}

static void check_gain(void)
{
	await_log(long_calls, 1);
}

static void check_loss(void)
{
	await_log(dependent_calls, -1);
}

static void check_nothing_dispatched(void)
{
	CHECK(!corelend_client_counts()->calls_dispatched && !first_worker());
}

/* That the table was all that held it back shows when that is put right. */
static void check_declines(void)
{
	for (int round = 0; round < SOME; round++) {
		lend(1, CORELEND_DISPATCH_LEARNED);
		dependent_calls(0);
		be_patient();
	}
	check_nothing_dispatched();
	CHECK(!corelend_client_channel()->speculation.ring.head);
	table_dispatches();
	check_loss();
}

static void check_only_counted(void)
{
	CHECK(corelend_client_counts()->calls == 4 * ROUND_CALLS);
	CHECK(!corelend_client_channel()->speculation.ring.head);
	check_nothing_dispatched();
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "commits are rewarded", long_calls, SOME, CORELEND_FAILURE_NONE, table_dispatches,
		  check_gain },
		{ "conflicts are charged", dependent_calls, 0, CORELEND_FAILURE_CONFLICT,
		  table_dispatches, check_loss },
		{ "the alternative is explored", long_calls, SOME, .set_up = table_explores },
		{ "an unknown option declines", dependent_calls, 0, CORELEND_FAILURE_NONE,
		  table_is_nonsense, check_declines },
		{ "never only counts", dependent_calls, 0, CORELEND_FAILURE_NONE, never,
		  check_only_counted },
	};

	return RUN_SCENARIOS(scenarios);
}
