/* SPDX-License-Identifier: MIT */
/*
 * What the program and one worker share. Job n uses lane n % LANES, and jobs run in order.
 *
 * The worker maps all of it read-only. It fills lanes with pwrite(), and can write its progress
 * only while no call is running, so a call that has gone wild cannot forge a result.
 */
#ifndef CORELEND_SPECULATE_MAILBOX_H
#define CORELEND_SPECULATE_MAILBOX_H

#include <corelend/functions.h>
#include <signal.h>

#include "lib/speculate/actions.h"

/* Jobs that a worker holds at once. The later ones keep it busy when calls are uneven. */
#define LANES 3

/* Pages that one call may touch: 64 MiB, and far fewer mappings than the kernel allows. */
#define MOST_PAGES 16384

/* Pages whose contents the program predicts. Each costs it about half a microsecond a call. */
#define WATCHED_PAGES 8

/* Room for one call's written pages, kept allocations and deferred data. */
#define OUTPUT_BYTES (512 * MIB)

/* Tells a worker to look at once at whether its job is still wanted. */
#define ATTENTION_SIGNAL SIGALRM

/**
 * struct job - a predicted call
 * @function: what to call
 * @args: its argument
 * @mode: the processor's state before it
 * @cancelled: it is no longer wanted
 * @limit_ns: when to give it up unasked, as when the program has left its loop
 * @watch_epoch: changes with @watched or @fine
 * @flush_epoch: changes when pages that the worker keeps open may be out of date
 * @step_budget: how many single accesses are worth tracking in each page of @fine
 * @fine: bit n is set when @watched[n] is to be tracked byte by byte
 * @donation: memory that the program has set aside for allocations, or 0
 * @donation_bytes: its size, in whole pages
 * @watched: the addresses of the watched pages; 0 for none
 * @images: their predicted contents
 */
struct job {
	call_function function;
	const void *args;
	struct processor_mode mode;
	uint32_t cancelled;
	uint64_t limit_ns;
	uint32_t watch_epoch;
	uint32_t flush_epoch;
	uint32_t step_budget;
	uint32_t fine;
	uintptr_t donation;
	size_t donation_bytes;
	uintptr_t watched[WATCHED_PAGES];
	struct page images[WATCHED_PAGES];
};

/* A bit for each byte of a page. */
struct byte_mask {
	uint8_t bits[PAGE_WORDS];
};

/**
 * struct report - how a job went
 * @failure: an enum corelend_failure; unless it is CORELEND_FAILURE_NONE, most else means nothing
 * @system_call: the number of the one that ended the call
 * @mode: the processor's state after the call
 * @heap_bytes: how much of the worker's heap it used
 * @pages: how many page records the lane has
 * @touched: bit n is set when the call may have touched watched page n
 * @written: bit n is set when it changed that page
 * @masks: which of that page's bytes it may have touched
 * @kept_bytes: the size of the output's kept blocks
 * @frees: how many of the program's blocks it freed
 * @action_bytes: the size of the output's actions
 *
 * The output holds the new contents of the written pages, watched ones first; then the kept
 * blocks, the addresses to free and the actions.
 */
struct report {
	uint32_t failure;
	uint32_t system_call;
	struct processor_mode mode;
	size_t heap_bytes;
	uint32_t pages;
	uint32_t touched;
	uint32_t written;
	size_t kept_bytes;
	size_t frees;
	size_t action_bytes;
	struct byte_mask masks[WATCHED_PAGES];
};

/* A page that the call may have touched, and which of the lane's snapshots it started from. */
struct page_record {
	uintptr_t address;
	uint32_t snapshot;
	uint16_t protection;
	bool written;
};

/* An allocation that outlives its call. Its @chunk_bytes - 8 bytes of contents follow. */
struct kept_block {
	uintptr_t address;
	size_t chunk_bytes;
};

struct lane {
	struct page_record records[MOST_PAGES];
	struct page snapshots[MOST_PAGES];
	char output[OUTPUT_BYTES];
};

enum worker_phase {
	WORKER_STARTING,
	WORKER_READY,
	WORKER_SHUT_OUT, /* it may not read the program's memory */
	WORKER_ENDED
};

/**
 * struct progress - written by the worker
 * @phase: an enum worker_phase; a futex
 * @sleeping: it needs waking when a job is submitted
 * @started: how many jobs it has begun
 * @finished: how many it has reported
 * @reports: by lane
 */
struct progress {
	uint32_t phase;
	uint32_t sleeping;
	uint32_t started;
	uint32_t finished;
	struct report reports[LANES];
} PAGE_ALIGNED;

/**
 * struct mailbox - a memfd
 * @submitted: how many jobs the program has written; a futex
 * @jobs: by lane
 * @watched: the worker's copies of the watched pages, here so that it can map each one twice
 * @lanes: see above
 * @progress: see above
 */
struct mailbox {
	uint32_t submitted;
	struct job jobs[LANES];
	struct page watched[WATCHED_PAGES];
	struct lane lanes[LANES];
	struct progress progress;
};

/* Job numbers wrap here, a multiple of LANES, so that lanes stay in step. */
#define JOB_NUMBERS (LANES << 28)

static inline uint32_t next_job(uint32_t number)
{
	return (number + 1) % JOB_NUMBERS;
}

/* Whether a count of jobs, which is within LANES of @number, takes in job @number. */
static inline bool job_counted(uint32_t number, uint32_t count)
{
	return (count + JOB_NUMBERS - number - 1) % JOB_NUMBERS < LANES;
}

#endif
