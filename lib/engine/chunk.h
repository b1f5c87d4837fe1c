/* SPDX-License-Identifier: MIT */
/*
 * How glibc lays out an allocated block: the word before it holds the size of its chunk, which is
 * that word and the block together, and three flags. It is checked in the running program.
 * Blocks that glibc has mapped apart differ between its versions, so only it may read
 * their headers.
 */
#ifndef CORELEND_ENGINE_CHUNK_H
#define CORELEND_ENGINE_CHUNK_H

#include <stddef.h>
#include <stdint.h>

#define CHUNK_HEADER 8UL
#define CHUNK_ALIGNMENT 16UL
#define SMALLEST_CHUNK 32UL

#define CHUNK_PREVIOUS_IN_USE 1UL
#define CHUNK_MAPPED 2UL
#define CHUNK_OTHER_ARENA 4UL

typedef uint64_t __attribute__((may_alias)) header_word;

static inline header_word *chunk_header(uintptr_t block)
{
	return (header_word *)(block - CHUNK_HEADER);
}

static inline size_t chunk_bytes(uintptr_t block)
{
	return *chunk_header(block) & ~(CHUNK_ALIGNMENT - 1);
}

/* The chunk that glibc gives to a request for @size bytes. */
static inline size_t chunk_bytes_for(size_t size)
{
	size_t bytes = (size + CHUNK_HEADER + CHUNK_ALIGNMENT - 1) & ~(CHUNK_ALIGNMENT - 1);

	return bytes < SMALLEST_CHUNK ? SMALLEST_CHUNK : bytes;
}

#endif
