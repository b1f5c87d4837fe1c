/* SPDX-License-Identifier: MIT */
/* What the arbiter's files have in common. */
#ifndef CORELEND_AGENT_ARBITER_PARTS_H
#define CORELEND_AGENT_ARBITER_PARTS_H

#include <sys/param.h>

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

/* Against programs' own threads, the rest of the group counts as one more user, and so has half. */
static inline unsigned int foreign_share(const struct purse *purse)
{
	return MIN(purse->foreign.cores, purse->quota.cpus / 2);
}

/* Workers get only what is idle, so @for_loans the rest of the group has all that it wants. */
static inline void refill_purses(struct arbiter *arbiter, bool for_loans)
{
	struct purse *purse;

	LIST_FOREACH(purse, &arbiter->purses, link) {
		purse->spent = for_loans ? purse->foreign.cores : foreign_share(purse);
		purse->sharers = 0;
	}
}

/* Takes one window's load, in cores. */
void follow_foreign_work(struct foreign_work *foreign, double load);

/* With @window_over, every CPU's load has just been measured. */
void share_cores(struct arbiter *arbiter, const struct topology *topology, bool window_over,
		 uint64_t now_ns);

void lend_cores(struct arbiter *arbiter, const struct topology *topology, uint64_t now_ns);
void end_loan(struct arbiter *arbiter, unsigned int cpu, const char *why);

#endif
