/* SPDX-License-Identifier: MIT */
/* What the arbiter's files have in common. */
#ifndef CORELEND_AGENT_ARBITER_PARTS_H
#define CORELEND_AGENT_ARBITER_PARTS_H

#include "agent/arbiter.h"

#define for_each_purse(purse, borrower)                                 \
	for (struct purse *const *place = (borrower)->purses, *(purse); \
	     place < (borrower)->purses + QUOTA_LEVELS && ((purse) = *place); place++)

/* Whether every quota over the borrower has more than what is spent of it. */
static inline bool can_afford(const struct borrower *borrower)
{
	for_each_purse(purse, borrower)
		if (purse->spent >= purse->quota.cpus)
			return false;
	return true;
}

static inline void spend(const struct borrower *borrower, int cores)
{
	for_each_purse(purse, borrower)
		purse->spent += cores;
}

static inline void refill_purses(struct arbiter *arbiter)
{
	struct purse *purse;

	LIST_FOREACH(purse, &arbiter->purses, link)
		purse->spent = purse->sharers = 0;
}

/* With @window_over, every CPU's load has just been measured. */
void share_cores(struct arbiter *arbiter, const struct topology *topology, bool window_over,
		 uint64_t now_ns);

void lend_cores(struct arbiter *arbiter, const struct topology *topology, uint64_t now_ns);
void end_loan(struct arbiter *arbiter, unsigned int cpu, const char *why);

#endif
