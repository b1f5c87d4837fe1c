// SPDX-License-Identifier: MIT
/* The interface for a program's own thread pool. */
#include <corelend/corelend.h>

#include "lib/client/client.h"
#include "lib/speculate/worker/worker.h"

/* Apart, so that every later call needs no frame. */
__attribute__((noinline, cold)) static void count_first(uint64_t units)
{
	if (!client_sandboxed)
		corelend_count(&corelend_client_counts()->progress, units);
}

void corelend_progress(uint64_t units)
{
	if (worker)
		worker_count_progress(units);
	else if (client_slot)
		corelend_count(&client_slot->counts.progress, units);
	else
		count_first(units);
}

unsigned int corelend_threads(unsigned int max)
{
	struct corelend_decision decision;

	corelend_client_decision(&decision);
	return decision.knobs.threads && decision.knobs.threads < max ? decision.knobs.threads :
									max;
}
