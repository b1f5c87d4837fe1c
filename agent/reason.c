// SPDX-License-Identifier: MIT
#include "agent/reason.h"

#include <stdio.h>
#include <string.h>

/* Cuts off what does not fit. */
static void append(char text[CORELEND_REASON_SIZE], const char *more)
{
	strncat(text, more, CORELEND_REASON_SIZE - 1 - strlen(text));
}

/* Returns false if no controller has anything of interest. Then @text is the first other clause. */
static bool join_clauses(const struct client *client, char text[CORELEND_REASON_SIZE])
{
	bool found = false;

	text[0] = '\0';
	for_each_controller(controller, client, explain) {
		char clause[CORELEND_REASON_SIZE] = "";

		if (controller->ops->explain(controller->state, clause, sizeof(clause))) {
			if (!found)
				text[0] = '\0';
			append(text, found ? "; " : "");
			append(text, clause);
			found = true;
		} else if (!text[0]) {
			append(text, clause);
		}
	}
	return found;
}

void reason_write(const struct client *client, char reason[CORELEND_REASON_SIZE])
{
	const struct client_view *view = &client->view;
	char clauses[CORELEND_REASON_SIZE];

	reason[0] = '\0';
	if (client->has_other_clock) {
		append(reason,
		       "runs untuned: it is in another time namespace than the agent, and cannot tell when a decision expires");
		return;
	}
	if (is_dry_run(view))
		append(reason, "dry run: ");
	else if (view->enforced_share)
		snprintf(reason, CORELEND_REASON_SIZE,
			 "sharing, with %u of %u CPUs: ", view->enforced_share, view->cpu_limit);
	join_clauses(client, clauses);
	append(reason, clauses);
}

void reason_finalize(struct client *client)
{
	const struct corelend_counts *totals = &client->view.totals;
	char clauses[CORELEND_REASON_SIZE];

	/* Work that shows in no counter is seen only now, if the program was short. */
	if (!totals->commits && !totals->progress && !totals->calls && !is_dry_run(&client->view) &&
	    join_clauses(client, clauses))
		memcpy(client->reason, clauses, strlen(clauses) + 1);
}
