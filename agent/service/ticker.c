// SPDX-License-Identifier: MIT
#include "agent/service/ticker.h"

#include <sys/param.h>

#include "common/units.h"
#include "common/clock.h"

/* sd-event's default: within this much, a tick shares a round's wake-up. */
#define TICK_ACCURACY_US 250000

static uint64_t count_arrivals(const struct agent *agent)
{
	return agent->totals.joined + agent->totals.refused;
}

static void schedule(struct ticker *ticker)
{
	bool due = !TAILQ_EMPTY(&ticker->agent->clients) || ticker->agent->observer.followed ||
		   count_arrivals(ticker->agent) != ticker->arrivals;

	sd_event_source_set_time(ticker->timer,
				 (ticker->ticked_ns + ticker->period_ns) / MICROSECOND);
	sd_event_source_set_enabled(ticker->timer, due ? SD_EVENT_ONESHOT : SD_EVENT_OFF);
	sd_event_source_set_enabled(ticker->post_event, due ? SD_EVENT_OFF : SD_EVENT_ON);
}

void ticker_tick(struct ticker *ticker)
{
	ticker->ticked_ns = monotonic_ns();
	ticker->arrivals = count_arrivals(ticker->agent);
	ticker->tick(ticker);
	schedule(ticker);
}

static int on_timer(sd_event_source *timer, uint64_t due_us, void *ticker)
{
	ticker_tick(ticker);
	return 0;
}

static int on_event(sd_event_source *post_event, void *ticker)
{
	schedule(ticker);
	return 0;
}

int ticker_start(struct ticker *ticker)
{
	sd_event *event = ticker->agent->event;
	int error = sd_event_add_time(event, &ticker->timer, CLOCK_MONOTONIC, UINT64_MAX,
				      TICK_ACCURACY_US, on_timer, ticker);

	/* No queue of requests may keep the watchdog waiting. */
	if (error >= 0)
		error = sd_event_source_set_priority(ticker->timer, SD_EVENT_PRIORITY_IMPORTANT);
	if (error >= 0)
		error = sd_event_add_post(event, &ticker->post_event, on_event, ticker);
	return MIN(error, 0);
}

void ticker_stop(struct ticker *ticker)
{
	ticker->timer = sd_event_source_unref(ticker->timer);
	ticker->post_event = sd_event_source_unref(ticker->post_event);
}
