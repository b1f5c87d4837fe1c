// SPDX-License-Identifier: MIT
#include "lib/tm/rtm.h"

#include <corelend/rtm.h>

#include "lib/tm/system.h"

/* Transactions tried. They abort only on an interrupt, unless RTM is forced to abort. */
#define PROBES 64

__attribute__((target("rtm"))) uint32_t tm_rtm_begin(const uint32_t *lock)
{
	return corelend_rtm_begin(lock);
}

__attribute__((target("rtm"))) void tm_rtm_commit(void)
{
	corelend_rtm_commit();
}

/* What one thread can check: a commit keeps a store, and an abort takes one back. */
__attribute__((target("rtm"))) static bool probe(void)
{
	const uint32_t lock = 0;
	volatile uint32_t word = 0;

	for (int attempt = 0; attempt < PROBES && !word; attempt++) {
		if (tm_rtm_begin(&lock) == TM_RTM_STARTED) {
			word = 1;
			tm_rtm_commit();
		}
	}
	if (tm_rtm_begin(&lock) == TM_RTM_STARTED) {
		word = 2;
		_xabort(0);
	}
	return word == 1;
}

bool tm_rtm_usable(void)
{
	static enum {
		UNKNOWN,
		USABLE,
		UNUSABLE
	} verdict;

	if (load_relaxed(&verdict) == UNKNOWN)
		compare_and_swap(&verdict, UNKNOWN,
				 corelend_cpu_has_rtm() && probe() ? USABLE : UNUSABLE);
	return load_relaxed(&verdict) == USABLE;
}
