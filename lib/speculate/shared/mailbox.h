/* SPDX-License-Identifier: MIT */
/*
 * What the program and one worker share. Each job has a slot to itself, and jobs run in order.
 *
 * The worker maps all of it read-only. It fills job slots by system calls, only ever appending to a
 * job's output, and can write its progress only while no call is running. So a call that has gone
 * wild can forge no result for itself, nor corrupt that of an earlier call in its job.
 */
#ifndef CORELEND_SPECULATE_SHARED_MAILBOX_H
#define CORELEND_SPECULATE_SHARED_MAILBOX_H

#include <corelend/change.h>
#include <corelend/functions.h>
#include <signal.h>

#include "lib/engine/check.h"
#include "lib/speculate/shared/action.h"
#include "lib/speculate/shared/processor.h"

/* Jobs that a worker holds at once. The later ones keep it busy when calls are uneven. */
#define JOB_SLOTS 16

/* Calls in one job. With this many, the job's own cost is small beside even the shortest. */
#define MOST_CALLS 128

/* Predicted words in one job: enough for any first call, and for fifty in each further one. */
#define MOST_PATCHES 8192

/* Pages that one job may touch: 64 MiB, and far fewer mappings than the kernel allows. */
#define MOST_PAGES 16384

/* Enough for each job that a worker holds to replace them all. One that runs out starts afresh. */
#define MOST_SNAPSHOTS ((JOB_SLOTS + 2) * MOST_PAGES)

/* Pages whose contents the program predicts. Each costs it about half a microsecond a call. */
#define WATCHED_PAGES 8

/* Room for one job's writes, kept allocations and deferred data. */
#define OUTPUT_BYTES (256 * MIB)

/* Tells a worker to look at once at whether its job is still wanted. */
#define ATTENTION_SIGNAL SIGALRM

/* Replaces the bits in @mask of word @word of watched page @page with those of @value. */
struct patch {
	uint32_t page;
	uint32_t word;
	uint64_t mask;
	uint64_t value;
};

static inline void apply_patch(const struct patch *patch, struct page *pages)
{
	memory_word *word = &pages[patch->page].words[patch->word];

	*word = (*word & ~patch->mask) | patch->value;
}

/*
 * @stack is the caller's stack pointer. The call's patches, which start where the last call's end,
 * stand for what the program does before it.
 */
struct predicted_call {
	call_function function;
	const void *args;
	uintptr_t stack;
	uint32_t patches_end;
};

/**
 * struct job - a sub-thread: predicted calls that follow each other
 * @count: how many
 * @stack: the page that holds the caller's stack pointer; the calls' own stack lies below it
 * @mode: the processor's state before the first
 * @warmup: the program makes its calls itself: see warmup.c
 * @cancelled: it is no longer wanted
 * @jobs_in_use: how many of the jobs just before it the program may still look at
 * @awaited_until_ns: the program has reached it, and will itself make the calls that are not yet
 *                    begun; after this time the present one too
 * @limit_ns: when to give it up unasked, as when the program has left its loop
 * @flush_epoch: changes when any page that the worker keeps open may be out of date
 * @refresh_epoch: and when the writable ones may be
 * @step_budget: how many single accesses are worth tracking in the pages of @byte_tracked
 * @byte_tracked: bit n is set when @watched[n] is to be tracked byte by byte
 * @changes_often: and when it changes so often that this is worth a fault for each access
 * @heap_reserve: for the blocks that its calls keep
 * @watched: the addresses of the watched pages; 0 for none
 * @watched_epochs: each changes with its page, or when the worker is to forget that page
 * @calls: see above
 * @patches: see above
 * @images: the predicted contents of the watched pages at the first call
 */
struct job {
	uint32_t count;
	uintptr_t stack;
	struct processor_mode mode;
	bool warmup;
	uint32_t cancelled;
	uint32_t jobs_in_use;
	uint64_t awaited_until_ns;
	uint64_t limit_ns;
	uint32_t flush_epoch;
	uint32_t refresh_epoch;
	uint32_t step_budget;
	uint32_t byte_tracked;
	uint32_t changes_often;
	struct corelend_reserve heap_reserve;
	uintptr_t watched[WATCHED_PAGES];
	uint32_t watched_epochs[WATCHED_PAGES];
	struct predicted_call calls[MOST_CALLS];
	struct patch patches[MOST_PATCHES];
	struct page images[WATCHED_PAGES];
};

/**
 * struct report - how a job went
 * @failure: an enum corelend_failure: why the first call that has no result has none
 * @system_call: the number of the one that ended that call
 * @heap_bytes: how much of the worker's heap it used
 * @stack_start: no call's stack reached below this
 * @idle_ns: how long the worker had waited for the job
 * @busy_ns: and how long it then took
 * @output_bytes: how much of the job slot's output is filled
 * @used_warmup: it fetched a page that its warm-up had left
 * @pages: how many page records the job slot has
 * @touched: bit n is set when a call may have touched watched page n
 * @free_to_track: and when knowing which of its bytes cost nothing
 * @masks: which of that page's bytes
 * @blanks: those of them that the first call overwrote without having looked at them
 */
struct report {
	uint32_t failure;
	uint32_t system_call;
	size_t heap_bytes;
	uintptr_t stack_start;
	uint64_t idle_ns;
	uint64_t busy_ns;
	size_t output_bytes;
	bool used_warmup;
	uint32_t pages;
	uint32_t touched;
	uint32_t free_to_track;
	struct byte_mask masks[WATCHED_PAGES];
	struct byte_mask blanks[WATCHED_PAGES];
};

/**
 * struct page_record - a page that a call may have touched
 * @address: where it is
 * @snapshot: which of the mailbox's the job started from
 * @stored_at: if it is a file's, how long the output was at the job's first store to it, plus 1
 * @protection: its PROT_* bits
 * @stored: a call may have stored to it, if only what it held already
 * @blank: the first call overwrote all of it without having looked at it
 */
struct page_record {
	uintptr_t address;
	uint32_t snapshot;
	uint32_t stored_at;
	uint16_t protection;
	bool stored;
	bool blank;
};

/**
 * struct result - of one call. Its changes, frees and actions follow it in the job's output
 * @mode: the processor's state after it
 * @pages: how many records were open by then
 * @progress: what it reported
 * @heap_reserve: what it has left of the job's
 * @page_change_bytes: the changes to watched pages and then to those of the records, in their order
 * @change_bytes: those, the heap's and the end mark
 * @free_bytes: the addresses of the blocks that the program is to free
 * @action_bytes: what it deferred
 */
struct result {
	struct processor_mode mode;
	uint32_t pages;
	uint64_t progress;
	struct corelend_reserve heap_reserve;
	uint32_t page_change_bytes, change_bytes, free_bytes, action_bytes;
};

static inline size_t result_bytes(const struct result *result)
{
	return sizeof(*result) + result->change_bytes + result->free_bytes + result->action_bytes;
}

struct job_slot {
	struct report report;
	struct page_record records[MOST_PAGES];
	char output[OUTPUT_BYTES];
} PAGE_ALIGNED;

enum worker_phase {
	WORKER_STARTING,
	WORKER_READY,
	WORKER_ENDED
};

/**
 * struct progress - written by the worker
 * @phase: an enum worker_phase; a futex
 * @obstacle: an enum corelend_obstacle: why it ended before it was ready
 * @sleeping: it needs waking when a job is submitted
 * @started: how many jobs it has begun
 * @finished: how many it has reported
 * @started_ns: when it began the last
 * @report: that job's, until it is copied to its job slot
 */
struct progress {
	uint32_t phase;
	uint32_t obstacle;
	uint32_t sleeping;
	uint32_t started;
	uint32_t finished;
	uint64_t started_ns;
	struct report report;
} PAGE_ALIGNED;

/**
 * struct mailbox - a memfd
 * @submitted: how many jobs the program has written; a futex
 * @being_read: the program is using @slots or @snapshots, so an ending worker may not free them
 * @dismissed: the worker is to end
 * @queue: entry n % JOB_SLOTS is the job slot of job n
 * @jobs: by job slot
 * @watched: the worker's copies of the watched pages, here so that it can map each one twice
 * @slots: see above
 * @snapshots: pages as calls found them; jobs share one until a call stores to its page
 * @progress: see above
 */
struct mailbox {
	uint32_t submitted;
	uint32_t being_read;
	uint32_t dismissed;
	uint8_t queue[JOB_SLOTS];
	struct job jobs[JOB_SLOTS];
	struct page watched[WATCHED_PAGES];
	struct job_slot slots[JOB_SLOTS];
	struct page snapshots[MOST_SNAPSHOTS];
	struct progress progress;
};

/* Job numbers wrap here, a multiple of JOB_SLOTS, so that the queue stays in step. */
#define JOB_NUMBERS (JOB_SLOTS << 26)

static inline uint32_t next_job(uint32_t number)
{
	return (number + 1) % JOB_NUMBERS;
}

static inline uint32_t jobs_since(uint32_t number, uint32_t count)
{
	return (count + JOB_NUMBERS - number) % JOB_NUMBERS;
}

/* Whether a count of jobs, which is within JOB_SLOTS of @number, takes in job @number. */
static inline bool job_counted(uint32_t number, uint32_t count)
{
	return jobs_since(next_job(number), count) < JOB_SLOTS;
}

#endif
