/* SPDX-License-Identifier: MIT */
/* What a back end does, and the configuration that chooses one. */
#ifndef CORELEND_TM_BACKEND_H
#define CORELEND_TM_BACKEND_H

#include "lib/tm/mutex.h"
#include "lib/tm/thread.h"

/**
 * struct tm_backend - one algorithm. On a conflict, its functions call tm_restart().
 * @speculates: @begin may return something other than TM_DIRECT, which needs instrumented code
 * @buffers: writes go to the write set, where they can
 * @answers: an attempt extends its snapshot when a waiter asks; see @version_limit
 * @begin: starts an attempt, and says how its barriers reach memory
 * @read: returns a subword as it was at the snapshot, without regard to the write set
 * @announce: optional; told of a subword before it goes into the write set
 * @claim: obtains the right to write a subword in place
 * @commit: returns whether the transactions that are running must end before the caller goes on
 * @roll_back: ends an attempt whose writes in place have been undone
 *
 * Of an attempt that is TM_DIRECT, only @commit is called.
 */
struct tm_backend {
	bool speculates;
	bool buffers;
	bool answers;
	enum tm_access (*begin)(struct tm_thread *self);
	uint64_t (*read)(struct tm_thread *self, const void *address, unsigned int size);
	void (*announce)(struct tm_thread *self, const void *address);
	void (*claim)(struct tm_thread *self, const void *address);
	bool (*commit)(struct tm_thread *self);
	void (*roll_back)(struct tm_thread *self);
};

extern const struct tm_backend tm_lock_backend, tm_norec_backend, tm_tl2_backend,
	tm_tinystm_backend, tm_swisstm_backend, tm_htm_backend, tm_hybrid_backend;

/* The lock back end's lock. No hardware transaction runs while it is held. */
extern struct tm_mutex tm_global_lock;
void tm_take_global_lock(struct tm_thread *self);

/* More threads than this take turns, as under any other limit. */
#define TM_MOST_SLOTS CORELEND_MAX_CPUS

/**
 * struct tm_configuration - a decision that has been checked, with its defaults filled in
 * @backend: the algorithm
 * @slots: how many threads are admitted at once
 * @budget: attempts that a hardware transaction gets
 * @capacity: what a capacity abort does to those that are left
 * @untuned: nobody chose @backend, so a thread that finds itself alone need not use it
 */
struct tm_configuration {
	const struct tm_backend *backend;
	uint32_t slots;
	uint32_t budget;
	enum corelend_capacity capacity;
	bool untuned;
} cache_aligned;

/* Admission control changes it, and only while no transaction runs. */
extern struct tm_configuration tm_configuration;

/* Bit n is set when enum corelend_backend n can run on this machine. */
uint32_t tm_runnable_backends(void);
struct tm_configuration tm_configure(const struct corelend_knobs *knobs);
bool tm_same_configuration(const struct tm_configuration *one,
			   const struct tm_configuration *other);

#endif
