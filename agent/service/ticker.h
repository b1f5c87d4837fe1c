/* SPDX-License-Identifier: MIT */
/* Periodic work that goes on only while there are clients or busy processes. */
#ifndef CORELEND_AGENT_SERVICE_TICKER_H
#define CORELEND_AGENT_SERVICE_TICKER_H

#include "agent/agent.h"

/**
 * struct ticker - zeroed but for the first three to start
 * @agent: started
 * @tick: the work. It runs once more after the last client has left, however briefly that stayed
 * @period_ns: the least time between two ticks
 * @timer: on while there is work
 * @post_event: on otherwise; runs after any other event, and wakes nothing itself
 * @ticked_ns: when the latest tick was
 * @arrivals: how many programs had tried to join by then
 */
struct ticker {
	struct agent *agent;
	void (*tick)(struct ticker *ticker);
	uint64_t period_ns;
	sd_event_source *timer, *post_event;
	uint64_t ticked_ns, arrivals;
};

/* Returns 0 or a negative errno. */
int ticker_start(struct ticker *ticker);

/* Ticks at once, and counts the period from here. */
void ticker_tick(struct ticker *ticker);

void ticker_stop(struct ticker *ticker);

#endif
