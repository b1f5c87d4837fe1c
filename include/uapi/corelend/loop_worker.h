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
 * Each of the three is a futex.
 */
#ifndef _UAPI_CORELEND_LOOP_WORKER_H
#define _UAPI_CORELEND_LOOP_WORKER_H

#include <corelend/loop_hook.h>
#include <signal.h>
#include <stdbool.h>

#define CORELEND_LOOP_ATTENTION SIGALRM

/* The worker's other descriptors: the program's /proc/PID/maps and /proc/PID/pagemap. */
#define CORELEND_LOOP_MAPS_FILE 1
#define CORELEND_LOOP_PAGEMAP_FILE 2

/*
 * A page of libcorelend's that is all zeroes. A worker has its own, whose first byte is set, so that
 * corelend_call() is a plain call there.
 */
#define CORELEND_LOOP_MARKER "corelend_client_marker"

#define CORELEND_LOOP_IMAGES 12
#define CORELEND_LOOP_EXACT_PAGES 64
#define CORELEND_LOOP_EXITS 8
#define CORELEND_LOOP_CONFLICTS 8
#define CORELEND_LOOP_REUSED_RANGES 256

/* A job ends when it has written this many pages. Those of the stack may be described twice. */
#define CORELEND_LOOP_WRITTEN_PAGES 4096
#define CORELEND_LOOP_CHANGE_BYTES ((CORELEND_LOOP_WRITTEN_PAGES + 256) * 4096UL)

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
 * struct corelend_loop_job - a stretch of the program's future
 * @slot: the counter that the next two and @start refer to
 * @snapshot_hits: where the warm-up ends
 * @end_hits: where the job ends, or 0 to run on
 * @fs_base: the thread's
 * @gs_base: the same
 * @stack: the main stack; at the snapshot nothing is in use below the stack pointer
 * @dead_red_zone: nor in the red zone
 * @flush: pages that earlier jobs fetched are not worth keeping
 * @protected: the last answer's reused ranges have been write-protected
 * @exact_count: how many of @exact are in use
 * @exact: pages that are opened only when they are touched
 * @exits: addresses at which the job ends, or 0
 * @start: where the warm-up begins
 */
struct corelend_loop_job {
	__u32 slot;
	__u64 snapshot_hits;
	__u64 end_hits;
	__u64 fs_base;
	__u64 gs_base;
	struct corelend_loop_range stack;
	bool dead_red_zone, flush, protected;
	__u32 exact_count;
	__u64 exact[CORELEND_LOOP_EXACT_PAGES];
	__u64 exits[CORELEND_LOOP_EXITS];
	struct corelend_loop_state start;
};

/* Why a job ended. After any but the last, the program can go on from the worker's state. */
enum corelend_loop_ending {
	CORELEND_ENDING_ASKED, /* or it has reached its end */
	CORELEND_ENDING_EXIT, /* it has left the loop */
	CORELEND_ENDING_SYSTEM_CALL,
	CORELEND_ENDING_FAULT, /* which the program would have too */
	CORELEND_ENDING_UNTRACKED, /* a clock, shared memory, generated code or too many pages */
	CORELEND_ENDING_UNUSABLE,
};

enum corelend_loop_conflict_kind {
	CORELEND_CONFLICT_GUESSED, /* the page was opened ahead of any access */
	CORELEND_CONFLICT_READ, /* the program has changed it since it was fetched */
	CORELEND_CONFLICT_PREDICTED, /* it was predicted, or the warm-up has written to it */
	CORELEND_CONFLICT_MAPPING,
};

/**
 * struct corelend_loop_answer - how a job went
 * @ending: an enum corelend_loop_ending
 * @system_call: the number of the one at which it ended
 * @has_snapshot: it got that far; the runner clears this, and may read it and @snapshot at any time
 * @written_pages: since then; the same
 * @is_valid: the pages were checked, and all were equal
 * @hits: the counter at its end
 * @busy_ns: how long it ran after the snapshot
 * @conflict_count: how many of @conflicts are in use
 * @conflicts: the first difference in each of the first pages that had any
 * @conflicts.address: where
 * @conflicts.kind: an enum corelend_loop_conflict_kind
 * @reused_count: how many of @reused are in use
 * @reused_were_written: the kernel did not show all of those as protected and unwritten
 * @reused: memory that job after job reads, and that was compared since it is not write-protected
 * @change_bytes: how much of the changes is filled; they have no end mark
 * @snapshot: the registers there
 */
struct corelend_loop_answer {
	__u32 ending;
	__u32 system_call;
	bool has_snapshot;
	__u32 written_pages;
	bool is_valid;
	__u64 hits;
	__u64 busy_ns;
	__u32 conflict_count;
	struct corelend_loop_conflict {
		__u64 address;
		__u32 kind;
	} conflicts[CORELEND_LOOP_CONFLICTS];
	__u32 reused_count;
	bool reused_were_written;
	struct corelend_loop_range reused[CORELEND_LOOP_REUSED_RANGES];
	__u64 change_bytes;
	struct corelend_machine snapshot;
};

/**
 * struct corelend_loop_worker - see above
 * @address: where the worker is to keep its memory; far from anything of the program's
 * @runner: its PID. The worker dies with it, also if that has happened already
 * @program: its PID
 * @control: the address of the program's struct corelend_loop_control
 * @code: and that of its corelend_loop_code
 * @marker: and that of its CORELEND_LOOP_MARKER, or 0
 * @submitted: the latest job
 * @requested: the latest that is to be answered
 * @answered: the latest that has been
 * @checks: with @requested: the program is parked, with its signals blocked and no thread running
 * @trusts: with @requested: no written page has been protected again behind this worker's back
 * @job: see there
 * @answer: see there
 * @commit: the registers at the job's end
 * @changes: and the memory, as struct corelend_loop_change
 */
struct corelend_loop_worker {
	__u64 address;
	__s32 runner;
	__s32 program;
	__u64 control;
	__u64 code;
	__u64 marker;
	__u32 submitted, requested, answered;
	bool checks, trusts;
	struct corelend_loop_job job;
	struct corelend_loop_answer answer;
	struct corelend_loop_commit commit;
	__u8 changes[CORELEND_LOOP_CHANGE_BYTES];
} __attribute__((aligned(4096)));

#endif
