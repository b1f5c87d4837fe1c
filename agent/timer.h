/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_AGENT_TIMER_H
#define CORELEND_AGENT_TIMER_H

#include <systemd/sd-event.h>

#include "common/clock.h"

/* Has a timer on CLOCK_MONOTONIC fire once, after @delay_ns, unless it is set to fire sooner. */
static inline void timer_hasten(sd_event_source *timer, uint64_t delay_ns)
{
	uint64_t due_us = (monotonic_ns() + delay_ns) / MICROSECOND, set_us;

	if (sd_event_source_get_enabled(timer, NULL) > 0 &&
	    sd_event_source_get_time(timer, &set_us) >= 0 && set_us <= due_us)
		return;
	sd_event_source_set_time(timer, due_us);
	sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

#endif
