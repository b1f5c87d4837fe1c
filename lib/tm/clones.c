// SPDX-License-Identifier: MIT
/*
 * The instrumented clones of functions, for calls through pointers. Each loaded object registers
 * a table, and all are merged into one sorted array. A change builds the next array in a spare and
 * swaps the two, so the current one is whole at every moment, that of a fork included. Searches
 * write nothing, and neither they nor changes ever wait for a transaction.
 */
#include "lib/tm/clones.h"

#include <stdlib.h>

#include "lib/tm/mutex.h"
#include "lib/tm/transaction.h"

/* In bytes, as GCC aligns them when it optimises. */
#define FUNCTION_ALIGNMENT 16

struct entry {
	struct itm_clone pair;
	const struct itm_clone *table;
};

/* An outgrown array stays, as a search may be in it. Together they are smaller than the last. */
struct directory {
	struct directory *outgrown;
	size_t room;
	size_t count;
	struct entry entries[];
};

static struct tm_mutex lock;
static uint32_t sequence;
static struct directory *directory, *spare;

static void *search(const struct directory *current, const void *function)
{
	size_t low = 0, high = current ? load_relaxed(&current->count) : 0;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		const struct itm_clone *pair = &current->entries[middle].pair;
		uintptr_t original = (uintptr_t)load_relaxed(&pair->original);

		if (original == (uintptr_t)function)
			return load_relaxed(&pair->clone);
		if (original < (uintptr_t)function)
			low = middle + 1;
		else
			high = middle;
	}
	return NULL;
}

void *tm_find_clone(const void *function)
{
	for (;;) {
		/* Both pair with end_change(). */
		uint32_t before = load_acquire(&sequence);
		void *clone = search(load_acquire(&directory), function);

		/* The search before the second load; pairs with end_change(). */
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		if (before == load_relaxed(&sequence))
			return clone;
	}
}

/* Fills the spare with the entries that are not from @table, and leaves room for @more. */
static void begin_change(const struct itm_clone *table, size_t more)
{
	size_t count, kept = 0;

	tm_mutex_lock(&lock);
	count = directory ? directory->count : 0;
	if (!spare || spare->room < count + more) {
		size_t room = 2 * (count + more);
		struct directory *larger =
			tm_reallocate(NULL, sizeof(*larger) + room * sizeof(struct entry));

		*larger = (struct directory){ .outgrown = spare, .room = room };
		spare = larger;
	}
	for (size_t index = 0; index < count; index++) {
		if (directory->entries[index].table != table)
			spare->entries[kept++] = directory->entries[index];
	}
	store_relaxed(&spare->count, kept);
}

static void end_change(void)
{
	spare = __atomic_exchange_n(&directory, spare, __ATOMIC_RELEASE);
	/* After the swap, and before the next change reuses the array that a search may be in. */
	__atomic_fetch_add(&sequence, 1, __ATOMIC_SEQ_CST);
	tm_mutex_unlock(&lock);
}

static int compare_entries(const void *left, const void *right)
{
	uintptr_t one = (uintptr_t)((const struct entry *)left)->pair.original;
	uintptr_t other = (uintptr_t)((const struct entry *)right)->pair.original;

	return (one > other) - (one < other);
}

void _ITM_registerTMCloneTable(const struct itm_clone *table, size_t count)
{
	begin_change(table, count);
	for (size_t index = 0; index < count; index++)
		spare->entries[spare->count + index] = (struct entry){ table[index], table };
	store_relaxed(&spare->count, spare->count + count);
	qsort(spare->entries, spare->count, sizeof(struct entry), compare_entries);
	end_change();
}

void _ITM_deregisterTMCloneTable(const struct itm_clone *table)
{
	begin_change(table, 0);
	end_change();
}

static struct tm_cached_clone *cache_entry(struct tm_thread *self, const void *function)
{
	return &self->clones[(uintptr_t)function / FUNCTION_ALIGNMENT % TM_CACHED_CLONES];
}

/* @self is NULL for a thread that asks before its first transaction. */
static never_inlined void *find_and_cache(struct tm_thread *self, void *function)
{
	/* Before the search, so that a change during it leaves the entry stale. */
	uint32_t before = load_acquire(&sequence);
	void *clone = tm_find_clone(function);

	if (self && clone)
		*cache_entry(self, function) = (struct tm_cached_clone){ function, clone, before };
	else if (self)
		tm_become_irrevocable(self);
	return clone ?: function;
}

/* A comparison function is called through its pointer at every node of a search. */
static always_inlined void *clone_or_irrevocable(void *function)
{
	struct tm_thread *self = tm_self;

	if (likely(self)) {
		const struct tm_cached_clone *cached = cache_entry(self, function);

		if (likely(cached->original == function &&
			   cached->sequence == load_relaxed(&sequence)))
			return cached->clone;
	}
	return find_and_cache(self, function);
}

void *_ITM_getTMCloneOrIrrevocable(void *function)
{
	return clone_or_irrevocable(function);
}

/* A missing clone is the program's fault, but it matters only if there may be a cancel. */
void *_ITM_getTMCloneSafe(void *function)
{
	return clone_or_irrevocable(function);
}

void tm_clones_reset(void)
{
	/* A change that was cut short may have made the spare current and yet left it the spare. */
	if (spare == directory)
		spare = NULL;
	lock = (struct tm_mutex){ 0 };
}
