/* SPDX-License-Identifier: MIT */
/* A pool is the threads of one loaded copy of libgomp, libomp or OpenBLAS. */
#ifndef CORELEND_POOLS_POOL_H
#define CORELEND_POOLS_POOL_H

#include <corelend/channel.h>

#include "lib/pools/call.h"

/* Any thread may call into a pool. A lost update costs only speed. */
#define load(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define store(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELAXED)
#define add(place, amount) __atomic_fetch_add(&(place), amount, __ATOMIC_RELAXED)
#define count(place) store(place, load(place) + 1)

/* For a word that other threads keep reading. */
#define store_change(place, value)               \
	do {                                     \
		typeof(place) wanted_ = (value); \
                                                 \
		if (load(place) != wanted_)      \
			store(place, wanted_);   \
	} while (0)

/* How long a waiting thread spins before it sleeps, from the longest to the shortest. */
enum spin {
	SPIN_OWN, /* as its library chose */
	SPIN_LONG,
	SPIN_BRIEF,
	SPIN_NONE,
	SPIN_COUNT
};

struct pool;

/* Returns as call_dispatch(). */
typedef bool handler(struct pool *pool, struct call *call);

/**
 * struct pool_ops - one kind of library
 * @runtime: its enum corelend_runtime
 * @usual_spin: while nothing calls for less
 * @find_handler: returns NULL for a function that is left alone
 * @prepare: fills in the pool, and may add to its flags. False if its calls cannot be followed
 * @set_spin: from the next wait on
 */
struct pool_ops {
	enum corelend_runtime runtime;
	enum spin usual_spin;
	handler *(*find_handler)(enum hook_symbol symbol);
	bool (*prepare)(struct pool *pool, char **environment);
	void (*set_spin)(struct pool *pool, enum spin spin);
};

extern const struct pool_ops libgomp_ops, libomp_ops, openblas_ops;

/* The library's own omp_* functions of the same names. */
struct openmp {
	int (*get_active_level)(void);
	int (*get_dynamic)(void);
	int (*get_level)(void);
	int (*get_max_active_levels)(void);
	int (*get_max_threads)(void);
	int (*get_proc_bind)(void);
	int (*get_team_size)(int level);
	int (*get_thread_limit)(void);
	void (*set_dynamic)(int permitted);
	void (*set_num_threads)(int threads);
};

/**
 * struct pool - see above
 * @burst: what waiting.c keeps. Written at every region, so apart from the rest
 * @ops: of its kind
 * @library: the hook's record
 * @handlers: by enum hook_symbol
 * @flags: CORELEND_POOL_*
 * @record: in the channel, or NULL
 * @record_forks: see plan.c
 * @first_threads: how many threads it has from the start, if that is known
 * @omp: for an OpenMP library
 * @crowd: how many OpenMP threads were at work when it last started a team of several
 * @within: how its threads wait within the latest region, unless CPUs are short
 * @usual_threads: its count of threads before that was first resized, or 0
 * @libgomp: what libgomp.c keeps
 * @libomp: what libomp.c keeps
 * @openblas: what openblas.c keeps
 */
struct pool {
	struct __attribute__((aligned(CORELEND_CACHE_LINE))) burst {
		uint64_t ticks;
		unsigned int length, last_length, threads;
		bool alternates;
	} burst;
	const struct pool_ops *ops;
	struct hook_library *library;
	handler *handlers[HOOK_SYMBOL_COUNT];
	uint32_t flags;
	struct corelend_pool *record;
	unsigned int record_forks, first_threads;
	struct openmp omp;
	unsigned int crowd;
	enum spin within;
	unsigned int usual_threads;
	union {
		struct {
			uint64_t *spins, *throttled_spins;
		} libgomp;
		struct {
			int (*get_thread_number)(void *location);
		} libomp;
		struct {
			uint32_t *timeout, own_timeout;
			int *threads, threads_set;
		} openblas;
	};
};

static inline void *pool_symbol(const struct pool *pool, const char *name)
{
	return pool->library->find(pool->library, name);
}

static inline void pool_set_spin(struct pool *pool, enum spin spin)
{
	if (!(load(pool->flags) & CORELEND_POOL_WAIT_KEPT))
		pool->ops->set_spin(pool, spin);
}

#endif
