// SPDX-License-Identifier: MIT
#include "tools/workloads/tm/harness.h"

#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define USAGE_STATUS 2
#define LONGEST_RUN_SECONDS 86400

uint64_t thread_count = 2;
uint64_t operation_count = UINT64_MAX;
bool time_is_up __attribute__((aligned(128)));

static uint64_t seed = 1;
static double duration_seconds;
static pthread_barrier_t start_line;

static const struct parameter common_parameters[] = {
	{ "threads", &thread_count, 1, MOST_THREADS, "threads" },
	{ "operations", &operation_count, 1, INT64_MAX, "operations in all, instead of --seconds" },
	{ "seed", &seed, 0, INT64_MAX, "seed of the random choices" },
	{ 0 },
};

uint64_t share_of(uint64_t total, uint64_t party, uint64_t parties)
{
	return total / parties + (party < total % parties);
}

double now_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

void *allocate(size_t count, size_t size)
{
	void *block;

	if (posix_memalign(&block, _Alignof(struct worker), count * size))
		errx(1, "out of memory");
	return memset(block, 0, count * size);
}

void require(bool holds, const char *violation)
{
	if (!holds) {
		warnx("violation: %s", violation);
		_Exit(1);
	}
}

static void describe(const struct parameter *parameter)
{
	for (; parameter->name; parameter++) {
		printf("  --%-12s %s", parameter->name, parameter->meaning);
		if (*parameter->value <= parameter->greatest)
			printf(" (%" PRIu64 ")", *parameter->value);
		putchar('\n');
	}
}

static _Noreturn void show_help(void)
{
	printf("usage: %s [--OPTION NUMBER]...\n", program_invocation_short_name);
	printf("  --%-12s how long to run (1)\n", "seconds");
	describe(common_parameters);
	describe(workload.parameters);
	exit(0);
}

static bool set_parameter(const struct parameter *parameter, const char *option, const char *text)
{
	char *end;

	while (parameter->name && strcmp(parameter->name, option + 2))
		parameter++;
	if (!parameter->name)
		return false;
	*parameter->value = strtoull(text, &end, 10);
	if (!isdigit((unsigned char)*text) || *end || *parameter->value < parameter->least ||
	    *parameter->value > parameter->greatest)
		errx(USAGE_STATUS, "%s takes a whole number from %" PRIu64 " to %" PRIu64, option,
		     parameter->least, parameter->greatest);
	return true;
}

static void set_duration(const char *text)
{
	char *end;

	duration_seconds = strtod(text, &end);
	if (*end || !(duration_seconds > 0 && duration_seconds <= LONGEST_RUN_SECONDS))
		errx(USAGE_STATUS, "--seconds takes a number above 0, up to %d",
		     LONGEST_RUN_SECONDS);
}

static void parse_options(int count, char **words)
{
	for (int index = 1; index < count; index += 2) {
		const char *option = words[index], *text = words[index + 1] ?: "";

		if (!strcmp(option, "--help"))
			show_help();
		if (!strcmp(option, "--seconds"))
			set_duration(text);
		else if (strncmp(option, "--", 2) ||
			 !(set_parameter(common_parameters, option, text) ||
			   set_parameter(workload.parameters, option, text)))
			errx(USAGE_STATUS, "unknown option %s; --help lists them", option);
	}
	if (operation_count != UINT64_MAX && duration_seconds)
		errx(USAGE_STATUS, "give --operations or --seconds, not both");
	if (operation_count == UINT64_MAX && !duration_seconds)
		duration_seconds = 1;
}

static void *run_worker(void *worker)
{
	pthread_barrier_wait(&start_line);
	workload.work(worker);
	return NULL;
}

static void await_deadline(double deadline, const sigset_t *early_end)
{
	for (double left; (left = deadline - now_seconds()) > 0;) {
		struct timespec span = { (time_t)left, (long)((left - (time_t)left) * 1e9) };

		if (sigtimedwait(early_end, NULL, &span) > 0)
			return;
	}
}

/* Returns how many seconds they took. */
static double run_workers(struct worker *workers)
{
	const uint64_t count = thread_count;
	pthread_t *threads = allocate(count, sizeof(*threads));
	sigset_t early_end;
	double started;

	sigemptyset(&early_end);
	sigaddset(&early_end, SIGUSR1);
	if (duration_seconds)
		pthread_sigmask(SIG_BLOCK, &early_end, NULL);
	pthread_barrier_init(&start_line, NULL, count + 1);
	for (uint64_t index = 0; index < count; index++) {
		errno = pthread_create(&threads[index], NULL, run_worker, &workers[index]);
		if (errno)
			err(1, "cannot start a thread");
	}
	started = now_seconds();
	pthread_barrier_wait(&start_line);
	if (duration_seconds) {
		await_deadline(now_seconds() + duration_seconds, &early_end);
		__atomic_store_n(&time_is_up, true, __ATOMIC_RELAXED);
	}
	for (uint64_t index = 0; index < count; index++)
		pthread_join(threads[index], NULL);
	free(threads);
	return now_seconds() - started;
}

int main(int count, char **words)
{
	struct worker *workers, total = { 0 };
	uint64_t result;
	double seconds;

	parse_options(count, words);
	workers = allocate(thread_count, sizeof(*workers));
	for (uint64_t index = 0; index < thread_count; index++) {
		workers[index].index = index;
		workers[index].quota = share_of(operation_count, index, thread_count);
		workers[index].random = scramble(seed * MOST_THREADS + index);
	}
	workload.prepare(workers);
	seconds = run_workers(workers);

	for (uint64_t index = 0; index < thread_count; index++) {
		total.done += workers[index].done;
		total.digest ^= workers[index].digest;
		total.tally += workers[index].tally;
	}
	free(workers);
	result = workload.verify(&total);
	if (!duration_seconds)
		printf("result %016" PRIx64 "\n", result);
	fprintf(stderr, "operations %" PRIu64 " seconds %.6f throughput %.0f\n", total.done,
		seconds, total.done / seconds);
	return 0;
}
