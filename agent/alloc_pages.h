/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_AGENT_ALLOC_PAGES_H
#define CORELEND_AGENT_ALLOC_PAGES_H

#include <stddef.h>
#include <sys/mman.h>

/* Zeroed memory, or NULL. Pages that are never used stay free, and no child gets a copy of the rest. */
static inline void *alloc_pages(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		return NULL;
	madvise(memory, size, MADV_NOHUGEPAGE);
	madvise(memory, size, MADV_DONTFORK);
	return memory;
}

#endif
