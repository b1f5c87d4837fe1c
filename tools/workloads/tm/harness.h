/* SPDX-License-Identifier: MIT */
/*
 * What the transactional workloads share: options, threads, timing and the report.
 *
 * With --operations, the result on stdout depends only on the options. The last line on stderr is
 * always "operations N seconds S throughput T", T being operations a second. SIGUSR1
 * ends a run by --seconds early, which is checked and reported all the same.
 */
#ifndef CORELEND_WORKLOADS_TM_HARNESS_H
#define CORELEND_WORKLOADS_TM_HARNESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MOST_THREADS 4096

/* Keeps a transaction out of its caller's loop, and so at one site. */
#define one_site __attribute__((noinline))

/* An option "--name N", whose default is what @value holds. A list ends with an empty one. */
struct parameter {
	const char *name;
	uint64_t *value;
	uint64_t least;
	uint64_t greatest;
	const char *meaning;
};

/**
 * struct worker - one thread
 * @index: from 0
 * @quota: its share of the operations
 * @done: operations that it has completed
 * @random: the state of its generator
 * @digest: for the workload; the threads' digests are combined by exclusive or
 * @tally: for the workload; the threads' tallies are added
 */
struct worker {
	unsigned int index;
	uint64_t quota;
	uint64_t done;
	uint64_t random;
	uint64_t digest;
	int64_t tally;
} __attribute__((aligned(128)));

/**
 * struct workload - each program defines the one named "workload"
 * @parameters: its own options
 * @prepare: builds the data, and may change the workers' quotas
 * @work: the body of each thread
 * @verify: checks the data against the sum of all workers, and returns the result
 */
struct workload {
	const struct parameter *parameters;
	void (*prepare)(struct worker *workers);
	void (*work)(struct worker *worker);
	uint64_t (*verify)(const struct worker *total);
};

extern const struct workload workload;
extern uint64_t thread_count;

/* UINT64_MAX when the run is by time. */
extern uint64_t operation_count;
extern bool time_is_up;

static inline bool stopping(void)
{
	return __atomic_load_n(&time_is_up, __ATOMIC_RELAXED);
}

static inline bool has_work(const struct worker *worker)
{
	return worker->done < worker->quota && !stopping();
}

/* The finaliser of SplitMix64. */
static inline uint64_t scramble(uint64_t value)
{
	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
	value = (value ^ value >> 27) * 0x94d049bb133111eb;
	return value ^ value >> 31;
}

static inline uint32_t random_below(struct worker *worker, uint32_t bound)
{
	worker->random += 0x9e3779b97f4a7c15;
	return (scramble(worker->random) >> 32) * bound >> 32;
}

/* Computation that cannot be skipped or overlapped, at a few nanoseconds a round. */
static inline uint64_t churn(uint64_t value, uint64_t rounds)
{
	while (rounds--)
		value = scramble(value + rounds);
	return value;
}

/* The part of @total that falls to one of @parties. */
uint64_t share_of(uint64_t total, uint64_t party, uint64_t parties);
double now_seconds(void);

/* Zeroed and aligned to a cache line. Ends the program if memory is out. */
void *allocate(size_t count, size_t size);

/* Ends the program with status 1 unless @holds. Within a transaction, that tests opacity. */
__attribute__((transaction_pure)) void require(bool holds, const char *violation);

#endif
