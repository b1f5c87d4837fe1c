/* SPDX-License-Identifier: MIT */
/* Facts about the process that the library is loaded in. A worker inherits them. */
#ifndef CORELEND_SPECULATE_SHARED_PROCESS_INFO_H
#define CORELEND_SPECULATE_SHARED_PROCESS_INFO_H

#include <corelend/functions.h>

#include "lib/speculate/shared/processor.h"

#pragma GCC visibility push(hidden)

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
 * struct process_info - see above
 * @obstacle: what rules out speculation for good
 * @processor: see processor.h
 * @libc: its handle
 * @allows_syscall_detect: the program has no syscall user dispatch, and the kernel allows ours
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
struct process_info {
	enum corelend_obstacle obstacle;
	struct processor processor;
	void *libc;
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

extern struct process_info process_info;

#pragma GCC visibility pop

#endif
