// SPDX-License-Identifier: MIT
/* The interface for a program's own thread pool. */
#include <corelend/corelend.h>

#include "lib/client/client.h"
#include "lib/speculate/worker.h"

void corelend_progress(uint64_t units)
{
	/* A worker's units count when its call commits. */
	if (worker)
		worker->scratch.progress += units;
	else if (!host.sandboxed)
		corelend_count(&corelend_client_counts()->progress, units);
}

unsigned int corelend_threads(unsigned int max)
{
	struct corelend_decision decision;

	corelend_client_decision(&decision);
	return decision.knobs.threads && decision.knobs.threads < max ? decision.knobs.threads :
									max;
}
