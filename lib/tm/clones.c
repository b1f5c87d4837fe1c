// SPDX-License-Identifier: MIT
/*
 * The instrumented clones of functions, for calls through pointers. Each loaded object registers
 * a table, and all are merged into one sorted array under a sequence lock. Searches write
 * nothing, and loading or unloading an object never waits for a transaction.
 */
#include "lib/tm/clones.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "lib/tm/mutex.h"
#include "lib/tm/transaction.h"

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
static struct directory *directory;

static void *search(const void *function)
{
	/* Pairs with make_room(). */
	const struct directory *current = load_acquire(&directory);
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
	/* Pairs with end_change(). */
	uint32_t before = load_acquire(&sequence);
	void *clone = search(function);

	/* The search before the second load; pairs with begin_change(). */
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	if (before & 1 || before != load_relaxed(&sequence)) {
		tm_mutex_lock(&lock);
		clone = search(function);
		tm_mutex_unlock(&lock);
	}
	return clone;
}

static void begin_change(void)
{
	tm_mutex_lock(&lock);
	__atomic_fetch_add(&sequence, 1, __ATOMIC_SEQ_CST);
}

static void end_change(void)
{
	store_release(&sequence, sequence + 1);
	tm_mutex_unlock(&lock);
}

static void make_room(size_t more)
{
	size_t count = directory ? directory->count : 0, room = 2 * (count + more);
	struct directory *larger;

	if (directory && count + more <= directory->room)
		return;
	larger = tm_reallocate(NULL, sizeof(*larger) + room * sizeof(struct entry));
	*larger = (struct directory){ directory, room, count };
	if (count)
		memcpy(larger->entries, directory->entries, count * sizeof(struct entry));
	store_release(&directory, larger);
}

static int compare_entries(const void *left, const void *right)
{
	uintptr_t one = (uintptr_t)((const struct entry *)left)->pair.original;
	uintptr_t other = (uintptr_t)((const struct entry *)right)->pair.original;

	return (one > other) - (one < other);
}

void _ITM_registerTMCloneTable(const struct itm_clone *table, size_t count)
{
	begin_change();
	make_room(count);
	for (size_t index = 0; index < count; index++)
		directory->entries[directory->count + index] = (struct entry){ table[index],
									       table };
	store_relaxed(&directory->count, directory->count + count);
	qsort(directory->entries, directory->count, sizeof(struct entry), compare_entries);
	end_change();
}

void _ITM_deregisterTMCloneTable(const struct itm_clone *table)
{
	size_t kept = 0;

	begin_change();
	if (directory) {
		for (size_t index = 0; index < directory->count; index++) {
			if (directory->entries[index].table != table)
				directory->entries[kept++] = directory->entries[index];
		}
		store_relaxed(&directory->count, kept);
	}
	end_change();
}

void *_ITM_getTMCloneOrIrrevocable(void *function)
{
	void *clone = tm_find_clone(function);

	if (!clone)
		tm_become_irrevocable(tm_self);
	return clone ?: function;
}

/* A missing clone is the program's fault, but it matters only if there may be a cancel. */
void *_ITM_getTMCloneSafe(void *function)
{
	return _ITM_getTMCloneOrIrrevocable(function);
}

static void end_change_in_child(void)
{
	lock = (struct tm_mutex){ .held = 1 };
	end_change();
}

/* Ahead of the gate's handlers, so that a fork takes the lock once no transaction can want it. */
__attribute__((constructor(101))) static void prepare_clones(void)
{
	pthread_atfork(begin_change, end_change, end_change_in_child);
}
