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

/*
 * Makes a block of the program's, of @size bytes, at @address in @donation. What lies before it is
 * freed, and what lies after it stays in @donation.
 */
void donation_adopt(struct donation *donation, uintptr_t address, const void *contents,
		    size_t size);

/* glibc's own free(), even when the program has put another in front of it. */
void donation_free(uintptr_t block);

#endif
