// SPDX-License-Identifier: MIT
/*
 * The policy learns late and explores, so a token bucket bounds what it can lose meanwhile: the
 * runtime may spend a first stake, a small part of the time that passes, and what it has saved.
 */
#include "lib/speculate/account.h"

/* Enough to learn a sequence and warm a worker up. Long calls add so many of their own length. */
#define STAKE_NS (12 * MILLISECOND)
#define STAKE_CALLS 2

/* One part in this many of the time that passes. */
#define ALLOWANCE_PART 128

/* Old gains excuse only this much, so that a change for the worse is soon stopped. */
#define MOST_CREDIT_NS (40 * MILLISECOND)

/* Once the credit has run out, trying again is pointless with less than this. */
#define RECOVERED_NS MILLISECOND

/* Calls are uneven and jobs overlap, so an option must span several for its reward to be fair. */
#define OPTION_NS (4 * MILLISECOND)
#define OPTION_CALLS 8

/* A gain or a loss is recent for about this many options. */
#define RECENT_OPTIONS 4

void account_open(struct account *account, uint64_t now_ns)
{
	*account =
		(struct account){ .credit_ns = STAKE_NS, .credited_ns = now_ns, .random = now_ns };
}

static void add_credit(struct account *account, int64_t amount_ns)
{
	account->credit_ns += amount_ns;
	if (account->credit_ns > (int64_t)MOST_CREDIT_NS)
		account->credit_ns = MOST_CREDIT_NS;
}

void account_enter(struct account *account, uint64_t spared_ns, uint64_t spent_ns)
{
	int64_t saved_ns = (int64_t)(spared_ns + account->exempt_ns - spent_ns);

	account->exempt_ns = 0;
	add_credit(account, saved_ns);
	if (account->option.option == CORELEND_OPTION_DISPATCH)
		account->option.saved_ns += saved_ns;
	/* What it took to get the first commit says nothing of what commits will save. */
	if (spared_ns && !account->record.proven)
		account->record = (struct policy_record){ .proven = true };
}

bool account_is_solvent(struct account *account, uint64_t call_ns, uint64_t now_ns)
{
	add_credit(account, (int64_t)((now_ns - account->credited_ns) / ALLOWANCE_PART));
	account->credited_ns = now_ns;
	account->overdrawn = account->credit_ns + (int64_t)(STAKE_CALLS * call_ns) <
			     (account->overdrawn ? (int64_t)RECOVERED_NS : 0);
	return !account->overdrawn;
}

void account_forgive(struct account *account)
{
	account->rest_until = 0;
	if (account->record.losses)
		account->record = (struct policy_record){ account->record.proven, .losses = 1 };
	if (account->option.saved_ns < 0)
		account->option.saved_ns = 0;
}

bool account_is_due(const struct account *account, uint64_t calls, uint64_t now_ns)
{
	return !account->chosen_ns || (now_ns - account->chosen_ns >= OPTION_NS &&
				       calls - account->chosen_at >= OPTION_CALLS);
}

/*
 * A loss counts only once it has used up the recent gains, which a single mishap does not. Likewise
 * a gain only halves the count, until it has made up for the recent losses.
 */
static void note_outcome(struct policy_record *record, const struct corelend_experience *ended)
{
	record->saved_ns += ended->saved_ns - record->saved_ns / RECENT_OPTIONS;
	record->elapsed_ns += ended->duration_ns - record->elapsed_ns / RECENT_OPTIONS;
	if (record->saved_ns >= 0)
		record->losses = 0;
	else if (ended->saved_ns < 0)
		record->losses++;
	else
		record->losses /= 2;
}

void account_decide(struct account *account, struct corelend_channel *channel, uint16_t state,
		    uint64_t calls, uint64_t now_ns)
{
	struct corelend_experience *ended = &account->option;

	ended->duration_ns = now_ns - account->chosen_ns;
	if (ended->saved_ns)
		note_outcome(&account->record, ended);
	state = policy_state_with(state, &account->record);
	if (ended->option == CORELEND_OPTION_DISPATCH) {
		ended->next_state = state;
		ended->steps = smaller(ended->duration_ns / MILLISECOND ?: 1, UINT16_MAX);
		policy_log(channel, ended);
	} else {
		/* Declining was a rest too, and a retry that fell into one would teach nothing. */
		account->rest_until = 0;
	}
	account->option = (struct corelend_experience){
		.state = state,
		.option = policy_choose(channel, state, &account->random),
	};
	account->chosen_ns = now_ns;
	account->chosen_at = calls;
}
