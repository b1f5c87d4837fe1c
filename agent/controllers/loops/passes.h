/* SPDX-License-Identifier: MIT */
/* The passes through a program's loops, which are kept only for "corelend trace record". */
#ifndef CORELEND_AGENT_CONTROLLERS_LOOPS_PASSES_H
#define CORELEND_AGENT_CONTROLLERS_LOOPS_PASSES_H

#include "agent/controller.h"
#include "agent/loops/page.h"

/* Zeroed to start. @events count against the user's REPORT_BYTES_PER_USER. */
struct kept_passes {
	struct loop_event *events;
	size_t count;
	bool is_incomplete;
};

static inline bool records_passes(const struct client_view *client)
{
	return client->settings.flags & CORELEND_RUN_PASSES;
}

/* Adds a runner's to those of the program's earlier runners. */
void passes_keep(struct kept_passes *kept, struct user *user, const struct loops_page *page);

void passes_release(struct kept_passes *kept, struct user *user);

/*
 * Each pass is an array: its loop's key, when it began, and the LOOP_PASS_FIELDS. The array of those
 * is given as one string of JSON, since a run's report is held parsed, at twenty times the size.
 */
void passes_report(const struct kept_passes *kept, json_t *speculation);

#endif
