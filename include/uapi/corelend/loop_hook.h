/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * The loader hook's part in speculating in a program's own loops. A hooked loop calls an entry that
 * counts. When the count reaches its limit the program "parks": it publishes its registers, and
 * spins for a bounded time while it waits for commands. The runner reads and writes the control
 * block through /proc/PID/mem, so the program makes no system call that it was not told to make.
 *
 * A command counts only for the wait whose number it carries. So one that comes late does nothing,
 * and the runner may die at any moment.
 */
#ifndef _UAPI_CORELEND_LOOP_HOOK_H
#define _UAPI_CORELEND_LOOP_HOOK_H

#define CORELEND_LOOP_SLOTS 8

/* Offsets from the symbol corelend_loop_code, at which the entries lie in a row. */
#define CORELEND_LOOP_ENTRY_BYTES 64
#define CORELEND_LOOP_AT_LIMIT 512 /* jumps to on_limit; all registers are as at the entry */
#define CORELEND_LOOP_PASS 520 /* goes on from there */
#define CORELEND_LOOP_PARK 528 /* the program's on_limit */

/* Offsets from the symbol corelend_loop_control. */
#define CORELEND_LOOP_COUNTER_BYTES 16
#define CORELEND_LOOP_ON_LIMIT 128

/* Between the entry's return address and the program's stack pointer: the site and the red zone. */
#define CORELEND_LOOP_RED_ZONE 16
#define CORELEND_LOOP_STUB_STACK 144

#ifndef __ASSEMBLER__

#include <corelend/change.h>
#include <sys/ucontext.h>

/* Every component up to AMX's configuration, and the signal frame's end mark. */
#define CORELEND_XSAVE_BYTES 3072

/* @registers are in the order of a signal frame, and @xsave is in the standard format. */
struct corelend_machine {
	greg_t registers[NGREG];
	__u8 xsave[CORELEND_XSAVE_BYTES] __attribute__((aligned(64)));
};

/* The program writes only @hits, and the runner only @limit. */
struct corelend_loop_counter {
	__u64 hits;
	__u64 limit;
};

enum corelend_loop_verb {
	CORELEND_LOOP_RESUME,
	CORELEND_LOOP_BLOCK, /* block all signals until the park ends; the rest need that first */
	CORELEND_LOOP_CALL, /* make the system call @arguments[0] */
	CORELEND_LOOP_OPEN, /* the same; the descriptor is closed after the next wait */
	CORELEND_LOOP_FUNCTION, /* call @arguments[0], and keep errno, which @arguments[1] locates */
	CORELEND_LOOP_COMMIT, /* apply the struct corelend_loop_commit at @arguments[0] */
};

/**
 * struct corelend_loop_failure - a call of a job that did not go as the job has assumed
 * @call: its number, from 1; or 0
 * @result: what it returned
 * @errno_address: for a stream's call
 * @errno_value: what that left there. The program has put back the old value, and the old flags
 * @stream_flags: the same, for the stream
 * @was_made: otherwise it has had no effect
 */
struct corelend_loop_failure {
	__u64 call;
	long result;
	__u64 errno_address;
	int errno_value, stream_flags;
	__u32 was_made;
};

/**
 * struct corelend_loop_control - one page; the runner writes down to @command_number
 * @counters: one for each entry
 * @on_limit: where an entry goes when its counter has reached its limit
 * @stack_start: only a thread whose stack pointer is from here...
 * @stack_end: ...to here parks
 * @components: those that XSAVE is to save
 * @patience: how many "pause" instructions a wait lasts
 * @blocked_patience: the same once signals are blocked, when a check may be under way
 * @command: see enum corelend_loop_verb
 * @command.verb: which
 * @command.arguments: its arguments
 * @command_number: the wait that it is for; written after it
 * @waiting: the number of the present wait, or 0; written after all that follows
 * @waits: how many there have been
 * @obeyed: the last of them that has ended with a command; written before @waiting is cleared
 * @commits: how many have been applied to the end
 * @result: of the last call
 * @failure: why the last commit has stopped
 * @fs_base: at the park
 * @gs_base: the same
 * @machine: the same, as at CORELEND_LOOP_AT_LIMIT
 */
struct corelend_loop_control {
	struct corelend_loop_counter counters[CORELEND_LOOP_SLOTS];
	__u64 on_limit;
	__u64 stack_start;
	__u64 stack_end;
	__u64 components;
	__u64 patience;
	__u64 blocked_patience;
	struct corelend_loop_command {
		__u64 verb;
		long arguments[7];
	} command;
	__u64 command_number;

	__u64 waiting;
	__u64 waits;
	__u64 obeyed;
	__u64 commits;
	long result;
	struct corelend_loop_failure failure;
	__u64 fs_base;
	__u64 gs_base;
	struct corelend_machine machine;
} __attribute__((aligned(4096)));

_Static_assert(sizeof(struct corelend_loop_control) == 4096, "a worker has a page of its own here");

/* What a call is, and so how the program takes it back if its result is another. */
enum corelend_loop_call_kind {
	CORELEND_CALL_STREAM, /* a function that writes to a FILE */
	CORELEND_CALL_WRITE,
	CORELEND_CALL_FINAL, /* any other system call that is not taken back */
	CORELEND_CALL_OPEN,
	CORELEND_CALL_READ,
	CORELEND_CALL_QUERY, /* one that has no effect */
};

/* The most that one call reads or writes. */
#define CORELEND_LOOP_CALL_BYTES (1UL << 20)

/**
 * struct corelend_loop_call - is followed by its input and then its output, each padded to 8 bytes
 * @target: the function's address, or the system call's number
 * @arguments: its arguments
 * @result: what the job has assumed
 * @stream: the FILE, if there is one
 * @input_bytes: how much it is given
 * @output_bytes: and how much it must store
 * @input_argument: which of @arguments is to point to the input, from 1; or 0
 * @output_argument: the same
 * @kind: an enum corelend_loop_call_kind
 */
struct corelend_loop_call {
	long target;
	long arguments[4];
	long result;
	__u64 stream;
	__u32 input_bytes, output_bytes;
	__u8 input_argument, output_argument, kind;
};

static inline void *corelend_call_output(const struct corelend_loop_call *call)
{
	return (char *)(call + 1) + ((call->input_bytes + 7UL) & ~7UL);
}

static inline struct corelend_loop_call *corelend_call_next(const struct corelend_loop_call *call)
{
	return (void *)((char *)corelend_call_output(call) + ((call->output_bytes + 7UL) & ~7UL));
}

/**
 * struct corelend_loop_commit - the state that the program is to take
 * @call_bytes: the calls that it makes first follow this
 * @free_count: then the blocks that it frees last, and then the changes
 * @free: the function for that
 * @errno_location: libc's function of that name
 * @caught: the signals that have handlers. Others are not blocked during the calls
 * @may_wait: a write may have to wait, and one of @caught should then end the calls
 * @context: scratch, for rt_sigreturn()
 * @machine: a worker's, as its signal frame had it
 *
 * CORELEND_LOOP_CALL_BYTES before it are scratch too.
 */
struct corelend_loop_commit {
	__u64 call_bytes, free_count;
	__u64 free, errno_location;
	__u64 caught, may_wait;
	ucontext_t context;
	struct corelend_machine machine;
};

#endif
#endif
