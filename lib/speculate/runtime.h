/* SPDX-License-Identifier: MIT */
/* The program's side of speculation. Only the main thread uses it, with signals blocked. */
#ifndef CORELEND_SPECULATE_RUNTIME_H
#define CORELEND_SPECULATE_RUNTIME_H

#include "lib/speculate/crew.h"
#include "lib/speculate/dispatch.h"
#include "lib/speculate/ledger.h"
#include "lib/speculate/mappings.h"
#include "lib/speculate/predictor.h"
#include "lib/speculate/watch.h"

/**
 * struct runtime - all zeroes at first, and again in the child of any kind of fork
 * @watches: see watch.h
 * @channel: the client's
 * @decision: the one in force
 * @sequence: the decision page's, when that was read
 * @reviewed_ns: when it was
 * @dormant_until_ns: calls go unobserved until then, on the coarse clock; or 0
 * @dormant_calls: how many have
 * @spawn_after_ns: no worker is started before then
 * @spawn_failures: how many in a row could not be
 * @awake_calls: how many calls were observed since the last dormancy
 * @signals: the mask that the program had
 * @call_ns: by site, the mean time of the calls that the program ran itself
 * @yield: the share of recent attempts that committed
 * @misses: how many in a row did not
 * @lessons: how many failures were put down to learning the program's habits
 * @unbilled_ns: the runtime's own time, not yet charged to an option
 * @cursor: the first call that is neither dispatched nor left to the program
 * @round: how many calls were dispatched since the last that was left to it
 * @flush_epoch: see struct job
 * @donation_bytes: how much heap a job is to be given
 * @random: for exploration
 * @decline: the option in progress, if its @steps is not 0 and that option is to decline
 * @declined_ns: when it began
 * @records: by site, its function's
 * @ledger: see ledger.h
 * @forecast: scratch space
 * @mappings: scratch space
 * @crew: see crew.h
 * @predictor: see predictor.h; its grammar follows
 */
struct runtime {
	struct watch_set watches;
	struct corelend_channel *channel;
	struct corelend_decision decision;
	uint32_t sequence;
	uint64_t reviewed_ns;
	uint64_t dormant_until_ns;
	uint64_t dormant_calls;
	uint64_t spawn_after_ns;
	uint32_t spawn_failures;
	uint64_t awake_calls;
	uint64_t signals;
	uint64_t call_ns[PREDICTOR_SITES];
	uint32_t yield;
	uint32_t misses;
	uint32_t lessons;
	uint64_t unbilled_ns;
	uint64_t cursor;
	size_t round;
	uint32_t flush_epoch;
	size_t donation_bytes;
	uint64_t random;
	struct corelend_experience decline;
	uint64_t declined_ns;
	struct corelend_function *records[PREDICTOR_SITES];
	struct ledger ledger;
	struct forecast forecast;
	struct mappings mappings;
	struct crew crew;
	struct predictor predictor;
};

static inline bool dispatches_always(const struct runtime *runtime)
{
	return runtime->decision.knobs.dispatch == CORELEND_DISPATCH_ALWAYS;
}

/* plan.c */

/* The policy's state, for a call of @site. */
uint16_t plan_state(const struct runtime *runtime, uint32_t site);

/* Hands predicted calls to free workers. Returns false if there is nothing to stay awake for. */
bool plan_calls(struct runtime *runtime, const struct call *call, uint64_t *entered_ns);

/* settle.c */

/* Commits the present call from a worker, if one has run it. Returns the time billed for that. */
uint64_t settle_call(struct runtime *runtime, struct call *call);

void settle_cancel_all(struct runtime *runtime);

#endif
