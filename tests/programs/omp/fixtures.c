// SPDX-License-Identifier: MIT
/* Small OpenMP programs, chosen by the first argument. Most print what they saw. */
#include <dlfcn.h>
#include <errno.h>
#include <omp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* 300,000 spins take far longer than this on any processor, and going to sleep far less. */
#define SPINNING_NS 400000
#define NAP_US 20000

/* A site that was serial this many times running is so by a verdict, and not in a trial's slice. */
#define SERIAL_RUN 300000
#define LONGEST_SEARCH_S 5

void omp_set_dynamic_(const int *permitted);

static int team(int asked)
{
	int size = 0;

#pragma omp parallel num_threads(asked) reduction(+ : size)
	size++;
	return size;
}

static void permission(void)
{
	printf("%d", team(4));
	omp_set_dynamic(1);
	printf(" %d %d", team(4), team(2));
	omp_set_dynamic(0);
	printf(" %d", team(4));
	omp_set_dynamic_(&(int){ 1 });
	printf(" %d\n", team(4));
}

static void nested(void)
{
	int outer = 0, inner = 0, dynamic = 0;

	omp_set_max_active_levels(2);
#pragma omp parallel num_threads(2) reduction(+ : outer, inner, dynamic)
	{
		outer++;
#pragma omp critical
		inner += team(4);
		dynamic += omp_get_dynamic();
	}
	printf("%d %d %d\n", outer, inner, dynamic);
}

/* libgomp cannot start a team of several in a child whose parent has had one. */
static void forking(void)
{
	for (int round = 0; round < 2; round++) {
		fflush(stdout);
		if (!fork()) {
			printf("child %d ", team(round && !omp_get_dynamic() ? 1 : 4));
			exit(EXIT_SUCCESS);
		}
		wait(NULL);
		printf("parent %d ", team(4));
	}
	puts("done");
}

static void ask(void)
{
	printf("%d %d %d %d %d %d %d %d\n", omp_get_max_threads(), omp_get_num_threads(),
	       omp_get_num_procs(), omp_get_dynamic(), omp_get_thread_limit(), omp_get_level(),
	       omp_get_max_active_levels(), omp_get_proc_bind());
}

static void queries(void)
{
	printf("errno %d, %s\n", errno, dlerror() ?: "no error");
	for (int round = 0; round < 5; round++, usleep(NAP_US)) {
		ask();
#pragma omp parallel
#pragma omp single
		ask();
	}
	for (char **variable = environ; *variable; variable++)
		if (strstr(*variable, "OMP_"))
			puts(*variable);
	printf("%d %d\n", !dlsym(RTLD_DEFAULT, "omp_in_explicit_task"),
	       !dlsym(RTLD_DEFAULT, "omp_target_memset"));
	fflush(stdout);
	omp_display_env(true);
}

static long thread_ns(void)
{
	struct timespec used;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return used.tv_sec * 1000000000L + used.tv_nsec;
}

/* One region for the whole run. Says how it waits at each barrier, until there is a file "stop". */
static void waiting(void)
{
	bool stop = false;

	setlinebuf(stdout);
#pragma omp parallel num_threads(2)
	while (!stop) {
		long before_ns = thread_ns();

		if (!omp_get_thread_num())
			usleep(NAP_US);
#pragma omp barrier
		if (omp_get_thread_num()) {
			puts(thread_ns() - before_ns > SPINNING_NS ? "spins" : "sleeps");
			stop = !access("stop", F_OK);
		}
#pragma omp barrier
	}
}

/* Regions that do nothing. It ends once they stay serial. */
static void empty(void)
{
	double deadline = omp_get_wtime() + LONGEST_SEARCH_S;
	long run = 0;

	usleep(5 * NAP_US);
	while (run < SERIAL_RUN && omp_get_wtime() < deadline)
		run = team(2) == 1 ? run + 1 : 0;
}

/* These are one region each, which waits as often as it can until there is a file "stop". */
static void barriers(void)
{
	bool stop = false;

#pragma omp parallel num_threads(2)
	while (!stop) {
#pragma omp barrier
#pragma omp single
		stop = !access("stop", F_OK);
	}
}

static void tasks(void)
{
	bool stop = false;

#pragma omp parallel num_threads(2)
#pragma omp single
	while (!stop) {
#pragma omp task shared(stop)
		stop = !access("stop", F_OK);
#pragma omp taskwait
	}
}

static void regions(void)
{
	while (access("stop", F_OK))
		team(2);
}

/* More sites than the channel holds, and many short regions. */
static void crowd(void)
{
	long total = 0;

	for (int round = 0; round < 300; round++) {
		omp_set_num_threads(2 + round);
		total += team(omp_get_dynamic() ? 2 + round : 32);
		usleep(100);
	}
	printf("%ld\n", total);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} scenes[] = {
		{ "permission", permission }, { "nested", nested },	{ "fork", forking },
		{ "queries", queries },	      { "waiting", waiting },	{ "empty", empty },
		{ "crowd", crowd },	      { "barriers", barriers }, { "tasks", tasks },
		{ "regions", regions },
	};

	for (size_t index = 0; argc == 2 && index < sizeof(scenes) / sizeof(*scenes); index++) {
		if (!strcmp(argv[1], scenes[index].name)) {
			scenes[index].run();
			return EXIT_SUCCESS;
		}
	}
	return EXIT_FAILURE;
}
