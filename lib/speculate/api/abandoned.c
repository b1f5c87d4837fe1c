// SPDX-License-Identifier: MIT
/*
 * Nobody tells us when a coroutine is dropped in the middle of a call. So each mapped list has an
 * entry here, whose ticket the call's frame holds too. When the table is full, an entry whose frame
 * has been unmapped or overwritten makes room, and its list is released.
 */
#include "lib/speculate/api/abandoned.h"

#include <errno.h>
#include <linux/futex.h>

#include "lib/client/client.h"
#include "lib/speculate/parent/process_info.h"

/* Each list is a mapping, and by default the kernel allows a process fewer than this. */
#define MOST_TRACKED 65536

enum {
	TICKET_VACANT,
	TICKET_CHANGING,
	FIRST_TICKET
};

struct tracked_list {
	uint32_t ticket;
	const uint32_t *frame_ticket;
	struct action_list *list;
};

static struct tracked_list table[MOST_TRACKED];

/* How much of it is in use. It doubles when every entry is of a call in progress. */
static uint32_t table_size = MOST_ABANDONED;

static bool claim(struct tracked_list *entry, uint32_t ticket, uint32_t next)
{
	/* The last owner's writes before ours, and ours before the next's; pairs with itself. */
	return __atomic_compare_exchange_n(&entry->ticket, &ticket, next, false, __ATOMIC_ACQ_REL,
					   __ATOMIC_RELAXED);
}

/* The stack may be another thread's and go at any moment, so the kernel does the comparing. */
static bool has_lost_ticket(const uint32_t *word, uint32_t ticket)
{
	long error = SYSCALL(futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, word, ticket);

	return error == -EAGAIN || error == -EFAULT;
}

static struct tracked_list *evict(uint32_t size)
{
	static uint32_t position;

	for (uint32_t probe = 0; probe < size && !client_sandboxed; probe++) {
		struct tracked_list *entry =
			&table[__atomic_fetch_add(&position, 1, __ATOMIC_RELAXED) % size];
		/* Pairs with the store in abandoned_track(). */
		uint32_t ticket = __atomic_load_n(&entry->ticket, __ATOMIC_ACQUIRE);

		if (ticket >= FIRST_TICKET &&
		    has_lost_ticket(__atomic_load_n(&entry->frame_ticket, __ATOMIC_RELAXED),
				    ticket) &&
		    claim(entry, ticket, TICKET_CHANGING)) {
			actions_release(&entry->list);
			return entry;
		}
	}
	return NULL;
}

static struct tracked_list *find_room(void)
{
	for (uint32_t size = __atomic_load_n(&table_size, __ATOMIC_RELAXED);; size *= 2) {
		struct tracked_list *entry;

		for (entry = table; entry < table + size; entry++)
			if (__atomic_load_n(&entry->ticket, __ATOMIC_RELAXED) == TICKET_VACANT &&
			    claim(entry, TICKET_VACANT, TICKET_CHANGING))
				return entry;
		entry = evict(size);
		if (entry || size == MOST_TRACKED)
			return entry;
		__atomic_compare_exchange_n(&table_size, &(uint32_t){ size }, 2 * size, false,
					    __ATOMIC_RELAXED, __ATOMIC_RELAXED);
	}
}

void abandoned_track(struct frame *frame)
{
	static uint32_t tickets;
	struct tracked_list *entry = frame->tracked ?: find_room();

	if (!entry)
		return;
	entry->list = frame->actions;
	if (frame->tracked)
		return;
	frame->tracked = entry;
	/* Spread out, so that what overwrites a frame is unlikely to be its ticket. */
	frame->ticket = __atomic_add_fetch(&tickets, 0x9e3779b9, __ATOMIC_RELAXED) | FIRST_TICKET;
	__atomic_store_n(&entry->frame_ticket, &frame->ticket, __ATOMIC_RELAXED);
	/* The entry and the frame before the ticket; pairs with evict(). */
	__atomic_store_n(&entry->ticket, frame->ticket, __ATOMIC_RELEASE);
}

bool abandoned_was_taken(const struct frame *frame)
{
	return frame->tracked &&
	       __atomic_load_n(&frame->tracked->ticket, __ATOMIC_RELAXED) != frame->ticket;
}

bool abandoned_untrack(struct frame *frame)
{
	return !frame->tracked || claim(frame->tracked, frame->ticket, TICKET_VACANT);
}
