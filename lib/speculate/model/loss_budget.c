// SPDX-License-Identifier: MIT
/*
 * The policy learns late and explores, so a token bucket bounds what it can lose meanwhile: the
 * runtime may spend a first stake, a small part of the time that passes, and what it has saved.
 */
#include "lib/speculate/model/loss_budget.h"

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

void loss_budget_open(struct loss_budget *loss_budget, uint64_t now_ns)
{
	*loss_budget = (struct loss_budget){ .credit_ns = STAKE_NS,
					     .credited_ns = now_ns,
					     .random = now_ns };
}

static void add_credit(struct loss_budget *loss_budget, int64_t amount_ns)
{
	loss_budget->credit_ns += amount_ns;
	if (loss_budget->credit_ns > (int64_t)MOST_CREDIT_NS)
		loss_budget->credit_ns = MOST_CREDIT_NS;
}

void loss_budget_enter(struct loss_budget *loss_budget, uint64_t spared_ns, uint64_t spent_ns)
{
	int64_t saved_ns = (int64_t)(spared_ns + loss_budget->exempt_ns - spent_ns);

	loss_budget->exempt_ns = 0;
	add_credit(loss_budget, saved_ns);
	if (loss_budget->option.option == CORELEND_OPTION_DISPATCH)
		loss_budget->option.saved_ns += saved_ns;
	/* What it took to get the first commit says nothing of what commits will save. */
	if (spared_ns && !loss_budget->record.proven)
		loss_budget->record = (struct policy_record){ .proven = true };
}

bool loss_budget_allows(struct loss_budget *loss_budget, uint64_t call_ns, uint64_t now_ns)
{
	add_credit(loss_budget, (int64_t)((now_ns - loss_budget->credited_ns) / ALLOWANCE_PART));
	loss_budget->credited_ns = now_ns;
	loss_budget->overdrawn = loss_budget->credit_ns + (int64_t)(STAKE_CALLS * call_ns) <
				 (loss_budget->overdrawn ? (int64_t)RECOVERED_NS : 0);
	return !loss_budget->overdrawn;
}

void loss_budget_forgive(struct loss_budget *loss_budget)
{
	loss_budget->rest_until = 0;
	if (loss_budget->record.losses)
		loss_budget->record = (struct policy_record){ loss_budget->record.proven,
							      .losses = 1 };
	if (loss_budget->option.saved_ns < 0)
		loss_budget->option.saved_ns = 0;
}

bool loss_budget_is_due(const struct loss_budget *loss_budget, uint64_t calls, uint64_t now_ns)
{
	return !loss_budget->chosen_ns || (now_ns - loss_budget->chosen_ns >= OPTION_NS &&
					   calls - loss_budget->chosen_at >= OPTION_CALLS);
}

/*
 * A loss counts only once it has used up the recent gains, which a single failure does not. Likewise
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

void loss_budget_decide(struct loss_budget *loss_budget, struct corelend_channel *channel,
			uint16_t state, uint64_t calls, uint64_t now_ns)
{
	struct corelend_experience *ended = &loss_budget->option;

	ended->duration_ns = now_ns - loss_budget->chosen_ns;
	if (ended->saved_ns)
		note_outcome(&loss_budget->record, ended);
	state = policy_state_with(state, &loss_budget->record);
	if (ended->option == CORELEND_OPTION_DISPATCH) {
		ended->next_state = state;
		ended->steps = smaller(ended->duration_ns / MILLISECOND ?: 1, UINT16_MAX);
		policy_log(channel, ended);
	} else {
		/* Declining was a rest too, and a retry that fell into one would teach nothing. */
		loss_budget->rest_until = 0;
	}
	loss_budget->option = (struct corelend_experience){
		.state = state,
		.option = policy_choose(channel, state, &loss_budget->random),
	};
	loss_budget->chosen_ns = now_ns;
	loss_budget->chosen_at = calls;
}
