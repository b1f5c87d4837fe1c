/* SPDX-License-Identifier: MIT */
/* What was decided for a client and what it did meanwhile, in bounded space. Pure. */
#ifndef CORELEND_AGENT_HISTORY_H
#define CORELEND_AGENT_HISTORY_H

#include <corelend/counters.h>
#include <corelend/decision.h>
#include <stddef.h>
#include <stdint.h>

/* Room for two searches of the greatest length, and what lies between them. */
#define HISTORY_DECISIONS 48

/* Between half this many and all of them span a client's life: a point for every few pixels. */
#define HISTORY_MARKS 128

/* A client's totals, @age_ns after it joined. Two of them make a reading. */
struct mark {
	uint64_t age_ns;
	uint64_t progress, updates, commits, aborts, regions, calls, calls_committed;
};

#define MARK_MEMBERS (sizeof(struct mark) / sizeof(uint64_t))

/* @lent_cpus, as a list, lies behind @reason in the same block. */
struct past_decision {
	struct mark made;
	struct corelend_knobs knobs;
	const char *lent_cpus;
	char reason[];
};

/**
 * struct history - one client's past; zero it to start
 * @latest: the last sample
 * @columns: samples about evenly spaced over its whole life, oldest first: see history_mark().
 *           There is one for each member of a mark, or NULL while that has always been 0
 * @mark_count: how many
 * @thinnings: how often every other mark has been dropped, which doubles their spacing
 * @decisions: decision n is at n % HISTORY_DECISIONS
 * @decision_count: how many were ever made
 */
struct history {
	struct mark latest;
	uint64_t *columns[MARK_MEMBERS];
	unsigned int mark_count, thinnings;
	struct past_decision *decisions[HISTORY_DECISIONS];
	size_t decision_count;
};

void history_free(struct history *history);

/* @index is below history.mark_count. */
struct mark history_mark(const struct history *history, unsigned int index);

/* Notes the client's totals, @age_ns after it joined. */
void history_sample(struct history *history, const struct corelend_counts *totals, uint64_t age_ns);

/* Adds the total of OpenMP regions to the last sample. They are read later in a round. */
void history_count_regions(struct history *history, uint64_t regions);

/* Notes that a decision came into force at the last sample. A repeat of the last one is ignored. */
void history_decide(struct history *history, const struct corelend_decision *decision,
		    const char *reason);

#endif
