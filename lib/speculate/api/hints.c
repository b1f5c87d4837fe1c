// SPDX-License-Identifier: MIT
/* corelend_scratch(), corelend_freeze() and corelend_thaw(). */
#include <corelend/corelend.h>
#include <errno.h>

#include <sys/mman.h>

#include "lib/speculate/parent/private_mmap.h"
#include "lib/speculate/shared/frozen.h"
#include "lib/speculate/worker/worker.h"

/* Workers restart whenever the copies change. Tracking a copy below this size costs less. */
#define SMALLEST_UNTRACKED (64 * KIB)

struct frozen frozen;

/* A worker learns the range from the instruction itself: see blank_ahead(). */
void corelend_scratch(void *memory, size_t size)
{
	fill_bytes(memory, 0, size);
}

/*
 * The order of these against other threads needs no barrier: workers start and commit only in a
 * program that has one thread, and with signals blocked.
 */
static void replace_copy(const struct frozen_copy *old, const struct frozen_copy *copy)
{
	for (size_t index = 0; index < FROZEN_COPIES; index++) {
		const struct frozen_copy *expected = old;

		if (__atomic_compare_exchange_n(&frozen.copies[index], &expected, copy, false,
						__ATOMIC_SEQ_CST, __ATOMIC_RELAXED)) {
			__atomic_fetch_add(&frozen.epoch, 1, __ATOMIC_SEQ_CST);
			return;
		}
	}
}

/* Only the program can map or unmap. */
static void leave_to_program(long system_call)
{
	if (worker)
		worker_system_call(system_call);
}

const void *corelend_freeze(const void *data, size_t size)
{
	size_t bytes = round_up(sizeof(struct frozen_copy) + size, PAGE_BYTES);
	struct frozen_copy *copy;

	leave_to_program(SYS_mmap);
	copy = size < PTRDIFF_MAX ? private_mmap_reserved(bytes) : NULL;
	if (copy) {
		/* The copy is filled in whole, and then cheap for a worker to inherit. */
		SYSCALL(madvise, copy, bytes, MADV_HUGEPAGE);
		copy->bytes = bytes;
		copy_bytes(copy->data, data, size);
		if (!SYSCALL(mprotect, copy, bytes, PROT_READ)) {
			if (size >= SMALLEST_UNTRACKED)
				replace_copy(NULL, copy);
			return copy->data;
		}
		private_munmap(copy, bytes);
	}
	errno = ENOMEM;
	return NULL;
}

void corelend_thaw(const void *data)
{
	const struct frozen_copy *copy = (const struct frozen_copy *)page_of((uintptr_t)data);

	if (!data)
		return;
	leave_to_program(SYS_munmap);
	replace_copy(copy, NULL);
	private_munmap(copy, copy->bytes);
}
