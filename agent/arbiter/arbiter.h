/* SPDX-License-Identifier: MIT */
/*
 * Decides who gets which cores: shares for parallel programs, and loans of what is still idle for
 * serial ones. Pure: samples in, numbers and sets of CPUs out.
 */
#ifndef CORELEND_AGENT_ARBITER_ARBITER_H
#define CORELEND_AGENT_ARBITER_ARBITER_H

#include <corelend/counters.h>
#include <corelend/decision.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#include "common/learn/gain.h"
#include "common/cgroup.h"
#include "common/topology.h"

/* Evidence that other work wants a CPU, or that a program is waiting for one. */
struct pressure {
	int64_t level_ns;
	bool relieved;
};

/**
 * struct arbiter_user - a user, among whom cores are divided before they are among clients; zero it
 * @lent: how many its clients have on loan
 * @most_lent: the most that one of them has, as of the start of the round
 * @shared: how many they have been dealt, while shares are worked out
 * @served_ns: when one of them was last lent a core
 */
struct arbiter_user {
	unsigned int lent, most_lent, shared;
	uint64_t served_ns;
};

/* How many cores other work wants, and for how many windows running its load has said otherwise. */
struct foreign_work {
	unsigned int cores;
	int trend;
};

/**
 * struct cgroup_quota - a cgroup's quota, which all the consumers under it draw on
 * @link: in the arbiter's list
 * @quota: as last read
 * @holders: how many consumers are under it
 * @spent: scratch: how many of its CPUs are taken
 * @sharers: scratch: how many of the holders are busy and parallel
 * @window: the reading since which the load is being measured
 * @own_ns: how long the holders have run since then
 * @foreign: what the group's other processes want of it
 */
struct cgroup_quota {
	LIST_ENTRY(cgroup_quota) link;
	struct quota quota;
	unsigned int holders, spent, sharers;
	struct quota window;
	double own_ns;
	struct foreign_work foreign;
};

/**
 * struct consumer - a client, as the arbiter sees it
 * @link: in the arbiter's list
 * @arbiter_user: its user
 * @cgroup_quotas: the quotas over it, ending at the first NULL; see arbiter_set_quotas()
 * @allowed: set by the caller, as is everything down to @gain: the CPUs that it may use
 * @wanted: the most cores that it can borrow, 0 while it makes no calls
 * @home: the CPU on which it makes them
 * @waited_ns: added to: how long its calling threads have waited for a CPU
 * @ran_ns: added to: how long those and its workers have run
 * @dry: it will not use a loan, and so takes nothing from those that would
 * @parallel: how many cores its threads could use; 0 if they are idle or cannot be limited
 * @lockstep: they wait for each other, so that a core shared with any other work slows them all
 * @cpu_ns: how long they have run, while @parallel
 * @clocked_ns: when that was read
 * @gain: what was measured of it
 * @lent: result: the loan
 * @crowding: the pressure that its waits amount to
 * @reclaimed: result: why it last lost a core, or NULL if it has gained one since
 * @share: result: how many cores it can count on, from 1 to @parallel; 0 while it takes no part
 * @bound: result: others need the rest, so it is to keep to @share
 * @assured: result: the CPU time that @share is good for, in cores, when programs outnumber them
 * @share_cpus: result: where its threads would be in nobody's way; may be fewer than @share
 * @sharing: see share.c
 */
struct consumer {
	TAILQ_ENTRY(consumer) link;
	struct arbiter_user *arbiter_user;
	struct cgroup_quota *cgroup_quotas[QUOTA_LEVELS];

	struct corelend_cpus allowed;
	unsigned int wanted, home;
	uint64_t waited_ns, ran_ns;
	bool dry;
	unsigned int parallel;
	bool lockstep;
	uint64_t cpu_ns, clocked_ns;
	struct gain_curve gain;

	struct corelend_cpus lent;
	struct pressure crowding;
	const char *reclaimed;
	unsigned int share;
	bool bound;
	double assured;
	struct corelend_cpus share_cpus;

	struct sharing {
		uint64_t cpu_ns, measured_ns;
		double load; /* in cores; negative until it is measured */
		bool busy;
		unsigned int parallel;
		struct corelend_cpus allowed;
		struct foreign_work foreign; /* on the CPUs that it competes for */
		uint64_t due_more_ns; /* since when it has been dealt more than its share */
		struct consumer *next; /* the rest is scratch */
		unsigned int dealt, cursor;
		double worth;
	} sharing;
};

struct arbiter_cpu {
	struct corelend_cpu_sample previous;
	struct pressure pressure;
	uint64_t borrowed_ns, working_ns, spare_ns;
	double load;
	bool occupied, unproven;
	struct consumer *holder;
	uint64_t lent_ns;
};

/**
 * struct arbiter - see arbiter_init()
 * @consumers: oldest first
 * @cgroup_quotas: those that a consumer is under
 * @barred: set by the caller: CPUs that are never lent
 * @most_per_user: set by the caller: the most that one has on loan, or 0 for no limit
 * @vacant: set by the caller for one round: just now, only consumers and the agent were runnable
 * @idle: result: the CPUs that nothing but workers use
 * @loans: result: how many are lent
 * @shares: result: how many consumers have one
 * @online: result: the CPUs in the latest sample
 * @wanted: those that other work uses
 * @previous_ns: the last round
 * @window_ns: when the window over which loads are measured began
 * @reshare: a consumer has left since the shares were worked out
 * @cpus: by number
 */
struct arbiter {
	TAILQ_HEAD(, consumer) consumers;
	LIST_HEAD(, cgroup_quota) cgroup_quotas;
	struct corelend_cpus barred;
	unsigned int most_per_user;
	bool vacant;
	struct corelend_cpus idle;
	unsigned int loans, shares;
	struct corelend_cpus online, wanted;
	uint64_t previous_ns, window_ns;
	bool reshare;
	struct arbiter_cpu cpus[CORELEND_MAX_CPUS];
};

/* Of an arbiter that is zeroed. */
void arbiter_init(struct arbiter *arbiter);
void arbiter_add(struct arbiter *arbiter, struct consumer *consumer,
		 struct arbiter_user *arbiter_user);
void arbiter_remove(struct arbiter *arbiter, struct consumer *consumer);

/* Says which quotas the consumer is under now. */
void arbiter_set_quotas(struct arbiter *arbiter, struct consumer *consumer,
			const struct quotas *quotas);

/* How many CPUs of its quotas the processes that are no consumers leave a parallel one. */
unsigned int arbiter_quota_left(const struct consumer *consumer);

/*
 * Notes that since the last round a consumer's worker, or its own thread, ran on @cpu.
 * The agent counts as a worker.
 */
void arbiter_note_task(struct arbiter *arbiter, unsigned int cpu, uint64_t run_ns, bool worker);

/* Takes the round's samples, by CPU, and updates every share and loan. CPUs from @end on have none. */
void arbiter_round(struct arbiter *arbiter, const struct topology *topology,
		   const struct corelend_cpu_sample *samples, unsigned int end, uint64_t now_ns);

/* Why the last round left a consumer that wanted a core without one, as a clause. */
const char *arbiter_why_no_loan(const struct arbiter *arbiter, const struct consumer *consumer);

/* Has the next round choose every loan afresh, as when the topology has changed. */
void arbiter_recall_loans(struct arbiter *arbiter);

#endif
