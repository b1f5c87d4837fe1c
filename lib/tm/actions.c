// SPDX-License-Identifier: MIT
#include "lib/tm/actions.h"

#include "lib/tm/abi.h"

void tm_events_add(struct tm_thread *self, struct tm_event event)
{
	*(struct tm_event *)tm_log_push(&self->events, sizeof(event)) = event;
	self->bare = false;
}

static void undo_events(struct tm_log *events, size_t mark)
{
	while (tm_log_size(events) > mark) {
		const struct tm_event *event = tm_log_pop(events, sizeof(*event));

		if (event->on_undo)
			event->on_undo(event->argument);
	}
}

void tm_events_undo(struct tm_thread *self, size_t mark)
{
	undo_events(&self->events, mark);
}

void tm_events_finish(struct tm_thread *self, bool committed)
{
	/* An action may run transactions, which need a log of their own. */
	struct tm_log events = self->events;
	const struct tm_event *event;

	self->events = (struct tm_log){ 0 };
	if (committed) {
		tm_log_for_each(event, &events) {
			if (event->on_commit)
				event->on_commit(event->argument);
			else if (event->on_commit_sized)
				event->on_commit_sized(event->argument, event->size);
		}
	} else {
		undo_events(&events, 0);
	}
	if (self->events.start)
		tm_log_free(&self->events);
	tm_log_clear(&events);
	self->events = events;
}

void _ITM_addUserCommitAction(void (*action)(void *), uint64_t resuming_id, void *argument)
{
	if (tm_self && tm_self->depth)
		tm_events_add(tm_self,
			      (struct tm_event){ .on_commit = action, .argument = argument });
	else
		action(argument);
}

void _ITM_addUserUndoAction(void (*action)(void *), void *argument)
{
	if (tm_self && tm_revocable(tm_self))
		tm_events_add(tm_self,
			      (struct tm_event){ .on_undo = action, .argument = argument });
}
