// SPDX-License-Identifier: MIT
/*
 * code_nests nest|handler|calls: repeats some work for ever, and exits if it ever goes differently.
 * code_hooker.c reads and writes its variables.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <unistd.h>

#define COUNTERS 10

volatile uint64_t counters[COUNTERS], last_round[COUNTERS], rounds;

static volatile int sizes[] = { 3, 5, 7, 200 };
static volatile double cells[7][200];

/* GCC would make a copy for each constant factor. */
#ifndef __clang__
__attribute__((noclone))
#endif
static __attribute__((noinline)) double
sweep(int rows, int columns, double factor)
{
	double sum = 0;

#pragma GCC unroll 1
	for (int row = 0; row < rows; row++)
#pragma GCC unroll 1
		for (int column = 0; column < columns; column++) {
			cells[row][column] = sum * factor + column;
			sum = cells[row][column] / 3 + row;
		}
	return sum;
}

static __attribute__((noinline)) double nest(int planes, int steps)
{
	double total = 1;

#pragma GCC unroll 1
	for (int plane = 0; plane < planes; plane++)
#pragma GCC unroll 1
		for (int step = 0; step < steps; step++)
			switch ((plane + step) % 6) {
			case 0:
				total += sweep(sizes[2], sizes[3], 0.5);
				break;
			case 1:
				total -= sweep(sizes[2], sizes[3], step / 8.0);
				break;
			case 2:
				total *= sweep(sizes[2], sizes[3], 0.25);
				break;
			case 3:
				total /= sweep(sizes[2], sizes[3], plane / 4.0);
				break;
			case 4:
				total = sweep(sizes[2], sizes[3], 1 / total);
				break;
			default:
				total = sweep(sizes[2], sizes[3], 1) - total;
			}
	return total;
}

static __attribute__((noinline)) void repeat_nest(int unused)
{
	double expected = nest(sizes[0], sizes[1]);

	while (nest(sizes[0], sizes[1]) == expected) {
		for (int slot = 0; slot < COUNTERS; slot++) {
			last_round[slot] = counters[slot];
			counters[slot] = 0;
		}
		rounds++;
	}
	_exit(1);
}

static volatile sig_atomic_t signals;

static void count_signal(int number)
{
	signals++;
}

/* A stop makes the first of these fail with EINTR, and the second return early. */
static void repeat_calls(void)
{
	static char data[1 << 18];
	int poller = epoll_create1(0);
	struct epoll_event event;

	(void)signal(SIGUSR1, count_signal);
	while (!epoll_wait(poller, &event, 1, rounds % 8 == 0) &&
	       write(STDOUT_FILENO, data, sizeof(data)) == sizeof(data) && !raise(SIGUSR1) &&
	       signals == (sig_atomic_t)(rounds + 1))
		rounds++;
	_exit(1);
}

int main(int argc, char **argv)
{
	/* For Yama, since the tracer is no ancestor. */
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	(void)signal(SIGHUP, repeat_nest);
	close(open("started", O_CREAT | O_WRONLY, 0600));
	if (!strcmp(argv[1], "calls"))
		repeat_calls();
	if (!strcmp(argv[1], "handler"))
		return raise(SIGHUP);
	repeat_nest(0);
}
