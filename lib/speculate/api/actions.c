// SPDX-License-Identifier: MIT
/* Lists stay out of malloc(): a call may come from a signal handler, or be the allocator's own. */
#include "lib/speculate/api/actions.h"

#include <sys/mman.h>

#include "lib/speculate/parent/private_mmap.h"
#include "lib/speculate/shared/call_stack.h"

#define SMALLEST_LIST (16 * KIB)

/* A list up to this size is kept for the next call, which saves mapping and faulting it again. */
#define LARGEST_SPARE (16 * MIB)

/* One for each of a few threads or levels of nesting. */
#define SPARES 8

static struct action_list *spares[SPARES];

static struct action_list *take_spare(void)
{
	for (size_t index = 0; index < SPARES; index++) {
		struct action_list *list;

		if (!__atomic_load_n(&spares[index], __ATOMIC_RELAXED))
			continue;
		/* The last owner's writes before ours; pairs with actions_release(). */
		list = __atomic_exchange_n(&spares[index], NULL, __ATOMIC_ACQUIRE);
		if (list)
			return list;
	}
	return NULL;
}

bool actions_are_mapped(const struct action_list *list)
{
	return list && list->capacity >= SMALLEST_LIST;
}

static bool grow(struct action_list **list, size_t needed)
{
	struct action_list *old = *list, *grown = actions_are_mapped(old) ? NULL : take_spare();
	size_t capacity = round_up(
		larger(actions_are_mapped(old) ? 2 * old->capacity : SMALLEST_LIST, needed),
		PAGE_BYTES);

	if (grown && grown->capacity >= needed) {
		capacity = grown->capacity;
	} else {
		if (grown)
			private_munmap(grown, grown->capacity);
		grown = private_mmap(capacity, PROT_READ | PROT_WRITE);
	}
	if (!grown)
		return false;
	if (old)
		copy_bytes(grown, old, sizeof(*old) + old->used);
	grown->capacity = capacity;
	*list = grown;
	if (actions_are_mapped(old))
		private_munmap(old, old->capacity);
	return true;
}

void *actions_extend(struct action_list **list, size_t bytes)
{
	size_t used = *list ? (*list)->used : 0, needed = sizeof(**list) + used + bytes;

	if ((!*list || needed > (*list)->capacity) && !grow(list, needed))
		return NULL;
	(*list)->used += bytes;
	return (char *)(*list + 1) + used;
}

const struct action *actions_next(const struct action_list *list, size_t *offset)
{
	const struct action *action = (const void *)((const char *)(list + 1) + *offset);

	*offset += action_bytes(action->size);
	return action;
}

void actions_run(const struct action *action, uintptr_t stack)
{
	if (action->function)
		call_below(action + 1, action->size, action->function, stack);
}

void actions_release(struct action_list **list)
{
	struct action_list *released = *list;

	*list = NULL;
	if (!actions_are_mapped(released))
		return;
	released->used = 0;
	for (size_t index = 0; index < SPARES && released->capacity <= LARGEST_SPARE; index++) {
		struct action_list *none = NULL;

		/* Our writes before the next owner's; pairs with take_spare(). */
		if (__atomic_compare_exchange_n(&spares[index], &none, released, false,
						__ATOMIC_RELEASE, __ATOMIC_RELAXED))
			return;
	}
	private_munmap(released, released->capacity);
}
