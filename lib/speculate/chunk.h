/* SPDX-License-Identifier: MIT */
/*
 * How glibc lays out an allocated block: the word before it holds the size of its chunk, which is
 * that word and the block together, and three flags. donation.c checks this before relying on it.
 */
#ifndef CORELEND_SPECULATE_CHUNK_H
#define CORELEND_SPECULATE_CHUNK_H

#include "lib/speculate/machine.h"

#define CHUNK_HEADER 8UL
#define CHUNK_ALIGNMENT 16UL
#define SMALLEST_CHUNK 32UL

#define CHUNK_PREVIOUS_IN_USE 1UL
#define CHUNK_MAPPED 2UL
#define CHUNK_OTHER_ARENA 4UL

static inline memory_word *chunk_header(uintptr_t block)
{
	return (memory_word *)(block - CHUNK_HEADER);
}

static inline size_t chunk_bytes(uintptr_t block)
{
	return *chunk_header(block) & ~(CHUNK_ALIGNMENT - 1);
}

#endif
