// SPDX-License-Identifier: MIT
#include "lib/tm/fence.h"

#include <corelend/system_call.h>
#include <linux/membarrier.h>

#include "lib/tm/system.h"

/* Two of the slowest scheduler ticks, and millions of times what a store takes to be seen. */
#define DRAIN_NS 20000000

static bool available;

static bool membarrier(int command)
{
	return !CORELEND_SYSCALL(membarrier, command);
}

void tm_fence_register(void)
{
	store_relaxed(&available,
		      tm_unrestricted && membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED));
}

bool tm_fence_available(void)
{
	return load_relaxed(&available);
}

void tm_fence_all_threads(void)
{
	uint64_t drained_ns;
	uint32_t never_woken = 0;

	if (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED))
		return;
	/*
	 * The kernel was short of memory. On x86 only the store buffer lets a
	 * load pass a store, so for the threads that still rely on us it is enough to outwait it.
	 */
	store_relaxed(&available, false);
	drained_ns = tm_now_ns() + DRAIN_NS;
	while (tm_now_ns() < drained_ns)
		tm_sleep(&never_woken, 0, TM_NAP_NS);
}
