/* SPDX-License-Identifier: MIT */
/* What the files of a worker share, and nothing else may use. */
#ifndef CORELEND_SPECULATE_WORKER_INTERNAL_H
#define CORELEND_SPECULATE_WORKER_INTERNAL_H

#include <ucontext.h>

#include "lib/base/proc_maps.h"
#include "lib/engine/heap.h"
#include "lib/engine/isolate.h"
#include "lib/speculate/shared/call_stack.h"
#include "lib/speculate/shared/process_info.h"
#include "lib/speculate/shared/mailbox.h"
#include "lib/speculate/worker/read_ahead.h"
#include "lib/speculate/worker/worker.h"

#pragma GCC visibility push(hidden)

#define PAGE_BUCKETS 4096
#define HEAP_BYTES (1024 * MIB)
#define WARMUP_PAGES 1024
#define MOST_FREES (1 << 20)

/**
 * struct open_page - a page of the program that is mapped here
 * @address: where, or 0 when the entry is unused
 * @snapshot: which of the mailbox's holds what the job found in it
 * @stored_at: see struct page_record
 * @next: the next entry in its bucket or in the free list; entry 0 stands for none
 * @jobs_left: how many more jobs it stays open for
 * @unchanged_jobs: how many in a row have left it as it was, though @stored
 * @demotions: how often that has made it read-only again
 * @protection: its PROT_* bits
 * @has_file: it lies in a mapping of a file
 * @closing: it is to be unmapped at the next sweep
 * @patched: an instruction in it was pointed at a watched page's shadow
 * @stored: it is writable here too, which it becomes at the first store
 * @guessed: it was fetched ahead of any fault
 * @blank: see struct page_record
 */
struct open_page {
	uintptr_t address;
	uint32_t snapshot;
	uint32_t stored_at;
	uint16_t next;
	uint16_t jobs_left;
	uint16_t unchanged_jobs;
	uint8_t demotions;
	uint8_t protection;
	bool has_file;
	bool closing;
	bool patched;
	bool stored;
	bool guessed;
	bool blank;
};

/* The page of a bucket that was last opened: when, and for 2 to what power jobs. */
struct visit {
	uint16_t tag;
	uint8_t stay_shift;
	uint8_t refresh_epoch;
};

struct page_table {
	uint32_t flush_epoch;
	uint32_t refresh_epoch;
	uint32_t used;
	uint32_t free;
	uint32_t count;
	struct read_ahead read_ahead;
	uint16_t buckets[PAGE_BUCKETS];
	struct visit visits[PAGE_BUCKETS];
	uint16_t order[MOST_PAGES]; /* the @count entries in use */
	struct open_page entries[MOST_PAGES];
};

/**
 * struct watched_page - the worker's side of one
 * @address: where it is mapped, or 0
 * @epoch: see struct job
 * @open: the call can reach all of it unobserved
 * @pointed_at: calls reach it through pointers, so tracking it is never free
 * @coarse_jobs: for how many more jobs it is left open, having proved too busy to step through
 * @patched: the bytes that patched instructions can reach unobserved
 */
struct watched_page {
	uintptr_t address;
	uint32_t epoch;
	bool open;
	bool pointed_at;
	uint32_t coarse_jobs;
	struct byte_mask patched;
};

/**
 * struct snapshot - the worker's record of one; all but @offset are for the first of a run
 * @next: the run that was given up after it, or 0
 * @job: the last that may name it
 * @order: the run is 2 to this power long
 * @offset: how far into it this one lies
 * @open: how many open pages have their snapshot there
 */
struct snapshot {
	uint32_t next;
	uint32_t job;
	uint8_t order;
	uint8_t offset;
	uint8_t open;
};

#define SNAPSHOT_ORDERS 7
_Static_assert(1 << (SNAPSHOT_ORDERS - 1) == FETCH_PAGES, "a fetch takes one run");

/* For each order, the runs that were given up wait in a queue. Snapshot 0 stands for none. */
struct snapshot_pool {
	uint32_t used;
	uint32_t oldest[SNAPSHOT_ORDERS];
	uint32_t newest[SNAPSHOT_ORDERS];
	struct snapshot entries[MOST_SNAPSHOTS];
};

/* What is read-only while a call runs, apart from the mailbox. */
struct worker_state {
	volatile bool running;
	uint32_t failure;
	uint32_t slot;
	bool warming_up;
	const struct job *job;
	struct report *report;
	uintptr_t stack_start; /* the calls' stack is mapped from here */
	uintptr_t stack_end;
	uint32_t jobs; /* how many it has taken */
	uint64_t checked_ns;
	bool use_memory_file;
	uintptr_t heap_reserve; /* where @parked_heap_reserve goes in this job */
	size_t heap_reserve_bytes;
	bool heap_reserve_mapped;
	bool has_shadows;
	uint32_t stepping; /* the watched pages that are open for one instruction */
	struct watched_page watched[WATCHED_PAGES];
	struct page_table pages;
	struct mappings mappings;
	struct snapshot_pool snapshots;
} PAGE_ALIGNED;

/* What the call's own code updates. Each job starts it afresh, and nothing in it is trusted. */
struct call_scratch {
	struct heap heap;
	uint32_t call; /* which of the job's is running */
	uint32_t failure;
	uint32_t depth;
	uint32_t steps; /* the tracked accesses that the job has made */
	uint64_t progress;
	bool has_latest[WATCHED_PAGES + MOST_PAGES];
	size_t action_bytes;
	__u64 frees[MOST_FREES];
	struct page latest[WATCHED_PAGES + MOST_PAGES]; /* as the present call found them */
	char actions[OUTPUT_BYTES];
};

/* The pages that a warm-up has left for job number @job. A call can change them, to no harm. */
struct warmup_pages {
	uint32_t job;
	uint32_t count;
	uintptr_t addresses[WARMUP_PAGES];
	struct page pages[WARMUP_PAGES];
};

/* A worker's own memory. The program reserves the same range, so nothing of its own lies there. */
struct worker_region {
	struct mailbox mailbox;
	struct worker_state state;
	struct page guard;

	char signal_stack[64 * KIB];
	char own_stack[64 * KIB];
	struct page fetched[FETCH_PAGES];
	char changes[OUTPUT_BYTES];
	struct page_record records[MOST_PAGES];
	struct call_scratch scratch;
	struct warmup_pages warmup_pages;
	char heap[HEAP_BYTES];
	char parked_heap_reserve[CORELEND_LARGEST_RESERVE];
};

_Static_assert(!offsetof(struct worker_region, mailbox), "the program maps it there");

/* worker.c */
_Noreturn void worker_serve(void);
_Noreturn void worker_end(void);
_Noreturn void worker_end_call(enum corelend_failure failure);
void worker_signal(int signal, siginfo_t *info, void *context);

/* output.c */
bool output_write(const void *place, const void *data, size_t size);
bool output_prepare(void);
void output_changes(struct change_log *log, uint32_t page, uintptr_t address,
		    const struct page *contents, const struct page *first);
void output_result(struct result *result);
size_t output_length(void);

/* Whether the job's first call is running, by a measure that no call can forge. */
static inline bool output_is_empty(void)
{
	return !output_length();
}

/* Whether the last job may have failed because its pages were out of date. */
static inline bool worker_may_be_stale(void)
{
	uint32_t failure = worker->state.failure;

	return failure && failure != CORELEND_FAILURE_CANCELLED &&
	       failure != CORELEND_FAILURE_KEPT_ALLOCATION;
}

/* stack.c */
void stack_leave(void);
bool stack_prepare(void);
bool stack_holds(uintptr_t address);
enum corelend_failure stack_fault(uintptr_t address, uintptr_t pointer);

/* warmup.c */
void warmup_keep(uintptr_t address);
void warmup_overlay(void *fetched, uintptr_t from, size_t size);

/* snapshots.c */
uint32_t snapshots_take(const struct page *contents, size_t count);
bool snapshots_map(uint32_t first, size_t count, uintptr_t start);
void snapshots_retire(uint32_t snapshot);

/* pages.c */
size_t pages_fetch(void *to, uintptr_t from, size_t size);
void pages_prepare(void);
enum corelend_failure pages_fault(uintptr_t address, bool store);
bool pages_blank(uintptr_t start, uintptr_t end, uintptr_t faulted);
bool pages_patch(uintptr_t address, const void *bytes, size_t size);
void pages_close_range(uintptr_t start, size_t size);
void pages_close_patched(void);
void pages_output(struct change_log *log);
bool pages_report(void);
void pages_tidy(void);

/* byte_track.c */
bool byte_track_prepare(void);
void byte_track_advance(void);
int byte_track_index(uintptr_t address);
bool byte_track_emulate(int index, uintptr_t address, ucontext_t *context);
enum corelend_failure byte_track_fault(int index, uintptr_t address, ucontext_t *context);
bool byte_track_blank(uintptr_t start, uintptr_t end, uintptr_t faulted);
bool byte_track_step_done(ucontext_t *context);
void byte_track_output(struct change_log *log);
void byte_track_report(void);

/* heap.c */
void heap_prepare(void);
enum corelend_failure heap_fault(void);
void heap_empty(void);
bool heap_redirect(uintptr_t page);
size_t heap_used(void);
void heap_tidy(void);

#pragma GCC visibility pop

#endif
