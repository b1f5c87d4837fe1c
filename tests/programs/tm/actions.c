// SPDX-License-Identifier: MIT
/* Commit and undo actions run in their order, at their time, and may run transactions. */
#include <string.h>

#include "tests/programs/tm/check.h"

#define OUTSIDE 0
#define IRREVOCABLE 2
#define NO_TRANSACTION_ID 1

#define ABI __attribute__((transaction_pure))
ABI void _ITM_addUserCommitAction(void (*action)(void *), uint64_t resuming_id, void *argument);
ABI void _ITM_addUserUndoAction(void (*action)(void *), void *argument);
ABI int _ITM_inTransaction(void);
ABI uint64_t _ITM_getTransactionId(void);

static char trace[64];
long counter;
bool yes = true;

static void note(void *letter)
{
	trace[strlen(trace)] = *(char *)letter;
}

/* A restart runs undo actions too, so each attempt starts the trace afresh. */
pure static void clear_trace(void)
{
	memset(trace, 0, sizeof(trace));
}

opaque static void add_actions(const char *on_commit, const char *on_undo)
{
	_ITM_addUserCommitAction(note, NO_TRANSACTION_ID, (void *)on_commit);
	_ITM_addUserUndoAction(note, (void *)on_undo);
}

opaque static void add_then_cancel(void)
{
	__transaction_atomic
	{
		counter++;
		add_actions("x", "X");
		add_actions("y", "Y");
		if (yes)
			__transaction_cancel;
	}
}

static void order(void)
{
	__transaction_atomic
	{
		clear_trace();
		add_actions("a", "A");
		add_then_cancel();
		add_actions("b", "B");
	}
	check(!strcmp(trace, "YXab"));
	__transaction_atomic
	{
		clear_trace();
		add_actions("a", "A");
		add_actions("b", "B");
		if (yes)
			__transaction_cancel;
	}
	check(!strcmp(trace, "BA"));
}

/* Each level adds two more, so the log of actions grows while it is being run. */
static void transact_again(void *levels)
{
	check(_ITM_inTransaction() == OUTSIDE);
	__transaction_atomic
	{
		counter++;
		for (int child = 0; levels && child < 2; child++)
			_ITM_addUserCommitAction(transact_again, NO_TRANSACTION_ID,
						 (void *)((uintptr_t)levels - 1));
	}
}

static void transactions_in_actions(void)
{
	counter = 0;
	transact_again((void *)4);
	check(counter == 31);
	__transaction_atomic
	{
		counter = -1;
		_ITM_addUserUndoAction(transact_again, (void *)1);
		if (yes)
			__transaction_cancel;
	}
	check(counter == 34);
}

long undone, total;

static void count_undo(void *unused)
{
	undone++;
	transact_again(NULL);
}

/* Becoming irrevocable may restart the transaction, and that must survive the undo action. */
static void transaction_in_action_at_restart(void)
{
	counter = undone = total = 0;
	__transaction_relaxed
	{
		total += 100;
		_ITM_addUserUndoAction(count_undo, NULL);
		if (yes) {
			fflush(stdout);
			check(_ITM_inTransaction() == IRREVOCABLE);
		}
	}
	check(total == 100 && counter == undone);
}

static void identifiers(void)
{
	static uint64_t last = NO_TRANSACTION_ID;
	uint64_t id;

	__transaction_atomic
	{
		counter++;
		id = _ITM_getTransactionId();
		check(id == _ITM_getTransactionId());
	}
	check(id > last && _ITM_getTransactionId() == NO_TRANSACTION_ID);
	last = id;
}

int main(void)
{
	for (int round = 0; round < 500; round++) {
		order();
		transactions_in_actions();
		transaction_in_action_at_restart();
		identifiers();
	}
	return 0;
}
