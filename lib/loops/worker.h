/* SPDX-License-Identifier: MIT */
/*
 * A worker runs a stretch of the program's future in an address space that starts empty. Its own
 * code runs in a signal handler, whose frame is the program's state, or in place of a function:
 *
 *	main.c		isolates the process
 *	job.c		starts a job, takes its snapshot, and ends it
 *	fault.c		decides what a page fault calls for
 *	pages.c		fetches each page when it is touched, and notes that
 *	bytes.c		tracks the pages that the program changes too, by the byte
 *	overlay.c	installs the runner's changes to the code, and finds the way back from them
 *	totals.c	replays the deferred updates of totals
 *	calls.c		logs the calls that the program is to make
 *	functions.c	takes over library functions, with stdio.c, filebuf.c and heap.c
 *	streams.c	keeps the list of streams whose output is deferred
 *	system_calls.c	takes over writes, and reads of files
 *	changes.c	describes what the job has written
 *	check.c		compares what the job has touched with the program's memory
 *
 * A mispredicted job may store anywhere. The worker's own memory is therefore at a random one of
 * 2^32 pages, terabytes from any of the program's, and the pointer to it is read-only.
 */
#ifndef CORELEND_LOOPS_WORKER_H
#define CORELEND_LOOPS_WORKER_H

#include <corelend/loop_worker.h>

#include "lib/base/proc_maps.h"
#include "lib/engine/check.h"
#include "lib/engine/heap.h"
#include "lib/engine/isolate.h"

#pragma GCC visibility push(hidden)

#define BLOCK_PAGES 512
#define BLOCK_BYTES (BLOCK_PAGES * PAGE_BYTES)

/* A job ends when it would need more. With the pages that it writes, that is under 384 MB. */
#define MOST_BLOCKS 1024
#define MOST_CACHED_PAGES 65536

/* How many pages are read from the program at a time, to be compared. */
#define COMPARED_PAGES 32

#define UPDATES_BYTES (32 * MIB)
#define WARMUP_HEAP_BYTES (256 * MIB)

/* A job opens files only under the first so many descriptors. */
#define MOST_DESCRIPTORS 64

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
	PAGE_MOVED = 0x1000, /* it is tracked by the byte; it is open, but not cached */
	PAGE_REPLACED = 0x2000, /* it is the overlay's */
};

/**
 * struct block - what is known of some pages
 * @base: the address of the first
 * @place: the number of its place in bytes.c, from 1; or 0
 * @flags: for each
 * @before: its index among the worker's, if it is writable after the snapshot; or in the overlay
 * @openers: the instruction that has opened it, or 0
 */
struct block {
	uintptr_t base;
	uint16_t place;
	uint16_t flags[BLOCK_PAGES];
	uint16_t before[BLOCK_PAGES];
	uintptr_t openers[BLOCK_PAGES];
};

/**
 * struct worker - all of its memory
 * @shared: with the runner
 * @number: of the present job
 * @dead: at the snapshot
 * @overlay_version: of the generated pages that are mapped
 * @generated_count: how many those are
 * @generated: and where
 * @has_table: the table of moved pages and their places are mapped
 * @moved_pages: how many the job has
 * @place_count: how many places are in use
 * @place_bases: and the address of the block that has each
 * @has_deferred_bytes: any of their maps of totals may be in use
 * @watchpoint_hits: of the worker's own code
 * @function_depth: how many calls of function_call() are under way
 * @function_ending: why the job is to end at function_stop
 * @is_spoilt: the job has done something that it cannot describe
 * @call_count: how many calls it has logged
 * @open_descriptors: as the job's, at present
 * @files: for each of the job's descriptors, the worker's own; or 0
 * @heap: where blocks come from, if the job has a reserve
 * @warmup_heap: its memory before the snapshot
 * @updates: the log of totals
 * @updates_guard: after it
 * @replayed: the registers for that
 * @text: scratch, for formatting
 * @function_stack: for function_call()
 * @block_count: how many of @blocks are in use
 * @cached_pages: how many pages are mapped
 * @before_count: how many of @before are in use
 * @buckets: an open hash table; each is one more than an index into @blocks, or 0
 * @blocks: in no order
 * @mappings: the program's
 * @before: written pages as they were at the snapshot
 * @compared: scratch
 * @signal_stack: for the handler
 * @stack: for setting up
 */
struct worker {
	struct corelend_loop_worker shared;
	uint32_t number;
	struct dead_stack dead;
	uint64_t overlay_version;
	size_t generated_count;
	uintptr_t generated[CORELEND_OVERLAY_PAGES];
	bool has_table, has_deferred_bytes, is_spoilt;
	enum corelend_loop_ending function_ending;
	size_t moved_pages, place_count, function_depth;
	uintptr_t place_bases[MOST_BLOCKS];
	volatile size_t watchpoint_hits;
	uint64_t call_count;
	uint64_t open_descriptors;
	int files[MOST_DESCRIPTORS];
	struct heap heap;
	struct corelend_machine replayed;
	size_t block_count, cached_pages, before_count;
	uint16_t buckets[4 * MOST_BLOCKS];
	struct block blocks[MOST_BLOCKS];
	struct mappings mappings;
	struct page before[CORELEND_LOOP_WRITTEN_PAGES];
	struct page compared[COMPARED_PAGES];
	struct page warmup_heap[WARMUP_HEAP_BYTES / PAGE_BYTES];
	struct page updates[UPDATES_BYTES / PAGE_BYTES], updates_guard;
	char text[CORELEND_LOOP_CALL_BYTES];
	char function_stack[MIB];
	char signal_stack[64 * KIB];
	char stack[16 * KIB];
};

_Static_assert(sizeof(struct worker) <= CORELEND_LOOP_TABLE_OFFSET, "the table follows it");

extern struct worker *worker;

static inline bool has_snapshot(void)
{
	return worker->shared.answer.has_snapshot;
}

/* Whether the job only repeats the last, up to the call that has failed. */
static inline bool is_repetition(void)
{
	return worker->shared.job.failure.call;
}

static inline bool is_requested(void)
{
	/* Pairs with the runner's store, after those that go with the request. */
	return __atomic_load_n(&worker->shared.requested, __ATOMIC_ACQUIRE) == worker->number;
}

static inline bool range_has(struct corelend_loop_range range, uintptr_t address)
{
	return address >= range.start && address < range.end;
}

static inline size_t index_of(uintptr_t address)
{
	return address / PAGE_BYTES % BLOCK_PAGES;
}

/* How many of the @size bytes at @address are in its page. */
static inline size_t bytes_in_page(uintptr_t address, size_t size)
{
	return smaller(size, PAGE_BYTES - address % PAGE_BYTES);
}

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

static inline bool has_dead_part(uintptr_t page)
{
	return page >= worker->dead.parts[0].start && page < worker->dead.parts[1].end;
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

/* fault.c */

/* Returns CORELEND_ENDING_ASKED if the job can go on. */
enum corelend_loop_ending fault_handle(ucontext_t *context, uintptr_t address);

/* Whether a page that this instruction opens is to be moved. */
bool fault_is_opener(uintptr_t instruction);

/* For a trap at a point of the kind CORELEND_POINT_UNMOVED. */
bool fault_move_page(ucontext_t *context, const struct corelend_overlay_point *point);

/*
 * The job's own access to bytes within one page. Returns where they are, or NULL. It never faults,
 * and nor do job_read() and job_write().
 */
void *job_reach(uintptr_t address, size_t size, bool stores);
/* Returns the string's length, or -1 if that is not less than @most. */
long job_measure(uintptr_t string, size_t most);

/* pages.c */
struct block *pages_find_block(uintptr_t address, bool creates);
bool pages_read(void *to, uintptr_t from, size_t size);
bool pages_begin_job(void);
void pages_take_snapshot(void);

/* Unmaps those that are cached. */
void pages_drop(struct corelend_loop_range range);

/* Maps one, closed, with the contents of @image. */
bool pages_place(uintptr_t address, const void *image);

/* For a job that is not checked: the next keeps what this has only read. */
void pages_keep_unchecked(void);

/* Returns CORELEND_ENDING_ASKED if the job can go on. @error is the page fault's. */
enum corelend_loop_ending pages_open(uintptr_t address, unsigned long error, uintptr_t opener);

/* Takes pages that are mapped already for predicted ones. */
bool pages_adopt(struct corelend_loop_range range);

/* bytes.c */

/* Where the byte at @address is now, or NULL if its page has not been moved. */
uint8_t *bytes_find(uintptr_t address);

/* The program's address for a @place among the moved pages, or 0. */
uintptr_t bytes_origin(uintptr_t place);

bool bytes_move_page(uintptr_t address, uintptr_t opener);
void bytes_mark(uint8_t *place, size_t size, bool stores);

/* Whether the job has stored to any of those, in a moved page. */
bool bytes_are_stored(uintptr_t address, size_t size);

/* The job must not use those bytes, which only its logged calls change. */
bool bytes_reserve(uintptr_t address, size_t size);

/* Pages that the last job has stored to, or would move again, stay moved and are fetched again. */
void bytes_begin_job(void);
void bytes_take_snapshot(void);

/* Whether the job has only stored to it, so that the program's page may hold anything. */
bool bytes_are_unread(const struct block *block, size_t index);

/* Returns false with a @conflict. Otherwise gives the page's totals their @actual values. */
bool bytes_check(const struct block *block, size_t index, const struct page *actual,
		 struct corelend_loop_conflict *conflict);

/* Adds what the job has stored there to the changes. False if that does not fit. */
bool bytes_describe(const struct block *block, size_t index, struct change_log *log);

/* overlay.c */
bool overlay_install(void);

/* Has the runner rewrite an instruction. False if it has not. */
bool overlay_extend(uintptr_t instruction);

/* The point that covers that generated code, or is at that trap; or NULL. */
const struct corelend_overlay_point *overlay_point(uintptr_t address);

/* Where the worker runs the program's @instruction. */
uintptr_t overlay_entry(uintptr_t instruction);

/* Takes a job that has not passed its instruction back to the program's. False if it is too late. */
bool overlay_leave(ucontext_t *context);

/* Whether overlay_leave() would succeed, and lead to such a place. */
bool overlay_can_leave(const ucontext_t *context);

/* Whether the program could go on from there. */
bool overlay_is_stoppable(uintptr_t address);

/* totals.c */
void totals_begin_job(void);
bool totals_take_snapshot(void);
bool totals_cover(uintptr_t address, size_t size);

/* Before the pages are checked, and after. Both are false if the job is of no use. */
bool totals_fetch(void);
bool totals_replay(void);

/* calls.c */
void calls_begin(void);

/* The next entry, which its data follow. */
struct corelend_loop_call *calls_next(void);
bool calls_have_room(void);

/*
 * Logs a call whose data are in place. Returns NULL if the job can go on as it has assumed, and
 * otherwise what has come of the call in the program. The job must then end.
 */
const struct corelend_loop_failure *calls_add(const struct corelend_loop_call *call);

/* False if there are too many. */
bool calls_note_output(int descriptor, size_t size);

/* functions.c and function_entry.S */

/**
 * struct function_call - the registers at a function's entry
 * @words: the integer arguments; this and the next are laid out for a va_list
 * @vectors: the floating-point ones
 * @result: rax
 * @resume: r11, where the function itself goes on
 * @stack: rsp
 */
struct function_call {
	uintptr_t words[6];
	uint64_t vectors[8][2];
	long result;
	uintptr_t resume, stack;
};

/* What came of a call. One that is refused is for the program to make. */
enum verdict {
	VERDICT_DECLINED,
	VERDICT_DONE,
	VERDICT_DONE_LAST,
	VERDICT_REFUSED,
};

void function_entry(void);
void function_resume(void);
void function_return(void);
void function_return_and_stop(void);
void function_stop(void);
void (*function_call(struct function_call *call))(void);

/* Returns VERDICT_REFUSED. */
enum verdict function_refuse(enum corelend_loop_ending ending);

/* streams.c */
void streams_begin_job(void);
bool streams_has(uintptr_t stream);

/* For the snapshot. Those that are unfit leave the list. */
void streams_prepare(void);

/* Returns whether its output can be deferred. It is then listed. */
bool streams_use(uintptr_t stream, bool is_filebuf);

/* A commit makes the calls before it stores, so they would miss a change such as setlinebuf()'s. */
bool streams_are_unchanged(void);

/* Logs a call whose data are in place. Unless that is refused, sets what it returns. */
enum verdict streams_log(const struct corelend_loop_call *entry, long *result);

/* stdio.c and filebuf.c */
bool stdio_prepare(uintptr_t stream);
bool filebuf_prepare(uintptr_t stream);
enum verdict filebuf_call(enum corelend_loop_function function, struct function_call *call);
enum verdict stdio_call(enum corelend_loop_function function, struct function_call *call);

/* heap.c */
enum verdict heap_serve(enum corelend_loop_function function, struct function_call *call);
void heap_begin_job(void);
bool heap_use(struct corelend_reserve reserve);
bool heap_take_snapshot(void);

/* The pages of the reserve that is in use. */
struct corelend_loop_range heap_range(void);

/* system_calls.c */
void system_calls_begin_job(void);
void system_calls_take_snapshot(void);
enum verdict system_call(long number, greg_t *registers);

/* changes.c */

/* False if they do not fit. */
bool changes_describe(void);

/* check.c */
void check_pages(void);

#pragma GCC visibility pop

#endif
