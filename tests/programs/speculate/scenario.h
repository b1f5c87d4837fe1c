/* SPDX-License-Identifier: MIT */
/*
 * Runs each scenario in a process that lends itself cores, for as many rounds as it takes to see
 * what the scenario expects. It then runs as many rounds with no agent, and compares the digests.
 */
#ifndef CORELEND_TESTS_SPECULATE_SCENARIO_H
#define CORELEND_TESTS_SPECULATE_SCENARIO_H

#include <corelend/corelend.h>
#include <stdbool.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "lib/client/client.h"

#define PAGE 4096UL

/* A round makes about this many calls. */
#define ROUND_CALLS 32

/**
 * struct scenario - one test
 * @name: for the report
 * @round: makes some calls
 * @commits: how many must commit
 * @failure: a way in which some attempt must fail, or CORELEND_FAILURE_NONE
 * @set_up: runs first, if it is not NULL
 * @finish: runs last, in the process that speculated only, if it is not NULL
 */
struct scenario {
	const char *name;
	void (*round)(long round);
	uint64_t commits;
	enum corelend_failure failure;
	void (*set_up)(void);
	void (*finish)(void);
};

/* If set, the run that speculates goes on until this holds too. */
extern bool (*further_condition)(void);

/* Renews the decision, as is done before each round. */
void renew(void);

#define RUN_SCENARIOS(scenarios) \
	run_scenarios(scenarios, sizeof(scenarios) / sizeof((scenarios)[0]), argv[1])

/* Runs those whose name contains @only, or all if that is NULL. Returns an exit status. */
int run_scenarios(const struct scenario *scenarios, size_t count, const char *only);

/* If set, it ends each run in place of exit(0), and the two statuses must be the same. */
extern void (*end_run)(void);

/* False in the run that has no agent. */
extern bool speculating;

/* Folds bytes into the digest. Fits corelend_defer(). */
void digest(const void *data, size_t size);
void digest_number(uint64_t number);
void defer_number(uint64_t number);

/* Some tens of microseconds of arithmetic. */
uint64_t work(uint64_t seed);

/* Makes a round of calls, each with its number, a long, as the argument. */
void call_in_turn(void (*function)(const void *args), long round);

/* Defers work() on its argument, a long. */
void plain_call(const void *args);

void *map_pages(size_t count, int protection, int sharing);

/* Publishes a decision that lends up to @cores cores. */
void lend(unsigned int cores, enum corelend_dispatch dispatch);

/* Makes plain calls, which leave the digest alone, until some more have committed. */
void await_commits(void);

/* How many attempts have failed in one way, over all functions. */
uint64_t failures(enum corelend_failure failure);

/* The record of the function that was called first. */
const struct corelend_function *first_function(void);

/* Returns the first worker that is registered in the channel, or 0. */
pid_t first_worker(void);

/* Whether a process is gone or a zombie. */
bool has_ended(pid_t pid);

/* Sleeps a little, and fails the scenario if that has gone on for too long. */
void be_patient(void);

__attribute__((noreturn)) void fail_scenario(const char *file, int line, const char *condition);

#define CHECK(condition) ((condition) ? (void)0 : fail_scenario(__FILE__, __LINE__, #condition))

#ifdef __cplusplus
}
#endif

#endif
