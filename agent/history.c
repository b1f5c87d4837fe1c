// SPDX-License-Identifier: MIT
#include "agent/history.h"

#include <stdlib.h>
#include <string.h>

#include "common/cpus.h"
#include "common/units.h"

/* The marks' spacing at first: a little under the shortest trial. */
#define FIRST_SPACING (5 * MILLISECOND)

void history_free(struct history *history)
{
	for (size_t member = 0; member < MARK_MEMBERS; member++)
		free(history->columns[member]);
	for (size_t index = 0; index < HISTORY_DECISIONS; index++)
		free(history->decisions[index]);
}

struct mark history_mark(const struct history *history, unsigned int index)
{
	uint64_t members[MARK_MEMBERS];
	struct mark mark;

	for (size_t member = 0; member < MARK_MEMBERS; member++)
		members[member] = history->columns[member] ? history->columns[member][index] : 0;
	memcpy(&mark, members, sizeof(mark));
	return mark;
}

static void set_mark(struct history *history, unsigned int index, struct mark mark)
{
	uint64_t members[MARK_MEMBERS];

	memcpy(members, &mark, sizeof(mark));
	for (size_t member = 0; member < MARK_MEMBERS; member++) {
		if (members[member] && !history->columns[member])
			history->columns[member] = calloc(HISTORY_MARKS, sizeof(uint64_t));
		if (history->columns[member])
			history->columns[member][index] = members[member];
	}
}

static uint64_t last_marked_ns(const struct history *history)
{
	return history->mark_count ? history_mark(history, history->mark_count - 1).age_ns : 0;
}

/* Totals lose nothing by this: the readings that remain are the means of those that went. */
static void thin(struct history *history)
{
	for (unsigned int index = 0; index < HISTORY_MARKS / 2; index++)
		set_mark(history, index, history_mark(history, 2 * index + 1));
	history->mark_count = HISTORY_MARKS / 2;
	history->thinnings++;
}

void history_sample(struct history *history, const struct corelend_counts *totals, uint64_t age_ns)
{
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
	if (saturating_delta(last_marked_ns(history), age_ns) >> history->thinnings < FIRST_SPACING)
		return;
	set_mark(history, history->mark_count++, history->latest);
	if (history->mark_count == HISTORY_MARKS)
		thin(history);
}

void history_count_regions(struct history *history, uint64_t regions)
{
	history->latest.regions = regions;
	if (history->mark_count && last_marked_ns(history) == history->latest.age_ns)
		set_mark(history, history->mark_count - 1, history->latest);
}

void history_decide(struct history *history, const struct corelend_decision *decision,
		    const char *reason)
{
	struct past_decision *past =
		history->decision_count ?
			history->decisions[(history->decision_count - 1) % HISTORY_DECISIONS] :
			NULL;
	struct past_decision **oldest =
		&history->decisions[history->decision_count % HISTORY_DECISIONS];
	size_t reason_size = strlen(reason) + 1;
	char cpus[CPUS_TEXT_SIZE];

	cpus_format(&decision->lent_cpus, cpus, sizeof(cpus));
	if (past && !strcmp(past->reason, reason) && !strcmp(past->lent_cpus, cpus) &&
	    !memcmp(&past->knobs, &decision->knobs, sizeof(past->knobs)))
		return;
	past = malloc(sizeof(*past) + reason_size + strlen(cpus) + 1);
	if (!past)
		return;
	*past = (struct past_decision){ .made = history->latest, .knobs = decision->knobs };
	memcpy(past->reason, reason, reason_size);
	past->lent_cpus = memcpy(past->reason + reason_size, cpus, strlen(cpus) + 1);
	free(*oldest);
	*oldest = past;
	history->decision_count++;
}
