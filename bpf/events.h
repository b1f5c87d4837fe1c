/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* What passes between the BPF programs and the agent that loads them, and is not pinned. */
#ifndef CORELEND_BPF_EVENTS_H
#define CORELEND_BPF_EVENTS_H

#include <linux/types.h>

/* Code is copied in aligned pieces, none of which can span two pages. */
#define CODE_PIECE 128
#define CODE_PIECES_BEFORE 3
#define CODE_PIECES (2 * CODE_PIECES_BEFORE + 1)

enum event_kind {
	EVENT_BUSY,
	EVENT_WANTED,
	EVENT_QUESTION
};

/* The start of each record in the ring "events". @number is a process, or a CPU that is wanted. */
struct event {
	__u32 kind;
	__u32 number;
};

/* The key of the map "verdicts": an address in the program whose entry in "sched" began then. */
struct code_place {
	__u64 pid;
	__u64 since_ns;
	__u64 address;
};

/* Its value. The place is asked about again from @next_ns on, since code can be replaced. */
struct code_verdict {
	__u64 next_ns;
	__u64 spins;
};

/* Does a thread at @place spin? In @code, zeroes stand for what is not in memory. */
struct code_question {
	struct event event;
	struct code_place place;
	__u8 code[CODE_PIECES * CODE_PIECE];
};

static inline __u64 code_offset(__u64 address)
{
	return address % CODE_PIECE + (__u64)CODE_PIECES_BEFORE * CODE_PIECE;
}

#endif
