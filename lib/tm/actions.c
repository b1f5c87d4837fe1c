// SPDX-License-Identifier: MIT
#include "lib/tm/actions.h"

#include "lib/tm/abi.h"

void tm_actions_add(struct tm_thread *self, struct tm_action entry)
{
	*(struct tm_action *)tm_vector_push(&self->actions, sizeof(entry)) = entry;
	self->bare = false;
}

static void undo_actions(struct tm_vector *actions, size_t mark)
{
	while (tm_vector_size(actions) > mark) {
		const struct tm_action *entry = tm_vector_pop(actions, sizeof(*entry));

		if (entry->on_undo)
			entry->on_undo(entry->argument);
	}
}

void tm_actions_undo(struct tm_thread *self, size_t mark)
{
	undo_actions(&self->actions, mark);
}

void tm_actions_finish(struct tm_thread *self, bool committed)
{
	/* An action may run transactions, which need a log of their own. */
	struct tm_vector actions = self->actions;
	const struct tm_action *entry;

	self->actions = (struct tm_vector){ 0 };
	if (committed) {
		tm_vector_for_each(entry, &actions) {
			if (entry->on_commit)
				entry->on_commit(entry->argument);
			else if (entry->on_commit_sized)
				entry->on_commit_sized(entry->argument, entry->size);
		}
	} else {
		undo_actions(&actions, 0);
	}
	if (self->actions.start)
		tm_vector_free(&self->actions);
	tm_vector_clear(&actions);
	self->actions = actions;
}

void _ITM_addUserCommitAction(void (*action)(void *), uint64_t resuming_id, void *argument)
{
	if (tm_self && tm_self->depth)
		tm_actions_add(tm_self,
			       (struct tm_action){ .on_commit = action, .argument = argument });
	else
		action(argument);
}

void _ITM_addUserUndoAction(void (*action)(void *), void *argument)
{
	if (tm_self && tm_revocable(tm_self))
		tm_actions_add(tm_self,
			       (struct tm_action){ .on_undo = action, .argument = argument });
}
