/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * What a runner shares with one of its workers, which has this as a memfd on standard input. Jobs
 * are numbered from 1, and each goes through these steps:
 *
 *	runner: fills in the job, and sets @submitted
 *	worker: runs the warm-up, takes the snapshot, and runs on until it cannot or is asked to stop
 *	runner: sets @requested, and sends CORELEND_LOOP_ATTENTION
 *	worker: stops, checks its pages against the program's if asked to, and sets @answered
 *
 * Each of the three is a futex. In between, the worker may ask for an instruction to be rewritten.
 */
#ifndef _UAPI_CORELEND_LOOP_WORKER_H
#define _UAPI_CORELEND_LOOP_WORKER_H

#include <corelend/loop_hook.h>
#include <corelend/loop_overlay.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdbool.h>

#define CORELEND_LOOP_ATTENTION SIGALRM

/* The worker's other descriptors: two of the program's files in /proc, and the runner's eventfd. */
#define CORELEND_LOOP_MAPS_FILE 1
#define CORELEND_LOOP_PAGEMAP_FILE 2
#define CORELEND_LOOP_EVENT_FILE 3

/*
 * A page of libcorelend's that is all zeroes. A worker has its own, whose first byte is set, so that
 * corelend_call() is a plain call there.
 */
#define CORELEND_LOOP_MARKER "corelend_client_marker"

#define CORELEND_LOOP_IMAGES 12
#define CORELEND_LOOP_EXACT_PAGES 64
#define CORELEND_LOOP_OPENERS 32
#define CORELEND_LOOP_OUTPUTS 4
#define CORELEND_LOOP_FREES 65536
#define CORELEND_LOOP_CONFLICTS 8
#define CORELEND_LOOP_REUSED_RANGES 256

/* A job ends when it has written this many pages. Those of the stack may be described twice. */
#define CORELEND_LOOP_WRITTEN_PAGES 4096
#define CORELEND_LOOP_CHANGE_BYTES ((CORELEND_LOOP_WRITTEN_PAGES + 256) * 4096UL)
#define CORELEND_LOOP_LOG_BYTES (16UL << 20)

/* From the start of a worker's memory to its table of moved pages. */
#define CORELEND_LOOP_TABLE_OFFSET (1UL << 30)

struct corelend_loop_range {
	__u64 start;
	__u64 end;
};

/**
 * struct corelend_loop_state - the program at a hook, or a prediction of it
 * @hits: of that hook's counter
 * @image_count: how many of the next two are in use
 * @addresses: pages whose contents are known or predicted: the stack's, and some that keep changing
 * @images: those contents
 * @machine: the registers
 */
struct corelend_loop_state {
	__u64 hits;
	__u32 image_count;
	__u64 addresses[CORELEND_LOOP_IMAGES];
	__u64 images[CORELEND_LOOP_IMAGES][512];
	struct corelend_machine machine;
};

/**
 * struct corelend_loop_filebuf - methods of libstdc++'s std::filebuf; all are 0 without that
 * @write: xsputn()
 * @sync: sync()
 * @put: sputc()
 * @converts_nothing: do_always_noconv() of the usual codecvt
 */
struct corelend_loop_filebuf {
	__u64 write, sync, put, converts_nothing;
};

/**
 * struct corelend_loop_libc - addresses in the program's C library; all are 0 if they are not in use
 * @stdout_pointer: the variable stdout
 * @file_methods: the table that every FILE on a descriptor has
 * @write: its function that takes bytes
 * @put: putc_unlocked()
 * @flush: fflush_unlocked()
 * @format: __vsnprintf_chk()
 * @errno_location: __errno_location()
 * @malloc: malloc()
 * @free: free()
 * @filebuf: see there
 */
struct corelend_loop_libc {
	__u64 stdout_pointer, file_methods, write, put, flush, format, errno_location, malloc, free;
	struct corelend_loop_filebuf filebuf;
};

/* Streams whose output is deferred, or 0. Each is a FILE or a std::filebuf. */
struct corelend_loop_streams {
	__u64 addresses[CORELEND_LOOP_OUTPUTS];
	bool are_filebufs[CORELEND_LOOP_OUTPUTS];
};

/**
 * struct corelend_loop_job - a stretch of the program's future
 * @slot: the counter that the next three and @start refer to
 * @snapshot_hits: where the warm-up ends
 * @end_hits: where the job ends, or 0 to run on
 * @bridge_hits: from where the warm-up allocates in @bridge_reserve, or 0
 * @fs_base: the thread's
 * @gs_base: the same
 * @stack: the main stack; at the snapshot nothing is in use below the stack pointer
 * @dead_red_zone: nor in the red zone
 * @flush: pages that earlier jobs fetched are not worth keeping
 * @is_same_loop: as the last job's
 * @protected: the last answer's reused ranges have been write-protected
 * @moves_pages: the overlay may track pages by the byte
 * @writes: output is deferred, and does not end the job
 * @reads_files: it may open and read regular files
 * @open_descriptors: a bit for each of the first that the program has in use
 * @libc: see there
 * @reserve: the job allocates from this, if there is one
 * @bridge_reserve: see @bridge_hits
 * @placeholder: a register whose value is deferred holds this plus its number; 0 without totals
 * @frame_totals: the totals on the stack, or empty ranges; the runner has set watchpoints on them
 * @streams: those of the last job, since this one may start with an inlined call
 * @stack_stream: a std::filebuf on the stack, whose write pointer is among @frame_totals; or 0
 * @failure: if its call is set, the job repeats the last, from the program's state, up to that call
 * @exact_count: how many of @exact are in use
 * @exact: pages that are fetched afresh, and only when they are touched
 * @openers: instructions, or 0; a page that one of them opens is tracked by the byte
 * @start: where the warm-up begins
 */
struct corelend_loop_job {
	__u32 slot;
	bool dead_red_zone, flush, is_same_loop, protected, moves_pages, writes, reads_files;
	__u32 exact_count;
	__u64 snapshot_hits;
	__u64 end_hits;
	__u64 bridge_hits;
	__u64 fs_base;
	__u64 gs_base;
	struct corelend_loop_range stack;
	__u64 open_descriptors;
	struct corelend_loop_libc libc;
	struct corelend_reserve reserve, bridge_reserve;
	__u64 placeholder;
	struct corelend_loop_range frame_totals[CORELEND_LOOP_FRAME_TOTALS];
	struct corelend_loop_streams streams;
	__u64 stack_stream;
	struct corelend_loop_failure failure;
	__u64 exact[CORELEND_LOOP_EXACT_PAGES];
	__u64 openers[CORELEND_LOOP_OPENERS];
	struct corelend_loop_state start;
};

/* Why a job ended. After any before "unusable", the program can go on from the worker's state. */
enum corelend_loop_ending {
	CORELEND_ENDING_ASKED, /* or it has reached its end */
	CORELEND_ENDING_EXIT, /* it has left the loop */
	CORELEND_ENDING_FULL, /* a log is */
	CORELEND_ENDING_NO_HEAP, /* its reserve is used up */
	CORELEND_ENDING_SYSTEM_CALL,
	CORELEND_ENDING_FAULT, /* which the program would have too */
	CORELEND_ENDING_UNTRACKED, /* a clock, shared memory, generated code or too many pages */
	CORELEND_ENDING_UNUSABLE,
	CORELEND_ENDING_NOT_YET, /* the runner sets this with each job */
};

enum corelend_loop_conflict_kind {
	CORELEND_CONFLICT_GUESSED, /* the page was opened ahead of any access */
	CORELEND_CONFLICT_READ, /* the program has changed it since it was fetched */
	CORELEND_CONFLICT_PREDICTED, /* it was predicted, or the warm-up has written to it */
	CORELEND_CONFLICT_BYTES, /* the job has read the very bytes that differ */
	CORELEND_CONFLICT_DEFERRED, /* it has used bytes whose changes it had deferred */
	CORELEND_CONFLICT_MAPPING,
};

/**
 * struct corelend_loop_answer - how a job went
 * @snapshot: the registers there
 * @ending: an enum corelend_loop_ending
 * @system_call: the number of the one at which it ended
 * @has_snapshot: it got that far; the runner clears this, and may read it and @snapshot at any time
 * @written_pages: since then, but for the next; the same
 * @shared_pages: those that it has written both before and since, or tracks by the byte; the same
 * @update_bytes: the size of its log of totals, at its end
 * @has_allocated: it has called malloc() or the like
 * @has_met_failure: it has repeated the last job up to the call that failed
 * @open_descriptors: as the job has assumed them at the snapshot
 * @reserve: what a commit leaves of the job's
 * @outputs: the descriptors that it writes to, each plus one, and then 0
 * @largest_write: in bytes, with the size of the stream's buffer
 * @streams: at present; generated code reads them
 * @stack_stream: a std::filebuf on the stack that it has written to, or 0
 * @has_calls: it has logged one, or would have after its snapshot
 * @is_valid: the pages were checked, and all were equal
 * @hits: the counter at its end
 * @snapshot_ns: when it took its snapshot
 * @busy_ns: how long it ran after that
 * @conflict_count: how many of @conflicts are in use
 * @conflicts: the first difference in each of the first pages that had any
 * @conflicts.address: where
 * @conflicts.instruction: the one that read those bytes, or else opened the page; or 0
 * @conflicts.kind: an enum corelend_loop_conflict_kind
 * @reused_count: how many of @reused are in use
 * @reused_were_written: the kernel did not show all of those as protected and unwritten
 * @reused: memory that job after job reads, and that was compared since it is not write-protected
 * @change_bytes: how much of the changes is filled; they have no end mark
 */
struct corelend_loop_answer {
	struct corelend_machine snapshot;
	__u32 ending;
	__u32 system_call;
	__u32 written_pages, shared_pages;
	__u64 update_bytes;
	__u64 open_descriptors;
	struct corelend_reserve reserve;
	__u32 outputs[CORELEND_LOOP_OUTPUTS];
	__u64 largest_write;
	struct corelend_loop_streams streams;
	__u64 stack_stream;
	bool has_snapshot, has_allocated, has_met_failure, has_calls, is_valid;
	__u64 hits;
	__u64 snapshot_ns, busy_ns;
	__u32 conflict_count;
	struct corelend_loop_conflict {
		__u64 address, instruction;
		__u32 kind;
	} conflicts[CORELEND_LOOP_CONFLICTS];
	__u32 reused_count;
	bool reused_were_written;
	struct corelend_loop_range reused[CORELEND_LOOP_REUSED_RANGES];
	__u64 change_bytes;
};

/**
 * struct corelend_loop_worker - see above
 * @address: where the worker is to keep its memory; far from anything of the program's
 * @runner: its PID. The worker dies with it, also if that has happened already
 * @program: its PID
 * @control: the address of the program's struct corelend_loop_control
 * @code: and that of its corelend_loop_code
 * @marker: and that of its CORELEND_LOOP_MARKER, or 0
 * @directory: the path of the program's working directory in /proc
 * @function_entry: the worker's; generated code jumps there with the place to go on in r11, and the
 *                  function's number in the byte before that
 * @totals: see there
 * @asked: an instruction that touches a moved page. The runner updates @overlay, and clears this
 * @submitted: the latest job
 * @requested: the latest that is to be answered
 * @answered: the latest that has been
 * @checks: with @requested: the program is parked, with its signals blocked and no thread running
 * @trusts: with @requested: no written page has been protected again behind this worker's back
 * @actual: with @checks: the program's registers
 * @job: see there
 * @overlay: for the job
 * @answer: see there
 * @commit: the registers at the job's end, and how much of the next two is filled
 * @calls: what the program is to do first, as struct corelend_loop_call
 * @frees: the blocks that it is to free
 * @changes: and the memory, as struct corelend_change
 */
struct corelend_loop_worker {
	__u64 address;
	__s32 runner;
	__s32 program;
	__u64 control;
	__u64 code;
	__u64 marker;
	char directory[32];
	__u64 function_entry;
	struct corelend_loop_totals totals;
	__u64 asked;
	__u32 submitted, requested, answered;
	bool checks, trusts;
	struct corelend_machine actual;
	struct corelend_loop_job job;
	struct corelend_loop_overlay overlay;
	struct corelend_loop_answer answer;
	struct corelend_loop_commit commit;
	__u8 calls[CORELEND_LOOP_LOG_BYTES];
	__u64 frees[CORELEND_LOOP_FREES];
	__u8 changes[CORELEND_LOOP_CHANGE_BYTES];
} __attribute__((aligned(4096)));

/* Whether a regular file on that type of file system is only stored bytes, unlike one in /proc. */
static inline bool corelend_stores_files(unsigned int type)
{
	const unsigned int zfs = 0x2fc12fc1, bcachefs = 0xca451a4e;

	return type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC ||
	       type == F2FS_SUPER_MAGIC || type == TMPFS_MAGIC || type == RAMFS_MAGIC ||
	       type == OVERLAYFS_SUPER_MAGIC || type == SQUASHFS_MAGIC ||
	       type == EROFS_SUPER_MAGIC_V1 || type == zfs || type == bcachefs;
}

/*
 * The parts of a machine that can hold a placeholder: the general registers but rsp, and then the
 * lower and the upper 128 bits of each ymm register.
 */
#define CORELEND_LOOP_LOW_PARTS 16
#define CORELEND_LOOP_UPPER_PARTS 32
#define CORELEND_LOOP_PARTS 48

static inline __u64 *corelend_machine_part(struct corelend_machine *machine, unsigned int part)
{
	if (part < CORELEND_LOOP_LOW_PARTS)
		return (__u64 *)&machine->registers[part];
	return (__u64 *)(machine->xsave + (part < CORELEND_LOOP_UPPER_PARTS ? 160 : 576)) +
	       2UL * (part % 16);
}

/* Gives each part of @machine that holds its placeholder the value that it has in @values. */
static inline void corelend_replace_placeholders(struct corelend_machine *machine,
						 struct corelend_machine *values, __u64 placeholder)
{
	for (unsigned int part = 0; placeholder && part < CORELEND_LOOP_PARTS; part++) {
		__u64 *words = corelend_machine_part(machine, part);

		if (words[0] != placeholder + part)
			continue;
		words[0] = corelend_machine_part(values, part)[0];
		if (part >= CORELEND_LOOP_LOW_PARTS)
			words[1] = corelend_machine_part(values, part)[1];
	}
}

#endif
