/* SPDX-License-Identifier: MIT */
/*
 * What Linux does to an affinity mask behind its owner's back.
 *
 * - A cpuset's new CPUs can be read at once, but its threads get them one by one, some time later.
 * - Linux 6.1 then gives each the whole cpuset. Since 6.2 each gets what it has in common with the
 *   mask that was last set for it by the system call, which nobody can read back. The module's
 *   narrowing does not count as that.
 * - A CPU that goes offline vanishes from sched_getaffinity() well before it does from a cpuset.
 * - A thread that is left with no CPU gets the whole cpuset.
 *
 * So one reading of a mask and a cpuset never proves that somebody chose that mask.
 */
#ifndef CORELEND_AGENT_MASK_H
#define CORELEND_AGENT_MASK_H

#include "common/cpus.h"

/* All ones: the mask to ask for so as to follow the cpuset, however that grows. */
extern const struct corelend_cpus mask_of_everything;

/* What a thread that asked for @wish is left with in @cpuset. */
struct corelend_cpus mask_within(const struct corelend_cpus *wish,
				 const struct corelend_cpus *cpuset);

bool mask_is_inside(const struct corelend_cpus *mask, const struct corelend_cpus *cpuset);

/* Whether a thread that asked for @wish would have @mask, CPUs outside @cpuset aside. */
bool mask_stems_from(const struct corelend_cpus *mask, const struct corelend_cpus *wish,
		     const struct corelend_cpus *cpuset);

/* Unlike sched_getaffinity() it shows offline CPUs too, but is far slower. */
bool mask_read_whole(pid_t tid, struct corelend_cpus *mask);

#endif
