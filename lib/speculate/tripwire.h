/* SPDX-License-Identifier: MIT */
/* Tells whether the main thread has made any system call, apart from this library's own. */
#ifndef CORELEND_SPECULATE_TRIPWIRE_H
#define CORELEND_SPECULATE_TRIPWIRE_H

#include <stdbool.h>

#pragma GCC visibility push(hidden)

/* For the main thread. Where the kernel cannot do this, the wire is never intact. */
void tripwire_set(void);
bool tripwire_is_intact(void);

/* Gives the thread's system calls their full speed back. The child of a fork starts so too. */
void tripwire_remove(void);

/* Makes a system call that counts as the program's. Any thread may call it. */
void tripwire_cross(long number, long first, long second);

/* Has the wire count as crossed until it is set again. */
void tripwire_trip(void);

#pragma GCC visibility pop

#endif
