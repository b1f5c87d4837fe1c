/* SPDX-License-Identifier: MIT */
/* A thread's descriptor, which also describes the transaction that it is running. */
#ifndef CORELEND_TM_THREAD_H
#define CORELEND_TM_THREAD_H

#include "lib/tm/vector.h"
#include "lib/tm/write_set.h"

struct tm_backend;

/* Filled by _ITM_beginTransaction(). */
struct tm_registers {
	uintptr_t stack;
	uintptr_t callee_saved[6];
	uintptr_t return_address;
};

/* Where a transaction that can be rolled back began: registers, and marks in the logs. */
struct tm_checkpoint {
	struct tm_registers registers;
	size_t undo_mark;
	size_t action_mark;
	size_t exception_mark;
	uint32_t depth;
	uint32_t catches;
	uint32_t uncaught;
};

/* How the barriers reach memory. */
enum tm_access {
	/* Nothing can conflict: the thread is alone, holds the lock or is in hardware. */
	TM_DIRECT,
	/* Reads are checked against ownership records. */
	TM_BY_VERSION,
	/* Reads are checked against NOrec's sequence lock. */
	TM_BY_VALUE,
	/* One of the last two, but reads must first look in the write set. */
	TM_BUFFERED,
};

enum tm_fast_path {
	/* The thread must call tm_admission_ask(). */
	TM_FAST_PATH_NONE,
	/* It may run transactions on the current back end. */
	TM_FAST_PATH_SHARED,
	/* No other thread is in a transaction or has its flag set. */
	TM_FAST_PATH_ALONE,
};

/**
 * struct tm_presence - what other threads watch; see admission.h
 * @epoch: odd while the thread attempts a transaction, and different for each attempt
 * @snapshot: the time at which all its reads were valid, on the back end's clock, or TM_NEVER while
 *            it does not speculate
 * @fast_path: an enum tm_fast_path, written under the admission lock
 * @unfenced: it opens its epoch without a fence, and whoever clears @fast_path must supply one
 * @watched: somebody sleeps until @epoch changes
 */
struct tm_presence {
	uint64_t snapshot;
	uint32_t epoch;
	uint32_t fast_path;
	bool unfenced;
	bool watched;
} cache_aligned;

/**
 * struct tm_admission - the thread's slot or place in the queue, under the admission lock
 * @slot: the entry that names the thread in the table of slots, or NULL
 * @admitted_ns: when its time slice began
 * @swept_epoch: its epoch at the last search for idle threads
 * @watched_epoch: its epoch when the first waiter last found it idle
 * @idle_epoch: its epoch when it last lost its slot for being idle
 * @preemptions: how many times it has taken a slot without queueing, since it was last idle
 * @futex: changes when the thread, in the queue, should look again
 * @queued: it is waiting for a slot
 * @waking: it was given a slot in its sleep, and its time slice has yet to begin
 * @next: in the queue, or among the spare descriptors
 */
struct tm_admission {
	struct tm_thread **slot;
	uint64_t admitted_ns;
	uint32_t swept_epoch;
	uint32_t watched_epoch;
	uint32_t idle_epoch;
	uint32_t preemptions;
	uint32_t futex;
	bool queued;
	bool waking;
	struct tm_thread *next;
} cache_aligned;

/**
 * struct tm_contention - what SwissTM's contention manager shows to other threads
 * @birth: 0 in the first phase, and then smaller for the older transaction
 * @doomed: an older transaction wants a lock that this one holds
 */
struct tm_contention {
	uint64_t birth;
	bool doomed;
} cache_aligned;

/**
 * struct tm_sampler - counting and sampling; see sampling.c
 * @counts: the thread's counters in the channel
 * @site: where in the code the latest transaction began
 * @site_commits: the one among @counts for that site
 * @page: the channel's decision page
 * @sequence: the sequence of that page that the thread has acted on
 * @known_sites: a bit for each bucket of sites that the thread has been to in its phase
 * @countdown: transactions until the next check
 * @postponed: transactions from that check to the next sample
 * @stride: the most transactions between two checks
 * @checked_ns: when the last check was
 * @check_gap: what @countdown was set to then
 * @sampled: the running transaction is a sample
 * @wrote: it has stored outside its own stack, or become irrevocable
 * @weight: how many updates it stands for if it @wrote
 * @gap: transactions from the last sample to the next
 * @mean_gap: what @gap is drawn around
 * @suspicion: how many more samples must write nothing to show that it is polling, or 0
 * @polls: how many samples in a row have found it polling
 * @sample_ns: when the last sample began
 * @steady_ns: since when it has seen no new site, no change of configuration and no polling
 * @switches: tm_switches at the last check
 * @footprint: a hash of the addresses that the transaction has read
 * @last_footprint: that of the last sample, or 0 if it wrote
 */
struct tm_sampler {
	struct corelend_counts *counts;
	uintptr_t site;
	__u64 *site_commits;
	const struct corelend_decision_page *page;
	uint32_t sequence;
	uint32_t known_sites;
	uint32_t countdown;
	bool sampled;
	bool wrote;
	uint32_t weight;
	uint32_t gap;
	uint32_t mean_gap;
	uint32_t suspicion;
	uint32_t polls;
	uint64_t sample_ns;
	uint64_t footprint;
	uint64_t last_footprint;
	uint32_t postponed;
	uint32_t stride;
	uint32_t check_gap;
	uint64_t checked_ns;
	uint64_t steady_ns;
	uint64_t switches;
};

/**
 * struct tm_window - what a thread knows of its own phase; see phases.c
 * @began_ns: when the window began
 * @commits: the thread's commits by site until then
 * @phase: the number of the phase that the thread last entered
 * @mix: that phase's, or 0 before it has entered one
 * @doubtful_mix: the last window's, if that did not agree with @mix; otherwise 0
 * @doubts: how many such windows there have been in a row
 */
struct tm_window {
	uint64_t began_ns;
	__u64 commits[CORELEND_SITES];
	uint32_t phase;
	uint32_t mix;
	uint32_t doubtful_mix;
	uint32_t doubts;
};

/* The addresses from @start on, @size of them. */
struct tm_range {
	uintptr_t start;
	size_t size;
};

/* The latest clones that a thread has looked up, as of a sequence of the directory in clones.c. */
#define TM_CACHED_CLONES 16

struct tm_cached_clone {
	const void *original;
	void *clone;
	uint32_t sequence;
};

/* Other threads may hold a pointer to it at any time, so it is reused but never freed. */
struct tm_thread {
	/* The nesting depth, 0 outside transactions. */
	uint32_t depth;
	enum tm_access access;
	/* Uninstrumented with nothing logged: the commit has only to count, and to unlock. */
	bool bare;
	/* This transaction holds the admission lock, which keeps all others out. */
	bool serial;
	/* It has seen a commit that older transactions may not know of yet. */
	bool saw_recent;
	bool wrote_in_place;
	uint32_t properties;
	/* NULL when alone. */
	const struct tm_backend *backend;

	/* tm_switches, as it was when the thread last ended a transaction that must quiesce. */
	uint64_t switches;
	/* That transaction's back end answers waiters. */
	bool may_ask;
	/* A time on the orecs' clock, and on NOrec's, that no running transaction is older than. */
	uint64_t settled_version;
	uint64_t settled_sequence;
	/*
	 * A read accepts the versions below this without further ado. A thread that is waiting for
	 * the transaction sets it to 0, which asks it to bring its snapshot up to date.
	 */
	uint64_t version_limit;
	struct tm_vector version_reads;
	struct tm_vector value_reads;

	struct tm_sampler sampler;

	/* Frames below @stack_top came into being inside the transaction. */
	uintptr_t stack_top;
	uintptr_t stack_end;
	struct tm_range newest_block;
	/* Covers every block that the transaction has allocated. */
	struct tm_range all_blocks;

	struct tm_vector checkpoints;
	struct tm_vector undo;
	struct tm_vector actions;
	struct tm_vector orec_locks;
	struct tm_vector write_locks;
	struct tm_write_set writes;

	/* C++: exceptions made here, open handlers, and the one that is leaving the transaction. */
	struct tm_vector exceptions;
	uint32_t catches;
	void *leaving_exception;
	uint32_t *uncaught;

	/* Restarts of the running transaction. */
	uint32_t restarts;
	/* The size of @version_reads when the attempt last did what such a thread asked. */
	size_t answered_size;
	/* For htm: it did not take the global lock. For hybrid: it did. */
	bool in_hardware;
	bool excludes_hardware;
	/* For hybrid: how often hardware has aborted it without giving a cause. */
	uint32_t hardware_faults;
	uint64_t id;
	uint64_t random;
	struct tm_window window;
	struct tm_cached_clone clones[TM_CACHED_CLONES];

	struct tm_presence presence;
	struct tm_admission admission;
	struct tm_contention contention;
};

/* NULL until the thread's first transaction. */
extern __thread struct tm_thread *tm_self;

/* Gives the calling thread its descriptor, or in the child of a fork, new counters. */
struct tm_thread *tm_thread_attach(void);

/* In the child of a fork, where another thread may have left the spare descriptors in disorder. */
void tm_threads_reset(void);

/* Marsaglia's xorshift. */
static inline uint32_t tm_random(struct tm_thread *self)
{
	self->random ^= self->random << 13;
	self->random ^= self->random >> 7;
	self->random ^= self->random << 17;
	return self->random >> 32;
}

static inline void tm_set_snapshot(struct tm_thread *self, uint64_t time)
{
	/* The validation or write-back before the time; pairs with tm_epoch_await(). */
	store_release(&self->presence.snapshot, time);
}

static inline bool tm_revocable(const struct tm_thread *self)
{
	return !tm_vector_empty(&self->checkpoints);
}

#endif
