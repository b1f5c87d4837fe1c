// SPDX-License-Identifier: MIT
#include "common/stall_timer.h"

#include <signal.h>
#include <time.h>

#define STALL_SECONDS 1

static timer_t timer;
static bool has_timer;

bool stall_timer_start(void)
{
	struct sigevent kill_self = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL };

	has_timer = has_timer || !timer_create(CLOCK_MONOTONIC, &kill_self, &timer);
	return has_timer &&
	       !timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_sec = STALL_SECONDS },
			      NULL);
}

void stall_timer_stop(void)
{
	if (has_timer)
		timer_settime(timer, 0, &(struct itimerspec){ 0 }, NULL);
}
