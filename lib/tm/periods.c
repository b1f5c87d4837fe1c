// SPDX-License-Identifier: MIT
#include "lib/tm/periods.h"

#include "lib/client/client.h"
#include "lib/tm/phases.h"

/* Adding up this many slots takes about a hundredth of a period. More make the periods longer. */
#define SLOTS_PER_PERIOD 32

/* The one that is running. */
static struct period {
	uint64_t due_ns;
	/* Where its phase's entry is in the table, and what that was. */
	const __u64 *entry;
	uint64_t entry_value;
	uint64_t choice;
	uint64_t number;
	uint32_t phase;
} period cache_aligned;

static uint32_t flags cache_aligned;

void tm_period_flag(uint32_t flag)
{
	if (!(load_relaxed(&flags) & flag))
		__atomic_fetch_or(&flags, flag, __ATOMIC_RELAXED);
}

bool tm_period_is_over(uint64_t now_ns)
{
	const __u64 *entry = load_relaxed(&period.entry);

	return now_ns >= load_relaxed(&period.due_ns) ||
	       (entry && load_relaxed(entry) != load_relaxed(&period.entry_value));
}

static void add_up(const struct corelend_channel *channel, uint32_t slots,
		   struct corelend_counts *totals)
{
	__u64 sums[sizeof(*totals) / sizeof(__u64)] = { 0 };

	for (uint32_t slot = 0; slot < slots && slot < CORELEND_SLOTS; slot++) {
		const __u64 *counts = (const __u64 *)&channel->slots[slot].counts;

		for (size_t index = 0; index < sizeof(sums) / sizeof(*sums); index++)
			sums[index] += load_relaxed(&counts[index]);
	}
	__builtin_memcpy(totals, sums, sizeof(sums));
}

static void log_period(struct corelend_channel *channel, uint32_t slots, uint64_t now_ns)
{
	struct corelend_period *entry = &channel->phases.periods[period.number % CORELEND_PERIODS];

	entry->ended_ns = now_ns;
	entry->choice = period.choice;
	entry->phase = period.phase;
	entry->flags = __atomic_exchange_n(&flags, 0, __ATOMIC_RELAXED);
	add_up(channel, slots, &entry->totals);
	/* The entry before the count; pairs with the agent's read of the count. */
	store_release(&channel->phases.logged, ++period.number);
}

void tm_period_update(struct corelend_knobs *knobs)
{
	struct corelend_channel *channel = corelend_client_channel();
	uint32_t phase = tm_phase(), slots = load_relaxed(&channel->header.slots_used);
	uint64_t entry = load_relaxed(&channel->phases.choices[phase]), now_ns = tm_now_ns();
	bool tuned = corelend_decision_stands(&channel->decision_page, now_ns);
	uint64_t choice;

	store_relaxed(&period.entry, &channel->phases.choices[phase]);
	store_relaxed(&period.entry_value, entry);
	if (entry && tuned)
		corelend_choice_unpack(entry, knobs);
	choice = corelend_choice_pack(knobs);
	if (now_ns < period.due_ns && phase == period.phase && choice == period.choice)
		return;
	if (tuned)
		log_period(channel, slots, now_ns);
	period.phase = phase;
	period.choice = choice;
	store_relaxed(&period.due_ns,
		      now_ns + (uint64_t)CORELEND_PERIOD_NS * (1 + slots / SLOTS_PER_PERIOD));
}

void tm_periods_reset(void)
{
	period = (struct period){ 0 };
}
