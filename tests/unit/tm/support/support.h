/* SPDX-License-Identifier: MIT */
/* Lets a test be the agent and the hardware, and call the ABI as compiled code would. */
#ifndef CORELEND_TESTS_UNIT_TM_SUPPORT_H
#define CORELEND_TESTS_UNIT_TM_SUPPORT_H

#include <pthread.h>
#include <sched.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/client/client.h"
#include "lib/tm/abi.h"
#include "lib/tm/backend.h"
#include "lib/tm/rtm.h"
#include "tests/unit/unit.h"
#include "lib/base/units.h"

#define MAY_CANCEL (ITM_HAS_INSTRUMENTED | ITM_HAS_UNINSTRUMENTED)
#define ORDINARY (MAY_CANCEL | ITM_NEVER_CANCELS)

uint64_t _ITM_RU8(const void *address);
void _ITM_WU8(void *address, uint64_t value);

void publish_knobs(struct corelend_knobs knobs);
#define decide(...) publish_knobs((struct corelend_knobs){ __VA_ARGS__ })

/* Adds one to a word in a transaction, and returns the code path that it took. */
uint32_t increment(uint64_t *word);

/**
 * struct rtm_script - the hardware, as one thread sees it
 * @statuses: what its next attempts return; after these, all end in a conflict
 * @count: how many there are
 * @attempts: how many attempts it has made
 * @commits: how many it has committed
 * @active: it is in a hardware transaction
 */
struct rtm_script {
	const uint32_t *statuses;
	size_t count;
	size_t attempts;
	size_t commits;
	bool active;
};

extern __thread struct rtm_script rtm_script;
extern bool rtm_present;

/**
 * struct rival - a thread that increments words in one transaction
 * @words: up to two of them
 * @in_hardware: its first attempt in hardware succeeds
 * @counts: its counters, once it has begun
 * @commits_before: what they said at that time
 * @returned: its commit has returned
 * @thread: for pthread_join()
 */
struct rival {
	uint64_t *words[2];
	bool in_hardware;
	struct corelend_counts *counts;
	uint64_t commits_before;
	bool returned;
	pthread_t thread;
};

/* Returns once the rival has committed. It may then still be waiting for other transactions. */
void let_rival_commit(struct rival *rival);

#endif
