// SPDX-License-Identifier: MIT
/* paths SCENARIO COUNT [ARGUMENT]: built for its paths. step() runs COUNT times in each stretch. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/shm.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/trace/recording.h"

#define JUMPS 200

static volatile long total;
static volatile sig_atomic_t jumps;
static sigjmp_buf before_loop;
static long count;

static __attribute__((noinline)) void step(long number)
{
	total += number;
}

static __attribute__((noinline)) long fibonacci(long number)
{
	return number < 2 ? number : fibonacci(number - 1) + fibonacci(number - 2);
}

static __attribute__((noinline)) void *stretch(void *unused)
{
	for (long number = 0; number < count; number++)
		step(number % 7 ? number : fibonacci(number % 5));
	return NULL;
}

static void jump_sometimes(int signal)
{
	if (++jumps % 2 && jumps < JUMPS)
		siglongjmp(before_loop, 1);
}

/* Most signals land inside the recording of a block. */
static void be_interrupted(void)
{
	const struct itimerval often = { { .tv_usec = 200 }, { .tv_usec = 200 } };

	if (!sigsetjmp(before_loop, 1)) {
		signal(SIGALRM, jump_sometimes);
		setitimer(ITIMER_REAL, &often, NULL);
	}
	while (jumps < JUMPS)
		fibonacci(5);
}

/* As a wild pointer might. */
static void scribble(void)
{
	long segment = strtol(getenv(RECORDING_VARIABLE) ?: "", NULL, 16);
	struct recording *shared = shmat(segment, NULL, 0);

	memset(shared->ring, 0xff, sizeof(shared->ring));
}

int main(int argc, char **argv)
{
	const char *scenario = argv[1];
	pthread_t thread;

	count = strtol(argv[2], NULL, 10);
	errno = EDOM;
	stretch(NULL);
	printf("%ld %d\n", total, errno);
	fflush(stdout);
	if (!strcmp(scenario, "thread") && !pthread_create(&thread, NULL, stretch, NULL)) {
		pthread_join(thread, NULL);
	} else if (!strcmp(scenario, "fork")) {
		if (!fork())
			_exit(!!stretch(NULL));
		wait(NULL);
	} else if (!strcmp(scenario, "exec")) {
		execl("/proc/self/exe", argv[0], "work", argv[2], NULL);
	} else if (!strcmp(scenario, "signals")) {
		be_interrupted();
		stretch(NULL);
	} else if (!strcmp(scenario, "plugin")) {
		dlopen(argv[3], RTLD_NOW);
	} else if (!strcmp(scenario, "scribble")) {
		scribble();
		stretch(NULL);
	} else if (!strcmp(scenario, "killed")) {
		raise(SIGKILL);
	} else if (!strcmp(scenario, "pause")) {
		getchar();
		stretch(NULL);
		puts("done");
	}
	return strcmp(scenario, "fail") ? EXIT_SUCCESS : 3;
}
