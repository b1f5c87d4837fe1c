/* SPDX-License-Identifier: MIT */
/*
 * A worker runs a stretch of the program's future in an address space that starts empty. All of its
 * own code runs in a signal handler, whose frame is the program's state:
 *
 *	main.c		isolates the process
 *	job.c		starts a job, takes its snapshot, and ends it
 *	pages.c		fetches each page when it is touched, and notes that
 *	exits.c		stops the job where the loop ends
 *	changes.c	describes what the job has written
 *	check.c		compares what the job has touched with the program's memory
 *
 * A mispredicted job may store anywhere. The worker's own memory is therefore at a random one of
 * 2^32 pages, terabytes from any of the program's, and the pointer to it is read-only.
 */
#ifndef CORELEND_LOOPS_WORKER_H
#define CORELEND_LOOPS_WORKER_H

#include <corelend/loop_worker.h>

#include "lib/base/isolate.h"
#include "lib/base/proc_maps.h"

#pragma GCC visibility push(hidden)

#define BLOCK_PAGES 512
#define BLOCK_BYTES (BLOCK_PAGES * PAGE_BYTES)

/* A job ends when it would need more. With the pages that it writes, that is under 384 MB. */
#define MOST_BLOCKS 1024
#define MOST_CACHED_PAGES 65536

/* How many pages are read from the program at a time, to be compared. */
#define COMPARED_PAGES 32

enum page_flag {
	PAGE_CACHED = 0x1, /* mapped here */
	PAGE_OPEN = 0x2, /* readable, and so counted as touched */
	PAGE_WRITABLE = 0x4,
	PAGE_CODE = 0x8,
	PAGE_OF_FILE = 0x10,
	PAGE_GUESSED = 0x20, /* it was opened ahead of any access */
	PAGE_PREDICTED = 0x40, /* it held other contents at the snapshot than were fetched */
	PAGE_KEPT = 0x80, /* for the next job, as it is probably still right */
	PAGE_REUSED = 0x100, /* an earlier job has fetched it */
	PAGE_OFFERED = 0x200, /* it is among the answer's reused ranges */
	PAGE_TRUSTED = 0x400, /* it was equal when the program's was write-protected */
	PAGE_DESCENDING = 0x800, /* it was opened after the pages just above it */
};

/* For a page that is writable after the snapshot, @before is its index among the worker's. */
struct block {
	uintptr_t base;
	uint16_t flags[BLOCK_PAGES];
	uint16_t before[BLOCK_PAGES];
};

struct trap {
	uintptr_t address;
	uint8_t original;
};

/**
 * struct worker - all of its memory
 * @shared: with the runner
 * @number: of the present job
 * @snapshot_ns: when that took its snapshot
 * @dead: the two parts of the stack that were not in use at the snapshot
 * @trap_count: how many of @traps are in use
 * @traps: the loop's exits in the code that the job has opened
 * @block_count: how many of @blocks are in use
 * @cached_pages: how many pages are mapped
 * @buckets: an open hash table; each is one more than an index into @blocks, or 0
 * @blocks: in no order
 * @mappings: the program's
 * @before: written pages as they were at the snapshot; the answer has their number
 * @compared: scratch
 * @signal_stack: for the handler
 * @stack: for setting up
 */
struct worker {
	struct corelend_loop_worker shared;
	uint32_t number;
	uint64_t snapshot_ns;
	struct address_range dead[2];
	size_t trap_count;
	struct trap traps[CORELEND_LOOP_EXITS];
	size_t block_count, cached_pages;
	uint16_t buckets[4 * MOST_BLOCKS];
	struct block blocks[MOST_BLOCKS];
	struct mappings mappings;
	struct page before[CORELEND_LOOP_WRITTEN_PAGES];
	struct page compared[COMPARED_PAGES];
	char signal_stack[64 * KIB];
	char stack[16 * KIB];
};

extern struct worker *worker;

#define for_each_block(block)                         \
	for (struct block * (block) = worker->blocks; \
	     (block) < worker->blocks + worker->block_count; (block)++)

static inline uintptr_t block_address(const struct block *block, size_t index)
{
	return block->base + index * PAGE_BYTES;
}

/* Returns the end of the run of pages from @index on that agree with it in the flags of @mask. */
static inline size_t block_run_end(const struct block *block, size_t index, unsigned int mask)
{
	size_t end = index + 1;

	while (end < BLOCK_PAGES && !((block->flags[end] ^ block->flags[index]) & mask))
		end++;
	return end;
}

/* Whether the word at @address was not in use at the snapshot. */
static inline bool is_dead(uintptr_t address)
{
	return (address >= worker->dead[0].start && address < worker->dead[0].end) ||
	       (address >= worker->dead[1].start && address < worker->dead[1].end);
}

static inline bool has_dead_part(uintptr_t page)
{
	return page >= worker->dead[0].start && page < worker->dead[1].end;
}

/* If the kernel refused a change of protection, pages would stay open unnoticed. */
static inline void require(bool holds)
{
	if (!holds)
		SYSCALL(exit_group, 1);
}

/* main.c and start.S */
_Noreturn void worker_main(void);
void worker_trap(void);

/* job.c */
void job_signal(int signal, siginfo_t *info, void *context);

/* pages.c */
bool pages_read(void *to, uintptr_t from, size_t size);
bool pages_begin_job(void);
void pages_take_snapshot(void);

/* For a job that is not checked: the next keeps what this has only read. */
void pages_keep_unchecked(void);

/* Returns CORELEND_ENDING_ASKED if the job can go on. @error is the page fault's. */
enum corelend_loop_ending pages_fault(uintptr_t address, unsigned long error);

/* exits.c */

/* For code that has just been opened. */
void exits_mark(uintptr_t start, uintptr_t end);
bool exits_have(uintptr_t address);
void exits_unmark(void);

/* changes.c */
bool changes_describe(void);

/* check.c */
void check_pages(void);

#pragma GCC visibility pop

#endif
