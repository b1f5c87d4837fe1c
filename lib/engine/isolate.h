/* SPDX-License-Identifier: MIT */
/* Makes a worker of a process: one that can run a program's code, and affect nothing outside. */
#ifndef CORELEND_ENGINE_ISOLATE_H
#define CORELEND_ENGINE_ISOLATE_H

#include <signal.h>

#include "lib/base/arch_x86_64.h"

#pragma GCC visibility push(hidden)

/* In a page fault's error code. */
#define FAULT_WAS_STORE 0x2
#define FAULT_WAS_FETCH 0x10

/* Leaves the terminal's job, offers itself to the OOM killer, and dies with its @parent. */
bool isolate_process(pid_t parent);

/* Unmaps all but @kept, whose ranges are in no order and may be empty. Returns 0 or an error. */
long isolate_memory(const struct address_range *kept, size_t count);

/*
 * Has @handler take every fault, trapped system call and SIGALRM, on that @stack. If it @nests_traps,
 * a watchpoint may interrupt the handler itself.
 */
bool isolate_signals(void (*handler)(int signal, siginfo_t *info, void *context),
		     const stack_t *stack, bool nests_traps);

/* Traps clocks, and every system call but a few from arch_syscall(). It may read the @program. */
bool isolate_system_calls(pid_t program, bool reads_files);

#pragma GCC visibility pop

#endif
