/* SPDX-License-Identifier: MIT */
/* Memory from the program's own heap, in which a worker makes allocations that outlive a call. */
#ifndef CORELEND_SPECULATE_DONATION_H
#define CORELEND_SPECULATE_DONATION_H

#include "lib/speculate/machine.h"

/**
 * struct donation - all zeroes when there is none
 * @block: what malloc() returned
 * @start: the whole pages inside it that the worker may use
 * @bytes: their size
 */
struct donation {
	uintptr_t block;
	uintptr_t start;
	size_t bytes;
};

/* Tries to make @donation hold at least @bytes. It may end up empty instead. */
void donation_provide(struct donation *donation, size_t bytes);

/* Turns a worker's kept blocks into blocks of the program's. What is left stays in @donation. */
void donation_adopt(struct donation *donation, const char *kept, size_t kept_bytes);

void donation_release(struct donation *donation);

/* glibc's own free(), even when the program has put another in front of it. */
void donation_free(uintptr_t block);

#endif
