// SPDX-License-Identifier: MIT
#include "agent/history.h"

#include <stdio.h>
#include <string.h>

#include "agent/units.h"

/* The marks' spacing at first: a little under the shortest trial. */
#define FIRST_SPACING (5 * MILLISECOND)

/* Totals lose nothing by this: the readings that remain are the means of those that went. */
static void thin(struct history *history)
{
	for (unsigned int index = 0; index < HISTORY_MARKS / 2; index++)
		history->marks[index] = history->marks[2 * index + 1];
	history->mark_count = HISTORY_MARKS / 2;
	history->thinnings++;
}

void history_sample(struct history *history, const struct corelend_counts *totals, uint64_t age_ns)
{
	uint64_t marked_ns = history->mark_count ? history->marks[history->mark_count - 1].age_ns :
						   0;

	history->latest = (struct mark){
		.age_ns = age_ns,
		.progress = totals->progress,
		.updates = totals->updates,
		.commits = totals->commits,
		.aborts = totals->aborts,
		.regions = history->latest.regions,
		.calls = totals->calls,
		.calls_committed = totals->calls_committed,
	};
	if (advance(marked_ns, age_ns) >> history->thinnings < FIRST_SPACING)
		return;
	history->marks[history->mark_count++] = history->latest;
	if (history->mark_count == HISTORY_MARKS)
		thin(history);
}

void history_count_regions(struct history *history, uint64_t regions)
{
	struct mark *last = &history->marks[advance(1, history->mark_count)];

	history->latest.regions = regions;
	if (last->age_ns == history->latest.age_ns)
		last->regions = regions;
}

void history_decide(struct history *history, const struct corelend_decision *decision,
		    const char *reason)
{
	struct past_decision *past =
		&history->decisions[(history->decision_count - 1) % HISTORY_DECISIONS];

	if (history->decision_count && !strcmp(past->reason, reason) &&
	    !memcmp(&past->decision, decision, sizeof(*decision)))
		return;
	past = &history->decisions[history->decision_count++ % HISTORY_DECISIONS];
	past->made = history->latest;
	past->decision = *decision;
	snprintf(past->reason, sizeof(past->reason), "%s", reason);
}
