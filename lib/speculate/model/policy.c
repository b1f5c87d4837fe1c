// SPDX-License-Identifier: MIT
#include "lib/speculate/model/policy.h"

#include "lib/base/arch_x86_64.h"
#include "lib/speculate/model/predictor.h"

/* Size level 0 is below this, where no call can profit. Each further level is thrice as long. */
#define SHORTEST_LEVEL_NS (4 * MICROSECOND)

/*
 * The levels of the record. Until a call has committed, they count the options that were tried.
 * From then on they count those that cost time, or grade the gain. Counts double from level to
 * level.
 */
#define UNPROVEN_LEVELS 5
#define LOSING_LEVELS 4
#define GAINING_LEVELS 3
_Static_assert(UNPROVEN_LEVELS + LOSING_LEVELS + GAINING_LEVELS == CORELEND_RECORD_LEVELS, "");

/* A gain is small below one part in this many of the time, and great above three times that. */
#define SMALL_GAIN_PART 12

static unsigned int share_level(uint32_t share, unsigned int levels)
{
	return smaller(share * levels / SHARE_ONE, levels - 1);
}

uint16_t policy_state(size_t free_workers, uint64_t call_ns, uint32_t confidence)
{
	unsigned int state = free_workers <= 1 ? 0 : free_workers <= 3 ? 1 : 2, size = 0;

	for (uint64_t bound = SHORTEST_LEVEL_NS;
	     call_ns >= bound && size < CORELEND_SIZE_LEVELS - 1; bound *= 3)
		size++;
	state = state * CORELEND_SIZE_LEVELS + size;
	state = state * CORELEND_CONFIDENCE_LEVELS +
		share_level(confidence, CORELEND_CONFIDENCE_LEVELS);
	return state * CORELEND_RECORD_LEVELS;
}

static unsigned int bit_length(uint32_t count)
{
	return count ? 32 - __builtin_clz(count) : 0;
}

uint16_t policy_state_with(uint16_t state, const struct policy_record *record)
{
	int64_t small_ns = (int64_t)(record->elapsed_ns / SMALL_GAIN_PART);

	/* Failing for an option or two is the rule, so these levels are half as wide again. */
	if (!record->proven)
		return state +
		       smaller(bit_length((2 * record->losses + 1) / 3), UNPROVEN_LEVELS - 1);
	state += UNPROVEN_LEVELS;
	if (record->losses)
		return state + smaller(bit_length(record->losses), LOSING_LEVELS) - 1;
	return state + LOSING_LEVELS + (record->saved_ns > small_ns) +
	       (record->saved_ns > 3 * small_ns);
}

enum corelend_option policy_choose(const struct corelend_channel *channel, uint16_t state,
				   uint64_t *random)
{
	struct corelend_policy_entry entry;
	unsigned int option;

	__atomic_load(&channel->speculation.policy[state], &entry, __ATOMIC_RELAXED);
	/* Knuth's linear congruential generator, of which only the top bits are good. */
	*random = *random * 6364136223846793005ULL + 1442695040888963407ULL;
	option = *random >> 48 < entry.exploration ? entry.alternative : entry.option;
	return option < CORELEND_OPTION_COUNT ? option : CORELEND_OPTION_DECLINE;
}

void policy_log(struct corelend_channel *channel, const struct corelend_experience *experience)
{
	uint64_t head = __atomic_load_n(&channel->speculation.ring.head, __ATOMIC_RELAXED);

	channel->speculation.ring.entries[head % CORELEND_RING_SIZE] = *experience;
	/* The entry before the head; pairs with the agent's load of it. */
	__atomic_store_n(&channel->speculation.ring.head, head + 1, __ATOMIC_RELEASE);
}
