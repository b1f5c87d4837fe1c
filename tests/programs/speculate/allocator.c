// SPDX-License-Identifier: MIT
/* Another allocator, to be preloaded. It never reuses memory, and refuses blocks of others. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define HEADER 16

static _Alignas(HEADER) char heap[1 << 30];
static size_t used;

void *malloc(size_t size)
{
	char *block = heap + used + HEADER;

	if (size > sizeof(heap) / 2 || used + size + 2 * HEADER > sizeof(heap))
		return NULL;
	used += HEADER + (size + HEADER - 1) / HEADER * HEADER;
	memcpy(block - HEADER, &size, sizeof(size));
	return block;
}

void free(void *ptr)
{
	if (ptr && (uintptr_t)ptr - (uintptr_t)heap >= sizeof(heap))
		abort();
}

void *calloc(size_t nmemb, size_t size)
{
	return __builtin_mul_overflow(nmemb, size, &size) ? NULL : malloc(size ?: 1);
}

void *realloc(void *ptr, size_t size)
{
	void *moved = malloc(size);
	size_t old_size;

	if (ptr && moved) {
		memcpy(&old_size, (char *)ptr - HEADER, sizeof(old_size));
		memcpy(moved, ptr, old_size < size ? old_size : size);
	}
	return moved;
}
