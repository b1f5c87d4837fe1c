// SPDX-License-Identifier: MIT
#include "tests/programs/speculate/scenario.h"

#include <corelend/publish.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* There to end a failing test, not to time anything. */
#define DEADLINE_SECONDS 120

#define FEWEST_ROUNDS 4
#define WORK_STEPS 20000

struct outcome {
	long rounds;
	uint64_t digest;
	bool complete;
	int status;
};

void (*end_run)(void);
bool (*further_condition)(void);
bool speculating;

/* Alone in its page, so that only the scenarios that mean to share one with it do. */
static union {
	uint64_t value;
	char page[PAGE];
} digested __attribute__((aligned(PAGE)));

static time_t deadline;

void digest(const void *data, size_t size)
{
	for (size_t index = 0; index < size; index++)
		digested.value = (digested.value ^ ((const uint8_t *)data)[index]) * 0x100000001b3 +
				 1;
}

void digest_number(uint64_t number)
{
	digest(&number, sizeof(number));
}

void defer_number(uint64_t number)
{
	corelend_defer(digest, &number, sizeof(number));
}

uint64_t work(uint64_t seed)
{
	for (int step = 0; step < WORK_STEPS; step++)
		seed = (seed ^ seed >> 31) * 0x9e3779b97f4a7c15ULL + 1;
	return seed;
}

void call_in_turn(void (*function)(const void *args), long round)
{
	for (long index = 0; index < ROUND_CALLS; index++) {
		long number = round * ROUND_CALLS + index;

		corelend_call(function, &number, sizeof(number));
	}
}

void plain_call(const void *args)
{
	defer_number(work(*(const long *)args));
}

void *map_pages(size_t count, int protection, int sharing)
{
	void *pages = mmap(NULL, count * PAGE, protection, sharing | MAP_ANONYMOUS, -1, 0);

	CHECK(pages != MAP_FAILED);
	return pages;
}

uint64_t failures(enum corelend_failure failure)
{
	uint64_t count = 0;

	for (size_t index = 0; index < CORELEND_FUNCTIONS; index++)
		count += corelend_client_channel()
				 ->speculation.functions.functions[index]
				 .failures[failure];
	return count;
}

const struct corelend_function *first_function(void)
{
	return corelend_client_channel()->speculation.functions.functions;
}

static void print_counts(void)
{
	printf("# %llu calls, %llu committed; failures by kind:", corelend_client_counts()->calls,
	       corelend_client_counts()->calls_committed);
	for (int kind = CORELEND_FAILURE_NONE + 1; kind < CORELEND_FAILURE_COUNT; kind++)
		if (failures(kind))
			printf(" %d: %lu", kind, failures(kind));
	printf("\n");
	fflush(stdout);
}

void fail_scenario(const char *file, int line, const char *condition)
{
	printf("# %s:%d: expected %s\n", file, line, condition);
	print_counts();
	_exit(1);
}

void renew(void)
{
	struct corelend_channel *channel = corelend_client_channel();
	const struct sched_param no_priority = { 0 };
	struct timespec now;

	CHECK(time(NULL) < deadline);
	clock_gettime(CLOCK_MONOTONIC, &now);
	corelend_renew(&channel->decision_page, now.tv_sec * 1000000000ULL + now.tv_nsec);
	/* Where it is allowed, this keeps a loaded machine from starving the workers. */
	for (uint32_t slot = 0; slot < channel->header.slots_used; slot++)
		if (channel->slots[slot].flags & CORELEND_TASK_WORKER)
			sched_setscheduler(channel->slots[slot].tid, SCHED_OTHER, &no_priority);
}

void be_patient(void)
{
	CHECK(time(NULL) < deadline);
	usleep(1000);
}

void lend(unsigned int cores, enum corelend_dispatch dispatch)
{
	struct corelend_decision decision = { .knobs.dispatch = dispatch };
	struct corelend_decision_page *page = &corelend_client_channel()->decision_page;
	uint32_t sequence = page->sequence;
	int own = sched_getcpu();
	cpu_set_t allowed;

	if (!speculating)
		return;
	CHECK(!sched_getaffinity(0, sizeof(allowed), &allowed));
	for (int step = 1; step <= CPU_SETSIZE && decision.knobs.workers < cores; step++) {
		int cpu = (own + step) % CPU_SETSIZE;

		if (CPU_ISSET(cpu, &allowed)) {
			decision.lent_cpus.words[cpu / 64] |= 1ULL << cpu % 64;
			decision.knobs.workers++;
		}
	}
	renew();
	corelend_publish(page, &sequence, &decision);
}

void await_commits(void)
{
	uint64_t before = corelend_client_counts()->calls_committed, kept = digested.value;

	for (long round = 0; speculating && corelend_client_counts()->calls_committed < before + 4;
	     round++) {
		renew();
		call_in_turn(plain_call, round);
	}
	digested.value = kept;
}

pid_t first_worker(void)
{
	const struct corelend_channel *channel = corelend_client_channel();

	for (uint32_t slot = 0; slot < channel->header.slots_used; slot++)
		if (channel->slots[slot].flags & CORELEND_TASK_WORKER)
			return channel->slots[slot].tid;
	return 0;
}

bool has_ended(pid_t pid)
{
	char path[32], state = 'Z';
	FILE *file;

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	file = fopen(path, "r");
	if (file) {
		if (fscanf(file, "%*s %*s %c", &state) != 1)
			state = 'Z';
		fclose(file);
	}
	return state == 'Z';
}

static bool seen_enough(const struct scenario *scenario, long rounds)
{
	return rounds >= FEWEST_ROUNDS &&
	       corelend_client_counts()->calls_committed >= scenario->commits &&
	       (!scenario->failure || failures(scenario->failure)) &&
	       (!further_condition || further_condition());
}

static void play(const struct scenario *scenario, struct outcome *outcome)
{
	long rounds = 0;

	deadline = time(NULL) + DEADLINE_SECONDS;
	lend(1, CORELEND_DISPATCH_ALWAYS);
	if (scenario->set_up)
		scenario->set_up();
	while (speculating ? !seen_enough(scenario, rounds) : rounds < outcome->rounds) {
		if (speculating)
			renew();
		scenario->round(rounds++);
	}
	CHECK(speculating || !corelend_client_counts()->calls_dispatched);
	*outcome = (struct outcome){ .rounds = rounds, .digest = digested.value };
	if (speculating)
		print_counts();
	if (speculating && scenario->finish)
		scenario->finish();
	outcome->complete = true;
	if (end_run)
		end_run();
	exit(0);
}

static bool play_in_child(const struct scenario *scenario, struct outcome *outcome)
{
	int status = -1;
	pid_t child;

	outcome->complete = false;
	fflush(stdout);
	child = fork();
	if (!child)
		play(scenario, outcome);
	waitpid(child, &status, 0);
	outcome->status = status;
	if (end_run && outcome->complete)
		return true;
	if (status)
		printf("# the %s run ended with status %#x\n", speculating ? "first" : "serial",
		       status);
	return !status;
}

static bool passes(const struct scenario *scenario, struct outcome *outcome)
{
	struct outcome speculated;

	speculating = true;
	if (!play_in_child(scenario, outcome))
		return false;
	speculated = *outcome;
	speculating = false;
	if (!play_in_child(scenario, outcome))
		return false;
	if (outcome->digest == speculated.digest && outcome->status == speculated.status)
		return true;
	printf("# the results differ after %ld rounds; the statuses are %#x and %#x\n",
	       outcome->rounds, speculated.status, outcome->status);
	return false;
}

int run_scenarios(const struct scenario *scenarios, size_t count, const char *only)
{
	struct outcome *outcome = map_pages(1, PROT_READ | PROT_WRITE, MAP_SHARED);
	int number = 0, failed = 0;

	for (const struct scenario *scenario = scenarios; scenario < scenarios + count;
	     scenario++) {
		bool passed;

		if (only && !strstr(scenario->name, only))
			continue;
		passed = passes(scenario, outcome);
		failed += !passed;
		printf("%sok %d %s\n", passed ? "" : "not ", ++number, scenario->name);
	}
	printf("1..%d\n", number);
	return failed || !number;
}
