/* SPDX-License-Identifier: MIT */
/* Tells whether the main thread has made any system call, apart from this library's own. */
#ifndef CORELEND_SPECULATE_PARENT_SYSCALL_DETECT_H
#define CORELEND_SPECULATE_PARENT_SYSCALL_DETECT_H

#include <stdbool.h>

#pragma GCC visibility push(hidden)

/* For the main thread. Where the kernel cannot do this, the wire is never intact. */
void syscall_detect_arm(void);
bool syscall_detect_none_made(void);

/* Gives the thread's system calls their full speed back. The child of a fork starts so too. */
void syscall_detect_remove(void);

/* Makes a system call that counts as the program's. Any thread may call it. */
void syscall_detect_make_call(long number, long first, long second);

/* Has the wire count as crossed until it is set again. */
void syscall_detect_trigger(void);

#pragma GCC visibility pop

#endif
