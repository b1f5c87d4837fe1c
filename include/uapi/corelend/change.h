/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/* How a job's effect on memory reaches the program, whether the job began at a loop or at a call. */
#ifndef _UAPI_CORELEND_CHANGE_H
#define _UAPI_CORELEND_CHANGE_H

#include <linux/types.h>

/**
 * struct corelend_change - is followed by its bytes, padded to a multiple of 8
 * @address: of the first
 * @bytes: how many; 0 ends the row of changes
 * @flips: 1 if they are whole words of bits to flip; 0 if they are to be stored
 */
struct corelend_change {
	__u64 address;
	__u32 bytes;
	__u32 flips;
};

static inline const struct corelend_change *corelend_change_next(
	const struct corelend_change *change)
{
	return (const void *)((const char *)(change + 1) + ((change->bytes + 7UL) & ~7UL));
}

/* glibc maps any block above 32 MiB apart from its heap. */
#define CORELEND_LARGEST_RESERVE (30UL << 20)

/* A block of the program's heap that a job allocates from, and the size of its chunk; or zeroes. */
struct corelend_reserve {
	__u64 block, bytes;
};

#endif
