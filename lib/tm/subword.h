/* SPDX-License-Identifier: MIT */
/*
 * A subword is 1 to 8 bytes within one aligned word, the unit that back ends read and write. Its
 * value is in the low bytes of an integer. No access touches a byte outside its subword, because
 * that byte may belong to another thread.
 */
#ifndef CORELEND_TM_SUBWORD_H
#define CORELEND_TM_SUBWORD_H

#include "lib/tm/system.h"

#define TM_WORD 8U

typedef uint16_t __attribute__((may_alias, aligned(1))) tm_any16;
typedef uint32_t __attribute__((may_alias, aligned(1))) tm_any32;
typedef uint64_t __attribute__((may_alias, aligned(1))) tm_any64;

/* The size of the first subword of a range. */
static inline unsigned int tm_subword_size(const void *address, size_t size)
{
	size_t room = TM_WORD - (uintptr_t)address % TM_WORD;

	return size < room ? size : room;
}

/* Volatile, so that it keeps its place between the checks that say whether it raced. */
static always_inlined uint64_t tm_subword_load(const void *address, unsigned int size)
{
	uint64_t value = 0;

	if (likely(size == 8))
		return *(const volatile tm_any64 *)address;
	if (size == 4)
		return *(const volatile tm_any32 *)address;
	if (size == 2)
		return *(const volatile tm_any16 *)address;
	while (size--)
		value = value << 8 | ((const volatile uint8_t *)address)[size];
	return value;
}

static always_inlined void tm_subword_store(void *address, uint64_t value, unsigned int size)
{
	if (likely(size == 8)) {
		*(volatile tm_any64 *)address = value;
	} else if (size == 4) {
		*(volatile tm_any32 *)address = value;
	} else if (size == 2) {
		*(volatile tm_any16 *)address = value;
	} else {
		for (unsigned int byte = 0; byte < size; byte++)
			((volatile uint8_t *)address)[byte] = value >> 8 * byte;
	}
}

#endif
