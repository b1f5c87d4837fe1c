// SPDX-License-Identifier: MIT
/* Allocation in transactions: a rollback frees what was allocated, and a commit what was freed. */
#include <stdlib.h>

#include "lib/tm/abi.h"
#include "lib/tm/actions.h"
#include "lib/tm/cxx.h"

/* C++'s operators, which the program may have replaced. */
void *_Znwm(size_t size) TM_OPTIONAL;
void *_Znam(size_t size) TM_OPTIONAL;
void *_ZnwmRKSt9nothrow_t(size_t size, const void *nothrow) TM_OPTIONAL;
void *_ZnamRKSt9nothrow_t(size_t size, const void *nothrow) TM_OPTIONAL;
void _ZdlPv(void *block) TM_OPTIONAL;
void _ZdaPv(void *block) TM_OPTIONAL;
void _ZdlPvm(void *block, size_t size) TM_OPTIONAL;
void _ZdlPvRKSt9nothrow_t(void *block, const void *nothrow) TM_OPTIONAL;
void _ZdaPvRKSt9nothrow_t(void *block, const void *nothrow) TM_OPTIONAL;

/* Stands for std::nothrow, whose type is all that matters. */
static const char nothrow_tag;

static void widen(struct tm_range *range, uintptr_t start, uintptr_t end)
{
	if (range->size) {
		uintptr_t old_end = range->start + range->size;

		start = start < range->start ? start : range->start;
		end = end > old_end ? end : old_end;
	}
	*range = (struct tm_range){ start, end - start };
}

static void *allocated(void *block, size_t size, void (*release)(void *))
{
	struct tm_thread *self = tm_self;

	if (block && self && tm_revocable(self)) {
		tm_actions_add(self, (struct tm_action){ .on_undo = release, .argument = block });
		self->newest_block = (struct tm_range){ (uintptr_t)block, size };
		widen(&self->all_blocks, (uintptr_t)block, (uintptr_t)block + size);
	}
	return block;
}

static void release_at_commit(void *block, void (*release)(void *))
{
	if (block && tm_self && tm_revocable(tm_self))
		tm_actions_add(tm_self,
			       (struct tm_action){ .on_commit = release, .argument = block });
	else
		release(block);
}

void *_ITM_malloc(size_t size)
{
	return allocated(malloc(size), size, free);
}

void *_ITM_calloc(size_t count, size_t size)
{
	return allocated(calloc(count, size), count * size, free);
}

void _ITM_free(void *block)
{
	release_at_commit(block, free);
}

static void delete_nothrow(void *block)
{
	tm_cxx(_ZdlPvRKSt9nothrow_t)(block, &nothrow_tag);
}

static void delete_array_nothrow(void *block)
{
	tm_cxx(_ZdaPvRKSt9nothrow_t)(block, &nothrow_tag);
}

void *_ZGTtnwm(size_t size)
{
	return allocated(tm_cxx(_Znwm)(size), size, tm_cxx(_ZdlPv));
}

void *_ZGTtnam(size_t size)
{
	return allocated(tm_cxx(_Znam)(size), size, tm_cxx(_ZdaPv));
}

void *_ZGTtnwmRKSt9nothrow_t(size_t size, const void *nothrow)
{
	return allocated(tm_cxx(_ZnwmRKSt9nothrow_t)(size, nothrow), size, delete_nothrow);
}

void *_ZGTtnamRKSt9nothrow_t(size_t size, const void *nothrow)
{
	return allocated(tm_cxx(_ZnamRKSt9nothrow_t)(size, nothrow), size, delete_array_nothrow);
}

void _ZGTtdlPv(void *block)
{
	release_at_commit(block, tm_cxx(_ZdlPv));
}

void _ZGTtdaPv(void *block)
{
	release_at_commit(block, tm_cxx(_ZdaPv));
}

void _ZGTtdlPvRKSt9nothrow_t(void *block, const void *nothrow)
{
	release_at_commit(block, delete_nothrow);
}

void _ZGTtdaPvRKSt9nothrow_t(void *block, const void *nothrow)
{
	release_at_commit(block, delete_array_nothrow);
}

void _ZGTtdlPvm(void *block, size_t size)
{
	if (block && tm_self && tm_revocable(tm_self))
		tm_actions_add(tm_self, (struct tm_action){ .on_commit_sized = tm_cxx(_ZdlPvm),
							    .argument = block,
							    .size = size });
	else
		tm_cxx(_ZdlPvm)(block, size);
}

/* C++ has no operator that is both sized and nothrow, and no operator delete throws. */
void _ZGTtdlPvmRKSt9nothrow_t(void *block, size_t size, const void *nothrow)
{
	_ZGTtdlPvm(block, size);
}
