// SPDX-License-Identifier: MIT
#include "agent/controllers/search/periods.h"

#include <sys/param.h>

#include "common/units.h"

/* The oldest entries are not read, since the program may be about to overwrite them. */
#define READABLE_PERIODS (CORELEND_PERIODS - 32)

/* A period holds a pause if it is this many times the usual, and more than a preemption takes. */
#define PAUSE_FACTOR 8
#define SHORTEST_PAUSE (6 * MILLISECOND)

/* After this long the runtime is unlikely to tell the phases apart, so they are tuned as one. */
#define LONGEST_MIXTURE (50 * MILLISECOND)

static enum period_kind classify(struct period_reader *reader, const struct corelend_period *entry,
				 uint64_t duration_ns)
{
	uint64_t longest_ns = MAX(PAUSE_FACTOR * reader->usual_ns, SHORTEST_PAUSE);
	bool mixed = entry->flags & CORELEND_PERIOD_MIXED;

	reader->usual_ns = (3 * reader->usual_ns + MIN(duration_ns, longest_ns)) / 4;
	reader->mixed_ns = mixed ? reader->mixed_ns + MIN(duration_ns, SHORTEST_PAUSE) : 0;
	if (duration_ns > longest_ns || (mixed && reader->mixed_ns < LONGEST_MIXTURE))
		return PERIOD_UNCLEAR;
	return entry->phase == reader->last.phase && entry->choice == reader->last.choice ?
		       PERIOD_STEADY :
		       PERIOD_CHANGEOVER;
}

void periods_read(struct period_reader *reader, const struct section *section,
		  void (*take)(void *context, const struct logged_period *period), void *context)
{
	static struct corelend_period entries[CORELEND_PERIODS];
	uint64_t logged, unread;
	size_t first, unwrapped;
	bool lost;

	section_read(section, offsetof(struct corelend_phases, logged), &logged, sizeof(logged));
	lost = logged - reader->count > READABLE_PERIODS;
	unread = lost ? MIN(logged, READABLE_PERIODS) : logged - reader->count;
	reader->count = logged;
	if (!unread)
		return;
	first = (logged - unread) % CORELEND_PERIODS;
	unwrapped = MIN(unread, CORELEND_PERIODS - first);
	section_read(section, offsetof(struct corelend_phases, periods) + first * sizeof(*entries),
		     entries, unwrapped * sizeof(*entries));
	if (unread > unwrapped)
		section_read(section, offsetof(struct corelend_phases, periods),
			     entries + unwrapped, (unread - unwrapped) * sizeof(*entries));

	for (const struct corelend_period *entry = entries; entry < entries + unread; entry++) {
		struct logged_period period = {
			.phase = MIN(entry->phase, CORELEND_PHASES - 1),
			.choice = entry->choice,
			.ended_ns = entry->ended_ns,
			.interval.flags = entry->flags,
			.interval.duration_ns = saturating_delta(reader->last.ended_ns,
								 entry->ended_ns),
		};

		counts_accumulate(&period.interval.counts, &reader->last.totals, &entry->totals);
		period.kind = lost && entry == entries ?
				      PERIOD_LOST :
				      classify(reader, entry, period.interval.duration_ns);
		/* The first entry only marks a beginning. */
		if (reader->last.ended_ns)
			take(context, &period);
		reader->last = *entry;
	}
}
