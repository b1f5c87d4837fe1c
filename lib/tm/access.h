/* SPDX-License-Identifier: MIT */
/* Transactional reads and writes of any subword, on any back end. */
#ifndef CORELEND_TM_ACCESS_H
#define CORELEND_TM_ACCESS_H

#include "lib/tm/subword.h"
#include "lib/tm/thread.h"

/* How far above a transaction its thread's stack is recognised, even on a coroutine's. */
#define TM_STACK_REACH (1 << 20)

/* @in_new_frame: its frame may have returned, and the place be in other use, by the rollback. */
struct tm_undo_entry {
	void *address;
	uint64_t value;
	uint32_t size;
	bool in_new_frame;
};

static inline bool tm_in_range(const struct tm_range *range, const void *address)
{
	return (uintptr_t)address - range->start < range->size;
}

/* Whether @address is in a frame that began within the transaction, which only it can see. */
static inline bool tm_in_new_frame(const struct tm_thread *self, const void *address)
{
	uintptr_t stack;

	__asm__("mov %%rsp, %0" : "=r"(stack));
	return (uintptr_t)address < self->stack_top && (uintptr_t)address >= stack;
}

/* Whether @address is in the frame that holds the transaction, or in those of its callers. */
static inline bool tm_in_old_frame(const struct tm_thread *self, const void *address)
{
	uintptr_t height = (uintptr_t)address - self->stack_top;

	return height < TM_STACK_REACH && height < self->stack_end - self->stack_top;
}

static always_inlined void tm_remember_subword(struct tm_thread *self, const void *address,
					       unsigned int size, bool in_new_frame)
{
	struct tm_undo_entry *entry = tm_vector_push(&self->undo, sizeof(*entry));

	*entry = (struct tm_undo_entry){ (void *)address, tm_subword_load(address, size), size,
					 in_new_frame };
}

/* Prepares for a write of up to a word by a transaction that is TM_DIRECT. */
static always_inlined void tm_note_direct_write(struct tm_thread *self, const void *address,
						unsigned int size)
{
	bool in_new_frame = tm_in_new_frame(self, address);

	if (!in_new_frame && !tm_in_old_frame(self, address))
		self->sampler.wrote = true;
	if (tm_revocable(self))
		tm_remember_subword(self, address, size, in_new_frame);
}

/* Grows a full log of a speculating transaction's accesses, or restarts that to run alone. */
void tm_make_room(struct tm_thread *self, struct tm_vector *log, size_t entry_size);

/* For transactions that are not TM_DIRECT. */
uint64_t tm_read_subword(struct tm_thread *self, const void *address, unsigned int size);
void tm_write_subword(struct tm_thread *self, void *address, uint64_t value, unsigned int size);

/* For any transaction. The buffer is private to it, and apart from the range. */
void tm_read_range(struct tm_thread *self, void *buffer, const void *address, size_t size);
void tm_write_range(struct tm_thread *self, void *address, const void *buffer, size_t size);

/* Makes a rollback restore a range that the program itself is about to write. */
void tm_remember_range(struct tm_thread *self, const void *address, size_t size);

/* Restores what has been written in place since @checkpoint. */
void tm_undo(struct tm_thread *self, const struct tm_checkpoint *checkpoint);

#endif
