/* SPDX-License-Identifier: MIT */
/*
 * Stands in for glibc's allocator in a worker, where its state would conflict with whatever the
 * program runs meanwhile.
 *
 * A job allocates from a reserve, which is one block of the program's heap. A commit cuts that into a
 * row of allocated chunks by writing their headers, and the program frees those that the job has not
 * kept. The rest are then ordinary blocks, at the addresses that the job saw. Freeing one of the
 * program's own blocks is put off until the commit too.
 */
#ifndef CORELEND_ENGINE_HEAP_H
#define CORELEND_ENGINE_HEAP_H

#include "lib/engine/arena.h"
#include "lib/engine/changes.h"

#pragma GCC visibility push(hidden)

/**
 * struct heap - a job's
 * @reserved: in the pages of its reserve
 * @private: for when that is full; the worker's own memory, so no block there can be kept
 * @frees: the blocks that the program is to free
 * @free_count: how many those are
 * @most_frees: and may be
 */
struct heap {
	struct arena reserved, private;
	__u64 *frees;
	size_t free_count, most_frees;
};

enum heap_function {
	HEAP_MALLOC,
	HEAP_FREE,
	HEAP_CALLOC,
	HEAP_REALLOC,
	HEAP_MEMALIGN,
	HEAP_POSIX_MEMALIGN,
};

/* After any but the first and the last, the call has had no effect. */
enum heap_status {
	HEAP_DONE,
	HEAP_NO_MEMORY,
	HEAP_TOO_MANY_FREES,
	HEAP_UNUSUAL, /* only glibc knows what to make of the arguments */
	HEAP_BAD_POINTER, /* a block was freed twice, or memory was out of reach */
};

/* Each kind of worker has these. They are the job's own accesses. The last returns 0 if it fails. */
bool job_read(void *to, uintptr_t from, size_t size);
bool job_write(uintptr_t to, const void *from, size_t size);
size_t job_usable_size(uintptr_t block);

/* Its whole pages, with room for a chunk on each side. */
struct address_range reserve_pages(struct corelend_reserve reserve);

enum heap_status heap_call(struct heap *heap, enum heap_function function,
			   const uintptr_t arguments[3], long *result);

/*
 * Adds the changes and the frees that give the program the blocks which the job has kept. Leaves in
 * @reserve what remains of it. False if they do not fit, or the job has overwritten a header.
 */
bool heap_describe(struct heap *heap, struct corelend_reserve *reserve, struct change_log *log);

#pragma GCC visibility pop

#endif
