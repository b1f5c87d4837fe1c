/* SPDX-License-Identifier: MIT */
/* The actions that a call has deferred. */
#ifndef CORELEND_SPECULATE_API_ACTIONS_H
#define CORELEND_SPECULATE_API_ACTIONS_H

#include "lib/speculate/shared/action.h"

/* A mapping of @capacity bytes that starts with this and goes on with @used bytes of actions. */
struct action_list {
	size_t capacity;
	size_t used;
} __attribute__((aligned(64)));

/* Room in a call's own frame, so that deferring a few words takes no list from the spares. */
struct small_action_list {
	struct action_list list;
	struct action room[4];
};

/* Any other is a struct small_action_list. */
bool actions_are_mapped(const struct action_list *list);

/* Adds @bytes to the end of *@list, which may be NULL or move. Returns them, or NULL. */
void *actions_extend(struct action_list **list, size_t bytes);

/* Returns the one at *@offset, and moves that on to the next. */
const struct action *actions_next(const struct action_list *list, size_t *offset);

/* Runs it with its stack pointer at @stack. */
void actions_run(const struct action *action, uintptr_t stack);

/* Empties *@list and sets it to NULL. */
void actions_release(struct action_list **list);

#endif
