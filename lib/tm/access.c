// SPDX-License-Identifier: MIT
/*
 * GCC does not keep to the ABI's rule that a place is reached either always or never through
 * barriers. A callee fills its caller's return slot, or a block fresh from malloc(), through
 * barriers, and the caller then reads it directly. So even the back ends that buffer their
 * writes make those to the thread's stack and to new blocks in place, under a claim where
 * another thread might see them.
 */
#include "lib/tm/access.h"

#include <string.h>

#include "lib/tm/backend.h"
#include "lib/tm/transaction.h"

/*
 * In bytes. A transaction that logs more, about a million accesses, is faster alone, and there
 * needs no more memory than it does under libitm.
 */
#define LARGEST_LOG (16 << 20)

/* In bytes: more than any thread's stack. To take other memory for stack is safe. */
#define LARGEST_STACK (1ULL << 32)

void tm_make_room(struct tm_thread *self, struct tm_vector *log, size_t entry_size)
{
	if (tm_vector_size(log) >= LARGEST_LOG)
		tm_require_direct(self);
	tm_vector_grow(log, entry_size);
}

uint64_t tm_read_subword(struct tm_thread *self, const void *address, unsigned int size)
{
	uint64_t value;

	if (tm_in_new_frame(self, address) || tm_in_range(&self->newest_block, address))
		return tm_subword_load(address, size);
	value = self->backend->read(self, address, size);
	if (self->access == TM_BUFFERED)
		value = tm_write_set_overlay(&self->writes, address, value, size);
	return value;
}

static bool should_buffer(const struct tm_thread *self, const void *address, bool in_old_frame)
{
	uintptr_t stack_size = self->stack_end - self->stack_top;

	if (!self->backend->buffers || in_old_frame)
		return false;
	/* A large array or alloca() puts even the transaction's own frame out of reach. */
	if ((uintptr_t)address - self->stack_top < stack_size && stack_size < LARGEST_STACK)
		return false;
	/* The span of the new blocks grows, and may come to cover a word that is buffered. */
	return !tm_in_range(&self->all_blocks, address) ||
	       tm_write_set_find(&self->writes, address);
}

void tm_write_subword(struct tm_thread *self, void *address, uint64_t value, unsigned int size)
{
	bool in_new_frame = tm_in_new_frame(self, address);
	bool in_old_frame = tm_in_old_frame(self, address);

	if (!in_new_frame && !in_old_frame)
		self->sampler.wrote = true;
	if (in_new_frame || tm_in_range(&self->newest_block, address)) {
		/* Only a nested transaction can be rolled back and leave this place alive. */
		if (self->depth > 1)
			tm_remember_subword(self, address, size, in_new_frame);
	} else if (should_buffer(self, address, in_old_frame)) {
		if (self->backend->announce)
			self->backend->announce(self, address);
		if (unlikely(tm_vector_full(&self->writes.log)))
			tm_make_room(self, &self->writes.log, sizeof(struct tm_write));
		tm_write_set_add(&self->writes, address, value, size);
		self->access = TM_BUFFERED;
		return;
	} else {
		if (unlikely(tm_vector_full(&self->undo)))
			tm_make_room(self, &self->undo, sizeof(struct tm_undo_entry));
		self->backend->claim(self, address);
		self->wrote_in_place = true;
		tm_remember_subword(self, address, size, false);
	}
	tm_subword_store(address, value, size);
}

void tm_read_range(struct tm_thread *self, void *buffer, const void *address, size_t size)
{
	if (self->access == TM_DIRECT) {
		self->sampler.footprint += (uintptr_t)address;
		memcpy(buffer, address, size);
		return;
	}
	for (size_t done = 0, subword; done < size; done += subword) {
		const char *from = (const char *)address + done;

		subword = tm_subword_size(from, size - done);
		tm_subword_store((char *)buffer + done, tm_read_subword(self, from, subword),
				 subword);
	}
}

void tm_write_range(struct tm_thread *self, void *address, const void *buffer, size_t size)
{
	if (self->access == TM_DIRECT) {
		if (!tm_in_new_frame(self, address) && !tm_in_old_frame(self, address))
			self->sampler.wrote = true;
		tm_remember_range(self, address, size);
		memcpy(address, buffer, size);
		return;
	}
	for (size_t done = 0, subword; done < size; done += subword) {
		char *to = (char *)address + done;

		subword = tm_subword_size(to, size - done);
		tm_write_subword(self, to, tm_subword_load((const char *)buffer + done, subword),
				 subword);
	}
}

void tm_remember_range(struct tm_thread *self, const void *address, size_t size)
{
	bool in_new_frame = tm_in_new_frame(self, address);

	if (!tm_revocable(self))
		return;
	for (size_t done = 0, subword; done < size; done += subword) {
		subword = tm_subword_size((const char *)address + done, size - done);
		tm_remember_subword(self, (const char *)address + done, subword, in_new_frame);
	}
}

void tm_undo(struct tm_thread *self, const struct tm_checkpoint *checkpoint)
{
	while (tm_vector_size(&self->undo) > checkpoint->undo_mark) {
		const struct tm_undo_entry *entry = tm_vector_pop(&self->undo, sizeof(*entry));

		if (!entry->in_new_frame ||
		    (uintptr_t)entry->address >= checkpoint->registers.stack)
			tm_subword_store(entry->address, entry->value, entry->size);
	}
}
