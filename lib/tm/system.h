/* SPDX-License-Identifier: MIT */
/* What the runtime asks of the machine. Nothing here changes errno or is a cancellation point. */
#ifndef CORELEND_TM_SYSTEM_H
#define CORELEND_TM_SYSTEM_H

#include <corelend/channel.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define cache_aligned __attribute__((aligned(CORELEND_CACHE_LINE)))
#define always_inlined inline __attribute__((always_inline))
#define never_inlined __attribute__((noinline))

#define load_relaxed(pointer) __atomic_load_n(pointer, __ATOMIC_RELAXED)
#define load_acquire(pointer) __atomic_load_n(pointer, __ATOMIC_ACQUIRE)
#define store_relaxed(pointer, value) __atomic_store_n(pointer, value, __ATOMIC_RELAXED)
#define store_release(pointer, value) __atomic_store_n(pointer, value, __ATOMIC_RELEASE)

/* A full fence, whether it succeeds or not. */
#define compare_and_swap(pointer, old, new) __sync_bool_compare_and_swap(pointer, old, new)

/* Pauses before a wait turns into a sleep: some microseconds, about what sleeping costs. */
#define TM_SPINS 256

/*
 * The usual sleep, in nanoseconds. Wakers look for sleepers without a fence, which keeps one
 * off every commit; in the rare race this is how late the sleeper is.
 */
#define TM_NAP_NS 1000000

/* For a sleep whose wake-up cannot be missed. */
#define TM_LONG_SLEEP_NS 500000000

#define TM_NEVER UINT64_MAX

static inline void tm_pause(void)
{
	__builtin_ia32_pause();
}

/*
 * Set at load if no seccomp filter can object to the runtime's system calls. Otherwise it makes
 * only those of libitm: FUTEX_WAIT_PRIVATE and FUTEX_WAKE_PRIVATE when threads contend, and
 * malloc's.
 */
extern bool tm_unrestricted;

/* Without tm_unrestricted, this moves only with the scheduler's tick. */
uint64_t tm_now_ns(void);

/* Without tm_unrestricted, this is the shortest sleep that there is. */
void tm_yield(void);

/* Sleeps while *word is @expected, for under a second. It may return early. */
void tm_sleep(uint32_t *word, uint32_t expected, uint64_t timeout_ns);
void tm_wake(uint32_t *word);

/* realloc() that ends the program when memory is out, since no caller in the ABI can fail. */
void *tm_reallocate(void *block, size_t size) __attribute__((returns_nonnull));
_Noreturn void tm_fatal(const char *message);

#endif
