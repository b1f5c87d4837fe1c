// SPDX-License-Identifier: GPL-2.0
/*
 * caller [THREADS]: makes calls until SIGUSR1, and checks every result, beside that many threads
 * that only report progress. All nap for most of the time, since one busy CPU takes as much of the
 * emulator as all else that a test does.
 */
#include <corelend/corelend.h>
#include <err.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define TERMS 20000
#define NAP_US 5000
#define THREAD_NAP_SECONDS 5

static volatile sig_atomic_t finished;
static uint64_t results;

static void finish(int signal)
{
	finished = 1;
}

static void check(const void *data, size_t size)
{
	if (*(const uint64_t *)data != results++ * TERMS * (TERMS - 1) / 2)
		errx(1, "a result is wrong, or out of order");
}

static void add_multiples(const void *factor)
{
	uint64_t sum = 0;

	for (volatile uint64_t term = 0; term < TERMS; term++)
		sum += term * *(const uint64_t *)factor;
	corelend_defer(check, &sum, sizeof(sum));
}

static void *report_progress(void *unused)
{
	for (;;) {
		corelend_progress(1);
		sleep(THREAD_NAP_SECONDS);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	uint64_t calls;

	signal(SIGUSR1, finish);
	for (long left = argc > 1 ? strtol(argv[1], NULL, 10) : 0; left; left--)
		if (pthread_create(&(pthread_t){ 0 }, NULL, report_progress, NULL))
			errx(1, "cannot start a thread");
	for (calls = 0; !finished; calls++) {
		corelend_call(add_multiples, &calls, sizeof(calls));
		usleep(NAP_US);
	}
	if (results != calls)
		errx(1, "a result is missing");
	return 0;
}
