/* SPDX-License-Identifier: MIT */
/*
 * How glibc lays out an allocated block: the word before it holds the size of its chunk, which is
 * that word and the block together, and three flags. process_info.c checks this in the running
 * program. Blocks that glibc has mapped apart differ between its versions, so only it may read
 * their headers.
 */
#ifndef CORELEND_SPECULATE_SHARED_CHUNK_H
#define CORELEND_SPECULATE_SHARED_CHUNK_H

#include "lib/base/arch_x86_64.h"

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

/* The chunk that glibc gives to a request for @size bytes. */
static inline size_t chunk_bytes_for(size_t size)
{
	return larger(round_up(size + CHUNK_HEADER, CHUNK_ALIGNMENT), SMALLEST_CHUNK);
}

#endif
