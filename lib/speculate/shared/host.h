/* SPDX-License-Identifier: MIT */
/* Facts about the process that the library is loaded in. */
#ifndef CORELEND_SPECULATE_SHARED_HOST_H
#define CORELEND_SPECULATE_SHARED_HOST_H

#include <corelend/functions.h>

#include "lib/speculate/shared/processor.h"

#pragma GCC visibility push(hidden)

/* glibc serves nothing from its heap that is above 32 MiB. */
#define LARGEST_HEAP_RESERVE (30 * MIB)

enum allocator_entry {
	ALLOCATOR_MALLOC,
	ALLOCATOR_FREE,
	ALLOCATOR_CALLOC,
	ALLOCATOR_REALLOC,
	ALLOCATOR_MEMALIGN,
	ALLOCATOR_ALIGNED_ALLOC,
	ALLOCATOR_POSIX_MEMALIGN,
	ALLOCATOR_MALLINFO,
	ALLOCATOR_MALLINFO2,
	ALLOCATOR_MALLOC_INFO,
	ALLOCATOR_ENTRIES
};

/* Code reaches its data by 32-bit offsets, so the executable and the libraries need one each. */
#define SHADOW_AREAS 2

/**
 * struct host - see above
 * @obstacle: what rules out speculation for good
 * @sandboxed: the program has asked for a seccomp filter, so not even the agent is contacted
 * @processor: see processor.h
 * @libc: its handle
 * @precedes_libc: the loader looks for symbols in this library first
 * @allows_syscall_detect: the program has no syscall user dispatch of its own, and the kernel allows ours
 * @seccomp_mode: at load time
 * @thread: the main thread's thread pointer
 * @stack_start: the lowest address of its stack
 * @stack_end: the highest at which a frame can lie
 * @coroutine_end: the return address with which makecontext() starts a stack
 * @vdso: where the vDSO starts
 * @allocator: glibc's own functions, whatever has been put in front of them
 * @usable_size: likewise, its malloc_usable_size()
 * @descriptor_bytes: the size of its record of a thread, or 0 if it does not say
 * @shadows: reserved ranges of WATCHED_PAGES pages, or 0
 */
struct host {
	enum corelend_obstacle obstacle;
	bool sandboxed;
	struct processor processor;
	void *libc;
	bool precedes_libc;
	bool allows_syscall_detect;
	long seccomp_mode;
	uintptr_t thread;
	uintptr_t stack_start;
	uintptr_t stack_end;
	uintptr_t coroutine_end;
	uintptr_t vdso;
	uintptr_t allocator[ALLOCATOR_ENTRIES];
	size_t (*usable_size)(void *block);
	size_t descriptor_bytes;
	uintptr_t shadows[SHADOW_AREAS];
};

extern struct host host;

/* Whether @address lies in the main thread's first stack. */
static inline bool host_stack_holds(uintptr_t address)
{
	return address > host.stack_start && address <= host.stack_end;
}

/* Whether the caller is the main thread, and is on that stack at @stack. */
static inline bool host_is_main(uintptr_t stack)
{
	return (uintptr_t)__builtin_thread_pointer() == host.thread && host_stack_holds(stack);
}

/* Whether @stack may be a coroutine's or a signal handler's, in an array on the main stack. */
bool host_is_inner_stack(uintptr_t stack);

/* Returns why the program is not known to have only one thread. */
enum corelend_obstacle host_check_threads(void);

/* Whether there is a limit on address space or data. */
bool host_limits_memory(void);

/* Checks that a worker can do the program no harm, and reserves what all workers need. */
enum corelend_obstacle host_admit_worker(void);

/* Whether a range can be read, or written, without a signal or a device's noticing. */
bool host_can_access(uintptr_t start, size_t size, bool write);

/* The same for one word, which it does read. */
bool host_is_readable(const void *word);

uint64_t host_now_ns(void);

#pragma GCC visibility pop

#endif
