/* SPDX-License-Identifier: MIT */
/* The functions of libc that the library stands in front of. Assembly includes this too. */
#ifndef CORELEND_SPECULATE_API_INTERPOSE_H
#define CORELEND_SPECULATE_API_INTERPOSE_H

/*
 * Each has its name, the system call that it amounts to, and how many places further on it has that
 * call's arguments. syscall() has the number in front of them.
 */
/* clang-format off */
#define FOR_EACH_INTERPOSED(apply) \
	apply(syscall, 0, 1) \
	apply(prctl, SYS_prctl, 0) \
	apply(setrlimit, SYS_setrlimit, 0) \
	apply(setrlimit64, SYS_setrlimit, 0) \
	apply(prlimit, SYS_prlimit64, 0) \
	apply(prlimit64, SYS_prlimit64, 0) \
	apply(mlockall, SYS_mlockall, 0) \
	apply(waitpid, SYS_wait4, 0) \
	apply(wait3, SYS_wait4, -1) \
	apply(wait4, SYS_wait4, 0) \
	apply(waitid, SYS_waitid, 0) \
	apply(execl, SYS_execve, 0) \
	apply(execle, SYS_execve, 0) \
	apply(execlp, SYS_execve, 0) \
	apply(execv, SYS_execve, 0) \
	apply(execve, SYS_execve, 0) \
	apply(execveat, SYS_execve, 0) \
	apply(execvp, SYS_execve, 0) \
	apply(execvpe, SYS_execve, 0) \
	apply(fexecve, SYS_execve, 0) \
	apply(_exit, SYS_exit_group, 0) \
	apply(_Exit, SYS_exit_group, 0) \
	apply(quick_exit, SYS_exit_group, 0) \
	apply(dlopen, LOADS_CODE, 0) \
	apply(dlmopen, LOADS_CODE, 0)
/* clang-format on */

/* In place of a system call's number. */
#define LOADS_CODE (-1)

#ifndef __ASSEMBLER__

#include <stdbool.h>

#pragma GCC visibility push(hidden)

/* At load. Returns whether the loader looks in this library before it looks in @libc. */
bool interpose_start(void *libc);

/* Returns the library's own entry point for the function of this name, or NULL if it has none. */
const void *interpose_entry(const char *name);

/* For the entry points: tells the runtime what is coming, and returns the function to go on to. */
const void *interpose_before(unsigned int index, const long *arguments);

#pragma GCC visibility pop

#endif

#endif
