/* SPDX-License-Identifier: MIT */
/* The actor's side of the dispatch policy: see <corelend/dispatch.h>. */
#ifndef CORELEND_SPECULATE_MODEL_POLICY_H
#define CORELEND_SPECULATE_MODEL_POLICY_H

#include <corelend/channel.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/**
 * struct policy_record - what has come of the options that dispatched
 * @proven: a call has committed
 * @saved_ns: what the recent ones have saved, the older ones counting less and less
 * @elapsed_ns: what they took, likewise
 * @losses: how many have cost time since @saved_ns was last above zero
 */
struct policy_record {
	bool proven;
	int64_t saved_ns;
	uint64_t elapsed_ns;
	uint32_t losses;
};

/* @confidence is a share of SHARE_ONE. The state is that of a program that has tried nothing. */
uint16_t policy_state(size_t free_workers, uint64_t call_ns, uint32_t confidence);

/* The same @state, for a program that has @record. */
uint16_t policy_state_with(uint16_t state, const struct policy_record *record);

/* Advances the generator *@random, whose first state may be anything. */
enum corelend_option policy_choose(const struct corelend_channel *channel, uint16_t state,
				   uint64_t *random);

void policy_log(struct corelend_channel *channel, const struct corelend_experience *experience);

#endif
