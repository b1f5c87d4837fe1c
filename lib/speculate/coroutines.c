// SPDX-License-Identifier: MIT
/*
 * Nothing may be linked through such a stack, so its frames are listed in a table of ours, and
 * each is looked at only after the kernel has said that it can be read. The table takes no lock and
 * never moves, since a signal handler's stack is one of them and a coroutine may change threads.
 */
#include "lib/speculate/coroutines.h"

#include <errno.h>
#include <sys/mman.h>
#include <unwind.h>

#include "lib/speculate/apart.h"

/* So that a block, with its link, fills a page. */
#define BLOCK_LISTINGS 170

/**
 * struct listing - an address at which one thread has begun calls
 * @thread: its thread pointer, or NULL when the entry is vacant
 * @frame: the address
 * @calls: how many have not ended; several if the stack was given up and reused, or is shared
 */
struct listing {
	const void *thread;
	struct frame *frame;
	size_t calls;
};

struct block {
	struct listing listings[BLOCK_LISTINGS];
	size_t used;
	struct block *next;
};

static struct block first_block;

static __thread struct {
	bool surveyed;
	void *start;
	size_t bytes;
} thread_stack;

bool is_in_thread_stack(uintptr_t address)
{
	if (!thread_stack.surveyed) {
		int saved_errno = errno;
		pthread_attr_t attributes;

		/* Set first, since glibc allocates here and an allocator may make calls. */
		thread_stack.surveyed = true;
		if (!host.sandboxed && SYSCALL(gettid, 0) != SYSCALL(getpid, 0) &&
		    !pthread_getattr_np(pthread_self(), &attributes)) {
			pthread_attr_getstack(&attributes, &thread_stack.start,
					      &thread_stack.bytes);
			pthread_attr_destroy(&attributes);
		}
		errno = saved_errno;
	}
	return address - (uintptr_t)thread_stack.start < thread_stack.bytes;
}

static struct block *next_block(const struct block *block)
{
	return __atomic_load_n(&block->next, __ATOMIC_RELAXED);
}

/* Steps through the calling thread's entries. */
static struct listing *next_listing(struct block **block, size_t *index)
{
	for (; *block; *block = next_block(*block), *index = 0) {
		size_t used = smaller(__atomic_load_n(&(*block)->used, __ATOMIC_RELAXED),
				      BLOCK_LISTINGS);

		while (*index < used) {
			struct listing *listing = &(*block)->listings[(*index)++];

			if (__atomic_load_n(&listing->thread, __ATOMIC_RELAXED) ==
				    __builtin_thread_pointer() &&
			    listing->frame)
				return listing;
		}
	}
	return NULL;
}

static struct listing *claim_listing(void)
{
	for (struct block *block = &first_block;; block = next_block(block)) {
		struct block *added, *none = NULL;

		for (size_t index = 0; index < BLOCK_LISTINGS; index++) {
			struct listing *listing = &block->listings[index];
			const void *vacant = NULL;

			/* The last owner's writes before ours; pairs with vacate(). */
			if (__atomic_load_n(&listing->thread, __ATOMIC_RELAXED) ||
			    !__atomic_compare_exchange_n(&listing->thread, &vacant,
							 __builtin_thread_pointer(), false,
							 __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
				continue;
			while (__atomic_load_n(&block->used, __ATOMIC_RELAXED) <= index)
				__atomic_fetch_add(&block->used, 1, __ATOMIC_RELAXED);
			return listing;
		}
		if (next_block(block))
			continue;
		added = map_apart(sizeof(*added), PROT_READ | PROT_WRITE);
		if (!added)
			return NULL;
		if (!__atomic_compare_exchange_n(&block->next, &none, added, false,
						 __ATOMIC_RELAXED, __ATOMIC_RELAXED))
			unmap_apart(added, sizeof(*added));
	}
}

static void vacate(struct listing *listing)
{
	listing->frame = NULL;
	/* Our writes before the next owner's; pairs with claim_listing(). */
	__atomic_store_n(&listing->thread, NULL, __ATOMIC_RELEASE);
}

bool coroutines_add(struct frame *frame)
{
	struct block *block = &first_block;
	struct listing *listing;
	size_t index = 0;

	while ((listing = next_listing(&block, &index)) && listing->frame != frame)
		;
	if (!listing) {
		listing = claim_listing();
		if (!listing)
			return false;
		listing->calls = 0;
	}
	listing->calls++;
	frame->listing = listing;
	/* The frame before its address, for a signal handler that reads both in this thread. */
	__atomic_signal_fence(__ATOMIC_RELEASE);
	listing->frame = frame;
	return true;
}

void coroutines_remove(struct frame *frame)
{
	struct listing *listing = frame->listing;

	/* The entry may outlast this call, and the compiler would drop a plain store. */
	__atomic_store_n(&frame->seal, 0, __ATOMIC_RELAXED);
	if (listing->frame == frame && !--listing->calls)
		vacate(listing);
}

/* The kernel reads the new mask before it refuses the request. A sandbox might not let us ask. */
static bool is_readable(const uintptr_t *word, uintptr_t here)
{
	return page_of((uintptr_t)word) == page_of(here) || host.sandboxed ||
	       SYSCALL(rt_sigprocmask, -1, word, NULL, sizeof(*word)) != -EFAULT;
}

/* Returns the entry with the lowest frame above @address. */
static struct listing *listing_above(uintptr_t address)
{
	struct listing *listing, *lowest = NULL;
	struct block *block = &first_block;
	size_t index = 0;

	while ((listing = next_listing(&block, &index)))
		if ((uintptr_t)listing->frame > address &&
		    (!lowest || listing->frame < lowest->frame))
			lowest = listing;
	return lowest;
}

static struct frame *intact_frame_above(uintptr_t here, bool even_if_returned)
{
	uintptr_t passed = here;

	for (struct listing *listing; (listing = listing_above(passed));) {
		struct frame *frame = listing->frame;

		passed = (uintptr_t)frame;
		if (!is_readable(&frame->seal, here))
			vacate(listing);
		else if (frame->seal == frame_seal(frame) && (even_if_returned || !frame->returned))
			return frame;
	}
	return NULL;
}

struct walk {
	bool even_if_returned;
	uintptr_t code;
	struct frame *found;
};

static _Unwind_Reason_Code visit(struct _Unwind_Context *context, void *argument)
{
	struct walk *walk = argument;
	struct frame *frame;

	walk->code = _Unwind_GetIP(context);
	if (walk->code != (uintptr_t)call_guarded_return)
		return _URC_NO_REASON;
	frame = *(struct frame *const *)_Unwind_GetCFA(context);
	if (frame->returned && !walk->even_if_returned)
		return _URC_NO_REASON;
	walk->found = frame;
	return _URC_NORMAL_STOP;
}

/*
 * An intact frame may be another coroutine's, or one that longjmp() has left. Only the unwinder can
 * tell, so the frame is believed where that meets code that it has no tables for.
 */
struct frame *coroutines_enclosing(uintptr_t here, bool even_if_returned)
{
	struct frame *likely = intact_frame_above(here, even_if_returned);
	struct walk walk = { .even_if_returned = even_if_returned };

	if (!likely)
		return NULL;
	_Unwind_Backtrace(visit, &walk);
	return walk.found || !walk.code || walk.code == host.coroutine_end ? walk.found : likely;
}
