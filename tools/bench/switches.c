// SPDX-License-Identifier: MIT
/*
 * switches [--counted]: two threads pass a byte to and fro through pipes, and report that as
 * progress. On one CPU each pass is a context switch. Prints what a switch took, in nanoseconds, in
 * the first and in the second half of the run. With --counted, each thread has as many perf
 * events as the module gives it under a hardware back end.
 */
#include <corelend/corelend.h>
#include <err.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "common/units.h"
#include "tools/corelend/watch/tsx.h"
#include "common/clock.h"

/* About a second at an instruction a nanosecond, which is twenty of the agent's quiet rounds. */
#define ROUND_TRIPS_IN_A_HALF 150000

static int there[2], back[2];
static struct tsx_events events = { .type = PERF_TYPE_SOFTWARE };

static void open_events(void)
{
	struct tsx_counters counters;

	if (tsx_open(&counters, &events, 0))
		errx(1, "cannot open perf events");
}

static void *echo(void *unused)
{
	char byte;

	open_events();
	while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1)
		corelend_progress(1);
	return NULL;
}

static double time_switch(void)
{
	uint64_t started_ns = monotonic_ns();
	char byte = 0;

	for (int trip = 0; trip < ROUND_TRIPS_IN_A_HALF; trip++) {
		if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
			err(1, "a pipe failed");
		corelend_progress(1);
	}
	return (monotonic_ns() - started_ns) / (2.0 * ROUND_TRIPS_IN_A_HALF);
}

int main(int argc, char **argv)
{
	pthread_t partner;
	double first;

	while (argc > 1 && events.count < CORELEND_HARDWARE_COUNT)
		events.events[events.count++].config = PERF_COUNT_SW_PAGE_FAULTS;
	open_events();
	if (pipe(there) || pipe(back) || pthread_create(&partner, NULL, echo, NULL))
		errx(1, "cannot start the second thread");
	first = time_switch();
	printf("%.2f %.2f\n", first, time_switch());
	return 0;
}
