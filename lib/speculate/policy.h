/* SPDX-License-Identifier: MIT */
/* The actor's side of the dispatch policy: see <corelend/dispatch.h>. */
#ifndef CORELEND_SPECULATE_POLICY_H
#define CORELEND_SPECULATE_POLICY_H

#include <corelend/channel.h>
#include <stddef.h>
#include <stdint.h>

/* @confidence and @yield are shares of SHARE_ONE. The state is that of no losses. */
uint16_t policy_state(size_t free_workers, uint64_t call_ns, uint32_t confidence, uint32_t yield);

/* The same @state, after @losses options in a row have dispatched and cost time. */
uint16_t policy_state_after(uint16_t state, uint32_t losses);

/* Advances the generator *@random, whose first state may be anything. */
enum corelend_option policy_choose(const struct corelend_channel *channel, uint16_t state,
				   uint64_t *random);

void policy_log(struct corelend_channel *channel, const struct corelend_experience *experience);

#endif
