/* SPDX-License-Identifier: MIT */
/* What a transaction leaves to be done when its fate is known: actions, and freeing memory. */
#ifndef CORELEND_TM_ACTIONS_H
#define CORELEND_TM_ACTIONS_H

#include "lib/tm/thread.h"

/* Exactly one of the functions is set. */
struct tm_action {
	void (*on_commit)(void *argument);
	void (*on_undo)(void *argument);
	void (*on_commit_sized)(void *argument, size_t size);
	void *argument;
	size_t size;
};

void tm_actions_add(struct tm_thread *self, struct tm_action entry);

/* Runs them all, outside any transaction: in order after a commit, and otherwise in reverse. */
void tm_actions_finish(struct tm_thread *self, bool committed);

/* Undoes those since @mark, for a nested transaction. */
void tm_actions_undo(struct tm_thread *self, size_t mark);

#endif
