/* SPDX-License-Identifier: MIT */
/*
 * A worker is a process that runs predicted calls. Its address space holds this library, its own
 * region, and copies of those pages of the program that calls have touched. libc is among the
 * latter, so the code in this folder calls nothing outside this library, and uses no thread-local
 * data.
 */
#ifndef CORELEND_SPECULATE_WORKER_WORKER_H
#define CORELEND_SPECULATE_WORKER_WORKER_H

#include <corelend/channel.h>
#include <sys/types.h>

#include "lib/speculate/shared/action.h"

#pragma GCC visibility push(hidden)

/* What a worker is given by the program that clones it. */
struct worker_origin {
	pid_t program;
	int cpu;
	int mailbox_file;
	int memory_file;
	int maps_file;
	const struct corelend_channel *channel;
	uintptr_t rseq;
	uint32_t rseq_bytes;
};

extern struct worker_origin worker_origin;

/* A worker's own memory, which starts with its struct mailbox. NULL except in a worker. */
extern struct worker_region *worker;
extern const size_t worker_region_bytes;

/* Turns a fresh copy of the program into a worker. */
_Noreturn void worker_begin(struct worker_region *region);

/* What the library's interface does for a call that runs in a worker. */
void worker_call(call_function function, const void *args, uintptr_t stack);
void worker_defer(action_function function, const void *data, size_t size);
void worker_count_progress(uint64_t units);
_Noreturn void worker_system_call(long number);

#pragma GCC visibility pop

#endif
