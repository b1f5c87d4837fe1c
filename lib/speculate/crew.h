/* SPDX-License-Identifier: MIT */
/* The program's workers, one to each lent core, and the jobs that they hold. */
#ifndef CORELEND_SPECULATE_CREW_H
#define CORELEND_SPECULATE_CREW_H

#include <corelend/channel.h>

#include "lib/speculate/affinity.h"
#include "lib/speculate/commit.h"
#include "lib/speculate/spawn.h"

/* How long a sleeping worker may take to start a job, where an idle core is halted. */
#define WAKING_NS (300 * MICROSECOND)

/**
 * struct attempt - the program's record of a job
 * @call: the number of the next call that it predicts; 0 once it is settled
 * @calls: how many it predicts in all
 * @job: its number in the mailbox
 * @submitted: the lane held a job when crew_load() last looked, or has been given one since
 * @rehearsal: its calls are not to be committed; @call is the first of the job that follows it
 * @queued: other jobs were under way when it was dispatched
 * @commit: how far its calls are committed
 * @donation: outlasts the job and the worker, since only some calls may use the allocator
 * @records: for each of its calls, the function's
 */
struct attempt {
	uint64_t call;
	uint32_t calls;
	uint32_t job;
	bool submitted;
	bool rehearsal;
	bool queued;
	struct commit commit;
	struct donation donation;
	struct corelend_function *records[MOST_CALLS];
};

/* A lent core. Its worker is started when there is first a job for it. */
struct member {
	int cpu;
	uint64_t busy_ns; /* see crew_reckon() */
	uint64_t restart_after_ns;
	uint64_t frozen_epoch;
	struct worker_process process;
	struct corelend_slot *slot;
	struct attempt attempts[LANES];
};

struct crew {
	size_t count;
	struct corelend_cpus
		mask; /* the program's since before any worker; empty if it is placed */
	struct affinity affinity;
	uint64_t stay_until_ns;
	size_t dying_count;
	pid_t dying[CORELEND_MAX_CPUS];
	struct member members[CORELEND_MAX_CPUS];
};

/* Makes the members those of @lent that the program may run on, and clears away dead workers. */
void crew_update(struct crew *crew, const struct corelend_cpus *lent, bool placed);

/* Ends every worker, and waits until it has been reaped. */
void crew_dismiss(struct crew *crew);

/* Moves the program off a lent core, if it is on one. Its affinity is the same afterwards. */
void crew_step_aside(struct crew *crew, uint64_t now_ns);

enum corelend_obstacle crew_start(struct member *member);

/* Works out how long each member needs for the jobs that it holds, if calls take @call_ns. */
void crew_reckon(struct crew *crew, uint64_t now_ns, uint64_t call_ns);

/* Returns how many jobs the member holds, counting from the oldest that is not yet done with. */
size_t crew_load(struct member *member);

/* The lowest, whose memory is likeliest to be warm. crew_load() must have been below LANES. */
size_t crew_free_lane(const struct member *member);

void crew_submit(struct member *member, size_t lane);
bool crew_started(const struct member *member, const struct attempt *attempt);
bool crew_finished(const struct member *member, const struct attempt *attempt);
bool crew_sleeps(const struct member *member);
bool crew_ended(const struct member *member);

/* These enclose a commit. The first returns false if the worker has ended and its results are gone. */
bool crew_begin_reading(const struct member *member);
void crew_end_reading(const struct member *member);

/* Ends an attempt, and stops its job if that is unfinished. Its remaining calls had @failure. */
void crew_settle(struct member *member, struct attempt *attempt, enum corelend_failure failure);

#endif
