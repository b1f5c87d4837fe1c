/* SPDX-License-Identifier: MIT */
/*
 * Puts a client's threads where a plan says, within their own masks, and takes that back.
 * @journal is the watchdog's. Only placement_apply() needs one; the others accept NULL.
 */
#ifndef CORELEND_AGENT_PLACEMENT_H
#define CORELEND_AGENT_PLACEMENT_H

#include "common/affinity/journal.h"
#include "agent/placement/plan.h"
#include "agent/platform/platform.h"

/* The mask of the process's main thread, as it would be without corelend. */
int placement_own_mask(struct journal *journal, pid_t pid, struct corelend_cpus *own);

/* Call when a process joins, or a narrowed mask that it inherited would be taken for its own. */
void placement_admit(struct journal *journal, pid_t pid);

/*
 * Call next if it may ever be placed: its masks are noted, to compare with those that it has then.
 */
void placement_expect(struct journal *journal, const struct platform_client *client);

/*
 * Threads that hold a slot in @tasks are the plan's working threads, and the others may use all of
 * its CPUs. Call it again from time to time, for the threads and children that have been born
 * since. On failure, platform.error says why.
 */
int placement_apply(struct journal *journal, struct platform *platform,
		    const struct platform_client *client, const struct plan *plan,
		    const struct corelend_task_sample *tasks, size_t task_count);

void placement_withdraw(struct journal *journal, pid_t pid);

/* Withdraws, for a process that leaves. */
void placement_dismiss(struct journal *journal, pid_t pid);

#endif
