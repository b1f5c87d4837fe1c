/* SPDX-License-Identifier: MIT */
/* Questions about the program's process, which only the program itself can ask. */
#ifndef CORELEND_SPECULATE_PARENT_PROCESS_INFO_H
#define CORELEND_SPECULATE_PARENT_PROCESS_INFO_H

#include "lib/speculate/shared/process_info.h"

#pragma GCC visibility push(hidden)

/* Whether @address lies in the main thread's first stack. */
static inline bool process_stack_holds(uintptr_t address)
{
	return address > process_info.stack_start && address <= process_info.stack_end;
}

/* Whether the caller is the main thread, and is on that stack at @stack. */
static inline bool process_is_main_thread(uintptr_t stack)
{
	return (uintptr_t)__builtin_thread_pointer() == process_info.thread &&
	       process_stack_holds(stack);
}

/* Whether @stack may be a coroutine's or a signal handler's, in an array on the main stack. */
bool process_is_inner_stack(uintptr_t stack);

/* Returns why the program is not known to have only one thread. */
enum corelend_obstacle process_check_threads(void);

/* Whether there is a limit on address space or data. */
bool process_limits_memory(void);

/* Checks that a worker can do the program no harm, and reserves what all workers need. */
enum corelend_obstacle process_admit_worker(void);

/* Whether a range can be read, or written, without a signal or a device's noticing. */
bool process_can_access(uintptr_t start, size_t size, bool write);

/* The same for one word, which it does read. */
bool process_is_readable(const void *word);

uint64_t process_now_ns(void);

#pragma GCC visibility pop

#endif
