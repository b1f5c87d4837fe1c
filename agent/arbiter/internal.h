/* SPDX-License-Identifier: MIT */
/* What the arbiter's files have in common. */
#ifndef CORELEND_AGENT_ARBITER_INTERNAL_H
#define CORELEND_AGENT_ARBITER_INTERNAL_H

#include <sys/param.h>

#include "agent/arbiter/arbiter.h"

#define for_each_cgroup_quota(cgroup_quota, client)                                        \
	for (struct cgroup_quota *const *place = (client)->cgroup_quotas, *(cgroup_quota); \
	     place < (client)->cgroup_quotas + QUOTA_LEVELS && ((cgroup_quota) = *place); place++)

/* Whether every quota over the client has more than what is spent of it. */
static inline bool can_afford(const struct arbiter_client *client)
{
	for_each_cgroup_quota(cgroup_quota, client)
		if (cgroup_quota->spent >= cgroup_quota->quota.cpus)
			return false;
	return true;
}

static inline void spend(const struct arbiter_client *client, int cores)
{
	for_each_cgroup_quota(cgroup_quota, client)
		cgroup_quota->spent += cores;
}

/* Against programs' own threads, the rest of the group counts as one more user, and so has half. */
static inline unsigned int foreign_share(const struct cgroup_quota *cgroup_quota)
{
	return MIN(cgroup_quota->foreign.cores, cgroup_quota->quota.cpus / 2);
}

/* Workers get only what is idle, so @for_loans the rest of the group has all that it wants. */
static inline void reset_quotas(struct arbiter *arbiter, bool for_loans)
{
	struct cgroup_quota *cgroup_quota;

	LIST_FOREACH(cgroup_quota, &arbiter->cgroup_quotas, link) {
		cgroup_quota->spent = for_loans ? cgroup_quota->foreign.cores :
						  foreign_share(cgroup_quota);
		cgroup_quota->sharers = 0;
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
