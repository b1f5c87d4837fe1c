// SPDX-License-Identifier: MIT
/*
 * The policy learns late and explores, so a token bucket bounds what it can lose meanwhile: the
 * runtime may spend an initial credit, a small part of the time that passes, and what it has saved.
 */
#include "lib/speculate/model/loss_budget.h"

/* Enough to learn a sequence and warm a worker up. Long calls add so many of their own length. */
#define INITIAL_CREDIT_NS (12 * MILLISECOND)
#define INITIAL_CREDIT_CALLS 2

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

void loss_budget_open(struct loss_budget *budget, uint64_t now_ns)
{
	*budget = (struct loss_budget){ .credit_ns = INITIAL_CREDIT_NS,
					.credited_ns = now_ns,
					.random = now_ns };
}

static void add_credit(struct loss_budget *budget, int64_t amount_ns)
{
	budget->credit_ns += amount_ns;
	if (budget->credit_ns > (int64_t)MOST_CREDIT_NS)
		budget->credit_ns = MOST_CREDIT_NS;
}

void loss_budget_enter(struct loss_budget *budget, uint64_t spared_ns, uint64_t spent_ns)
{
	int64_t saved_ns = (int64_t)(spared_ns + budget->exempt_ns - spent_ns);

	budget->exempt_ns = 0;
	add_credit(budget, saved_ns);
	if (budget->option.option == CORELEND_OPTION_DISPATCH)
		budget->option.saved_ns += saved_ns;
	/* What it took to get the first commit says nothing of what commits will save. */
	if (spared_ns && !budget->record.proven)
		budget->record = (struct policy_record){ .proven = true };
}

bool loss_budget_allows(struct loss_budget *budget, uint64_t call_ns, uint64_t now_ns)
{
	add_credit(budget, (int64_t)((now_ns - budget->credited_ns) / ALLOWANCE_PART));
	budget->credited_ns = now_ns;
	budget->overdrawn = budget->credit_ns + (int64_t)(INITIAL_CREDIT_CALLS * call_ns) <
			    (budget->overdrawn ? (int64_t)RECOVERED_NS : 0);
	return !budget->overdrawn;
}

void loss_budget_reset_losses(struct loss_budget *budget)
{
	budget->paused_until = 0;
	if (budget->record.losses)
		budget->record = (struct policy_record){ budget->record.proven, .losses = 1 };
	if (budget->option.saved_ns < 0)
		budget->option.saved_ns = 0;
}

bool loss_budget_is_due(const struct loss_budget *budget, uint64_t calls, uint64_t now_ns)
{
	return !budget->chosen_ns || (now_ns - budget->chosen_ns >= OPTION_NS &&
				      calls - budget->chosen_at >= OPTION_CALLS);
}

/*
 * A loss counts only once it has used up the recent gains, which a single failure does not.
 * Likewise a gain only halves the count, until it has made up for the recent losses.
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

void loss_budget_decide(struct loss_budget *budget, struct corelend_channel *channel,
			uint16_t state, uint64_t calls, uint64_t now_ns)
{
	struct corelend_experience *ended = &budget->option;

	ended->duration_ns = now_ns - budget->chosen_ns;
	if (ended->saved_ns)
		note_outcome(&budget->record, ended);
	state = policy_state_with(state, &budget->record);
	if (ended->option == CORELEND_OPTION_DISPATCH) {
		ended->next_state = state;
		ended->steps = smaller(ended->duration_ns / MILLISECOND ?: 1, UINT16_MAX);
		policy_log(channel, ended);
	} else {
		/* Declining was a pause too, and a retry during one would teach nothing. */
		budget->paused_until = 0;
	}
	budget->option = (struct corelend_experience){
		.state = state,
		.option = policy_choose(channel, state, &budget->random),
	};
	budget->chosen_ns = now_ns;
	budget->chosen_at = calls;
}
