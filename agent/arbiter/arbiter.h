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
 * @shared: how many they have been allocated, while shares are worked out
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
 * struct cgroup_quota - a cgroup's quota, which all the clients under it draw on
 * @link: in the arbiter's list
 * @quota: as last read
 * @holders: how many clients are under it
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
 * struct cpu_demand - what a client's controllers ask for
 * @workers: the most idle cores that it can borrow
 * @threads: how many cores its own threads could use; 0 if they are idle or cannot be limited
 * @lockstep: they wait for each other, so that a core shared with any other work slows them all
 * @prelude: it is likely to start threads soon, so a search for loops would not pay
 * @gain: its measured speed by number of cores
 */
struct cpu_demand {
	unsigned int workers, threads;
	bool lockstep, prelude;
	struct gain_curve gain;
};

/**
 * struct cpu_grant - what the arbiter gives a client
 * @lent: the idle cores for its workers
 * @reclaimed: why it last lost one, or NULL if it has gained one since
 * @share: how many cores its threads can count on, from 1 to their demand; 0 while they are idle
 * @enforced: other programs need the rest, so it must keep to @share
 * @assured: the CPU time that @share is worth, in cores, when programs outnumber the cores
 * @share_cpus: where its threads would be in nobody's way; may be fewer than @share
 */
struct cpu_grant {
	struct corelend_cpus lent;
	const char *reclaimed;
	unsigned int share;
	bool enforced;
	double assured;
	struct corelend_cpus share_cpus;
};

/**
 * struct arbiter_client - a client, as the arbiter sees it
 * @link: in the arbiter's list
 * @user: its user
 * @cgroup_quotas: the quotas over it, ending at the first NULL; see arbiter_set_quotas()
 * @demand: set by the caller, as is everything down to @clocked_ns
 * @allowed: the CPUs that it may use
 * @home: the CPU of the thread that wants workers
 * @waited_ns: added to: how long that thread has waited for a CPU
 * @ran_ns: added to: how long it and the workers have run
 * @dry: it will not use a loan, and so takes nothing from those that would
 * @cpu_ns: how long the process has run, while it demands cores for its threads
 * @clocked_ns: when that was read
 * @grant: the result
 * @crowding: the pressure that its waits amount to
 * @sharing: see share.c
 */
struct arbiter_client {
	TAILQ_ENTRY(arbiter_client) link;
	struct arbiter_user *user;
	struct cgroup_quota *cgroup_quotas[QUOTA_LEVELS];

	struct cpu_demand demand;
	struct corelend_cpus allowed;
	unsigned int home;
	uint64_t waited_ns, ran_ns;
	bool dry;
	uint64_t cpu_ns, clocked_ns;

	struct cpu_grant grant;
	struct pressure crowding;

	struct sharing {
		uint64_t cpu_ns, measured_ns;
		double load; /* in cores; negative until it is measured */
		bool busy;
		unsigned int parallel;
		struct corelend_cpus allowed;
		struct foreign_work foreign; /* on the CPUs that it competes for */
		uint64_t due_more_ns; /* since when it has been allocated more than its share */
		struct arbiter_client *next; /* the rest is scratch */
		unsigned int allocated, cursor;
		double worth;
	} sharing;
};

struct arbiter_cpu {
	struct corelend_cpu_sample previous;
	struct pressure pressure;
	uint64_t borrowed_ns, working_ns, spare_ns;
	double load;
	bool occupied, unproven, claimed;
	struct arbiter_client *holder;
	uint64_t lent_ns;
};

/**
 * struct arbiter - see arbiter_init()
 * @clients: oldest first
 * @cgroup_quotas: those that a client is under
 * @barred: set by the caller: CPUs that are never lent
 * @most_per_user: set by the caller: the most that one has on loan, or 0 for no limit
 * @vacant: set by the caller for one round: just now, only clients and the agent were runnable
 * @idle: result: the CPUs that nothing but workers use
 * @loans: result: how many are lent
 * @shares: result: how many clients have one
 * @online: result: the CPUs in the latest sample
 * @wanted: those that other work uses
 * @previous_ns: the last round
 * @window_ns: when the window over which loads are measured began
 * @reshare: a client has left since the shares were worked out
 * @cpus: by number
 */
struct arbiter {
	TAILQ_HEAD(, arbiter_client) clients;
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
void arbiter_add(struct arbiter *arbiter, struct arbiter_client *client, struct arbiter_user *user);
void arbiter_remove(struct arbiter *arbiter, struct arbiter_client *client);

/* Says which quotas the client is under now. */
void arbiter_set_quotas(struct arbiter *arbiter, struct arbiter_client *client,
			const struct quotas *quotas);

/* How many CPUs of its quotas the processes that are no clients leave a parallel one. */
unsigned int arbiter_quota_left(const struct arbiter_client *client);

/*
 * Notes that since the last round a client's worker, or its own thread, ran on @cpu.
 * The agent counts as a worker.
 */
void arbiter_note_task(struct arbiter *arbiter, unsigned int cpu, uint64_t run_ns, bool worker);

/* Notes that other work has been runnable on a lent CPU for longer than a wake-up takes. */
void arbiter_note_wanted(struct arbiter *arbiter, unsigned int cpu);

/*
 * Takes the round's samples, by CPU, and updates every share and loan. CPUs from @end on have none.
 */
void arbiter_round(struct arbiter *arbiter, const struct topology *topology,
		   const struct corelend_cpu_sample *samples, unsigned int end, uint64_t now_ns);

/* Why the last round left a client that wanted a core without one, as a clause. */
const char *arbiter_why_no_loan(const struct arbiter *arbiter, const struct arbiter_client *client);

/* Has the next round choose every loan afresh, as when the topology has changed. */
void arbiter_recall_loans(struct arbiter *arbiter);

#endif
