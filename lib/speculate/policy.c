// SPDX-License-Identifier: MIT
#include "lib/speculate/policy.h"

#include "lib/speculate/machine.h"
#include "lib/speculate/predictor.h"

/* Size level 0 is below this, where no call can profit. Each further level is thrice as long. */
#define SHORTEST_LEVEL_NS (4 * MICROSECOND)

/* A start or a preempted worker can spoil an option or two. So many in a row are no accident. */
#define MANY_LOSSES 3

static unsigned int share_level(uint32_t share, unsigned int levels)
{
	return smaller(share * levels / SHARE_ONE, levels - 1);
}

uint16_t policy_state(size_t free_workers, uint64_t call_ns, uint32_t confidence, uint32_t yield)
{
	unsigned int state = free_workers <= 1 ? 0 : free_workers <= 3 ? 1 : 2, size = 0;

	for (uint64_t bound = SHORTEST_LEVEL_NS;
	     call_ns >= bound && size < CORELEND_SIZE_LEVELS - 1; bound *= 3)
		size++;
	state = state * CORELEND_SIZE_LEVELS + size;
	state = state * CORELEND_CONFIDENCE_LEVELS +
		share_level(confidence, CORELEND_CONFIDENCE_LEVELS);
	state = state * CORELEND_YIELD_LEVELS + share_level(yield, CORELEND_YIELD_LEVELS);
	return state * CORELEND_LOSS_LEVELS;
}

uint16_t policy_state_after(uint16_t state, uint32_t losses)
{
	return state + (losses > 0) + (losses >= MANY_LOSSES);
}

enum corelend_option policy_choose(const struct corelend_channel *channel, uint16_t state,
				   uint64_t *random)
{
	struct corelend_policy_entry entry;
	unsigned int option;

	__atomic_load(&channel->policy[state], &entry, __ATOMIC_RELAXED);
	/* Knuth's linear congruential generator, of which only the top bits are good. */
	*random = *random * 6364136223846793005ULL + 1442695040888963407ULL;
	option = *random >> 48 < entry.exploration ? entry.alternative : entry.option;
	return option < CORELEND_OPTION_COUNT ? option : CORELEND_OPTION_DECLINE;
}

void policy_log(struct corelend_channel *channel, const struct corelend_experience *experience)
{
	uint64_t head = __atomic_load_n(&channel->ring.head, __ATOMIC_RELAXED);

	channel->ring.entries[head % CORELEND_RING_SIZE] = *experience;
	/* The entry before the head; pairs with the agent's load of it. */
	__atomic_store_n(&channel->ring.head, head + 1, __ATOMIC_RELEASE);
}
