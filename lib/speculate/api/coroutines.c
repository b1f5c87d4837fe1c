// SPDX-License-Identifier: MIT
/*
 * Nothing may be linked through such a stack, so its frames are listed in a table of ours, and
 * each is looked at only after the kernel has said that it can be read. The table takes no lock and
 * never moves, since a signal handler's stack is one of them and a coroutine may change threads.
 */
#include "lib/speculate/api/coroutines.h"

#include <sys/mman.h>
#include <unwind.h>

#include "lib/client/client.h"
#include "lib/speculate/parent/private_mmap.h"
#include "lib/speculate/shared/call_stack.h"

/* So that a block, with its link, fills a page. */
#define BLOCK_LISTINGS 170

/* A thread's stack ends within so much of the end of glibc's descriptor of it. */
#define DESCRIPTOR_SLACK (2 * PAGE_BYTES)
#define SMALLEST_THREAD_STACK (16 * KIB)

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
	uintptr_t start;
	size_t bytes;
} thread_stack;

/*
 * pthread_getattr_np() allocates, and a call may come from a signal handler or an allocator. But
 * glibc puts a thread's descriptor at the top of its stack, and notes that stack's start and size
 * there side by side. The first thread has no such pair. Where none is found, the table serves.
 */
static void survey_thread_stack(void)
{
	const memory_word *descriptor = __builtin_thread_pointer();
	uintptr_t self = (uintptr_t)descriptor;

	for (size_t word = 0; word + 1 < process_info.descriptor_bytes / sizeof(*descriptor);
	     word++) {
		uintptr_t start = descriptor[word];
		size_t bytes = descriptor[word + 1];

		if (start < self && bytes < start && bytes >= SMALLEST_THREAD_STACK &&
		    start + bytes - self - process_info.descriptor_bytes < DESCRIPTOR_SLACK) {
			thread_stack.start = start;
			thread_stack.bytes = bytes;
			break;
		}
	}
	/* The answer before the flag, for a signal handler that reads both in this thread. */
	__atomic_signal_fence(__ATOMIC_RELEASE);
	thread_stack.surveyed = true;
}

bool is_in_thread_stack(uintptr_t address)
{
	if (!thread_stack.surveyed)
		survey_thread_stack();
	return address - thread_stack.start < thread_stack.bytes;
}

static struct block *next_block(const struct block *block)
{
	return __atomic_load_n(&block->next, __ATOMIC_RELAXED);
}

/* A coroutine that has changed threads vacates its entry from the new one. */
static struct frame *frame_of(const struct listing *listing)
{
	return __atomic_load_n(&listing->frame, __ATOMIC_RELAXED);
}

static bool is_own(const struct listing *listing)
{
	return __atomic_load_n(&listing->thread, __ATOMIC_RELAXED) == __builtin_thread_pointer();
}

static struct listing *next_listing(struct block **block, size_t *index)
{
	for (; *block; *block = next_block(*block), *index = 0) {
		size_t used = smaller(__atomic_load_n(&(*block)->used, __ATOMIC_RELAXED),
				      BLOCK_LISTINGS);

		if (*index < used)
			return &(*block)->listings[(*index)++];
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
		added = private_mmap(sizeof(*added), PROT_READ | PROT_WRITE);
		if (!added)
			return NULL;
		if (!__atomic_compare_exchange_n(&block->next, &none, added, false,
						 __ATOMIC_RELAXED, __ATOMIC_RELAXED))
			private_munmap(added, sizeof(*added));
	}
}

static void vacate(struct listing *listing)
{
	__atomic_store_n(&listing->frame, NULL, __ATOMIC_RELAXED);
	/* Our writes before the next owner's; pairs with claim_listing(). */
	__atomic_store_n(&listing->thread, NULL, __ATOMIC_RELEASE);
}

bool coroutines_add(struct frame *frame)
{
	struct block *block = &first_block;
	struct listing *listing;
	size_t index = 0;

	while ((listing = next_listing(&block, &index)) &&
	       !(is_own(listing) && frame_of(listing) == frame))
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
	__atomic_store_n(&listing->frame, frame, __ATOMIC_RELAXED);
	return true;
}

void coroutines_remove(struct frame *frame)
{
	struct listing *listing = frame->listing;

	/* The entry may outlast this call, and the compiler would drop a plain store. */
	__atomic_store_n(&frame->seal, 0, __ATOMIC_RELAXED);
	if (frame_of(listing) == frame && !--listing->calls)
		vacate(listing);
}

/* A sandbox might not let us ask. */
static bool is_readable(const uintptr_t *word, uintptr_t here)
{
	return page_of((uintptr_t)word) == page_of(here) || client_sandboxed ||
	       process_is_readable(word);
}

/* Returns the calling thread's lowest frame above @address, and sets *@entry to its entry. */
static struct frame *frame_above(uintptr_t address, struct listing **entry)
{
	struct block *block = &first_block;
	struct frame *lowest = NULL;
	size_t index = 0;

	for (struct listing *listing; (listing = next_listing(&block, &index));) {
		struct frame *frame = is_own(listing) ? frame_of(listing) : NULL;

		if ((uintptr_t)frame > address && (!lowest || frame < lowest)) {
			lowest = frame;
			*entry = listing;
		}
	}
	return lowest;
}

static bool is_open(const struct frame *frame, bool even_if_returned)
{
	return frame->seal == frame_seal(frame) && (even_if_returned || !frame->returned);
}

static struct frame *intact_frame_above(uintptr_t here, bool even_if_returned)
{
	struct listing *listing = NULL;

	for (struct frame *frame = frame_above(here, &listing); frame;
	     frame = frame_above((uintptr_t)frame, &listing)) {
		if (is_readable(&frame->seal, here)) {
			if (is_open(frame, even_if_returned))
				return frame;
		} else if (frame_of(listing) == frame) {
			vacate(listing);
		}
	}
	return NULL;
}

/* Another thread's stack may go at any moment, and in a sandbox any may have gone. */
static bool has_doubtful_frame_above(uintptr_t here)
{
	struct block *block = &first_block;
	size_t index = 0;

	for (struct listing *listing; (listing = next_listing(&block, &index));)
		if ((uintptr_t)frame_of(listing) > here && (client_sandboxed || !is_own(listing)))
			return true;
	return false;
}

/* The link puts the second between our unwinder and the first, which is libgcc's. */
const void *find_tables(void *code, void *bases) __asm__("__real__Unwind_Find_FDE");
const void *find_any_tables(void *code, void *bases) __asm__("__wrap__Unwind_Find_FDE");

/*
 * Where it has no tables the unwinder reads the code, and a coroutine's first return address may
 * point anywhere. So it is given the tables of a function that ends every walk.
 */
const void *find_any_tables(void *code, void *bases)
{
	return find_tables(code, bases) ?: find_tables((void *)arch_switch_stack, bases);
}

/* @lost_at is the return address with no tables at which the walk ended, or 0; with its stack. */
struct walk {
	bool even_if_returned;
	uintptr_t lost_at;
	uintptr_t lost_stack;
	struct frame *found;
};

static _Unwind_Reason_Code visit(struct _Unwind_Context *context, void *argument)
{
	uintptr_t code = _Unwind_GetIP(context);
	struct walk *walk = argument;
	struct frame *frame;

	if (code == process_info.coroutine_end)
		return _URC_NORMAL_STOP;
	if (_Unwind_GetRegionStart(context) == (uintptr_t)arch_switch_stack) {
		walk->lost_at = code;
		walk->lost_stack = _Unwind_GetCFA(context);
		return _URC_NORMAL_STOP;
	}
	if (code != (uintptr_t)call_guarded_return)
		return _URC_NO_REASON;
	/* An exception ends each call that it passes before it gives up the stack of any. */
	frame = *(struct frame *const *)_Unwind_GetCFA(context);
	if (!is_open(frame, walk->even_if_returned))
		return _URC_NO_REASON;
	walk->found = frame;
	return _URC_NORMAL_STOP;
}

/*
 * A stack ends at a page that cannot be read, or at the return address that makecontext() left.
 * Our own frames may hold copies of that, so only the program's are searched.
 */
static bool stack_reaches(uintptr_t from, const struct frame *frame)
{
	for (uintptr_t at = from; at < (uintptr_t)frame - NESTED_CALL_DEPTH; at += 8)
		if ((!(at % PAGE_BYTES) && !is_readable((const uintptr_t *)at, from - 1)) ||
		    (at % 16 == 8 && *(const memory_word *)at == process_info.coroutine_end))
			return false;
	return true;
}

/*
 * An intact frame may be another coroutine's, or one that longjmp() has left. Only the unwinder can
 * tell. Where that meets code that it has no tables for, the frame is believed if it is on this
 * stack.
 */
struct frame *coroutines_enclosing(uintptr_t here, bool even_if_returned)
{
	struct walk walk = { .even_if_returned = even_if_returned };
	struct frame *frame;

	if (!has_doubtful_frame_above(here) && !intact_frame_above(here, even_if_returned))
		return NULL;
	_Unwind_Backtrace(visit, &walk);
	if (!walk.lost_at || !is_readable((const uintptr_t *)walk.lost_at, here))
		return walk.found;
	frame = intact_frame_above(here, even_if_returned);
	return frame && stack_reaches(walk.lost_stack, frame) ? frame : NULL;
}
