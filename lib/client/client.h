/* SPDX-License-Identifier: MIT */
/*
 * A process's side of the channel. It lives in libcorelend.so and serves every runtime, so that
 * a process is one client however many of them it loads. Not for programs.
 *
 * Any thread may call these functions at any time. None fails or changes errno: with no agent
 * the channel is private memory whose decision has expired.
 *
 * In the child of a fork the channel is blank and may have moved, so a runtime must ask again there
 * for the channel and its slots. That joins the child as a new client, unless a filter may forbid
 * that.
 */
#ifndef CORELEND_LIB_CLIENT_H
#define CORELEND_LIB_CLIENT_H

#include <corelend/channel.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <time.h>

#pragma GCC visibility push(default)

/*
 * For a runtime that stands in for one of the program's libraries, before any other constructor.
 * Joins the agent if that is safe. Returns false if the process is restricted: see below.
 */
bool corelend_client_start(char **environment);

/* Returns the channel. The first use in a process offers it to the agent. */
struct corelend_channel *corelend_client_channel(void);

/* False where a seccomp filter might kill the process for that, as in the child of a fork. */
bool corelend_client_may_join(void);

/* Returns the calling thread's counters, which are its own until it ends. */
struct corelend_counts *corelend_client_counts(void);

/* Names a worker to the agent, which then tells its load from other work's. NULL when full. */
struct corelend_slot *corelend_client_add_worker(pid_t worker);
void corelend_client_remove_worker(struct corelend_slot *slot);

/*
 * Copies the decision in force, and returns the sequence that it was read at. It is all zeroes
 * when there is none or it has expired. Reads the clock: a hot path calls this when the sequence
 * moves and, since expiry does not move it, every so often besides.
 */
uint32_t corelend_client_decision(struct corelend_decision *decision);

#pragma GCC visibility pop

/* The calling thread's, once it has asked for its counts. Spares libcorelend itself that call. */
extern __thread struct corelend_slot *client_slot __attribute__((visibility("hidden")));

/* The library came with the replacement for libitm, or with the pools runtime. */
extern bool client_serves_stand_in __attribute__((visibility("hidden")));

/*
 * A program that never asked for corelend has a seccomp filter, or may install one at any time.
 * After load, corelend then makes no system call that the program's own library would not make.
 */
extern bool client_restricted __attribute__((visibility("hidden")));

/*
 * Speculation, which intercepts requests for a seccomp filter, sets these two. The first: the
 * program has asked for one, so not even the agent is contacted. The second: the loader looks for
 * symbols in this library before libc, so such requests are seen.
 */
extern bool client_sandboxed __attribute__((visibility("hidden")));
extern bool client_precedes_libc __attribute__((visibility("hidden")));

/* glibc's own name for pthread_key_create(), which wrappers leave alone. */
int __pthread_key_create(pthread_key_t *key, void (*destructor)(void *))
	__attribute__((visibility("default")));

/*
 * gettid() without a system call. libc knows the ID, and the kernel's ABI puts it in the clock's.
 */
static inline pid_t corelend_thread_id(void)
{
	clockid_t clock = 0;

	pthread_getcpuclockid(pthread_self(), &clock);
	return ~(clock >> 3);
}

/* No agent sets an expiry further ahead. One that seems to is on another time namespace's clock. */
#define LONGEST_LEASE_NS (CORELEND_LEASE_MS * 2000000ULL)

/* For a caller that has read CLOCK_MONOTONIC already. */
static inline bool corelend_decision_stands(const struct corelend_decision_page *page,
					    uint64_t now_ns)
{
	/* An expiry in the past wraps round to one far ahead. */
	return __atomic_load_n(&page->expiry_ns, __ATOMIC_RELAXED) - now_ns <= LONGEST_LEASE_NS;
}

/* Each counter has one writer, so a sampler needs only an untorn store. */
static inline void corelend_count(__u64 *counter, uint64_t amount)
{
	__atomic_store_n(counter, __atomic_load_n(counter, __ATOMIC_RELAXED) + amount,
			 __ATOMIC_RELAXED);
}

#endif
