/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * The part of a channel that is the same for every runtime, and the only part that the module
 * knows. Any number of bytes may follow it; channel.h says what they hold.
 *
 * The program can write every byte of it at any time. The module and the agent therefore copy
 * before they check, and never read back what they wrote.
 */
#ifndef _UAPI_CORELEND_CHANNEL_BASE_H
#define _UAPI_CORELEND_CHANNEL_BASE_H

#include <corelend/counters.h>
#include <corelend/decision.h>

#define CORELEND_CHANNEL_MAGIC 0x646e6c63 /* "clnd" */
#define CORELEND_PAGE_SIZE 4096
#define CORELEND_CACHE_LINE 64

/* Slot 0 is shared by the threads that find no other. They run alike, with approximate counts. */
#define CORELEND_SLOTS 1024
#define CORELEND_SHARED_SLOT 0

#define CORELEND_MAX_SECTIONS 16
#define CORELEND_BUILD_ID_SIZE 20

/**
 * struct corelend_section - where one runtime's part of the channel is
 * @id: an enum corelend_section_id, or 0 for an unused entry
 * @version: of the section's layout
 * @offset: in bytes, from the start of the channel; a multiple of CORELEND_PAGE_SIZE
 * @size: in bytes
 */
struct corelend_section {
	__u32 id;
	__u32 version;
	__u32 offset;
	__u32 size;
};

/**
 * struct corelend_header - written by the program
 * @magic: CORELEND_CHANNEL_MAGIC
 * @version: CORELEND_UAPI_VERSION
 * @slots_used: no slot from this one on was ever claimed
 * @backends: bit n is set when enum corelend_backend n can run; 0 until the first transaction
 * @untuned_forks: how many forked descendants had work to tune and could not join; they add to it
 * @sections: the section table, complete before the channel is handed over; the module ignores it
 * @waiting_pid: the process, as its own PID namespace numbers it, if it found no agent; else 0
 * @build_id: as in the request by which that process would have joined
 */
struct corelend_header {
	__u32 magic;
	__u32 version;
	__u32 slots_used;
	__u32 backends;
	__u32 untuned_forks;
	struct corelend_section sections[CORELEND_MAX_SECTIONS];
	__u32 waiting_pid;
	__u8 build_id[CORELEND_BUILD_ID_SIZE];
} __attribute__((aligned(CORELEND_PAGE_SIZE)));

/**
 * struct corelend_decision_page - written by the module, or by the local agent
 * @sequence: odd while @decision is being written, and different after each change
 * @decision: what the program is to do
 * @expiry_ns: when, on CLOCK_MONOTONIC, the program goes back to its own settings
 *
 * Renewal touches only @expiry_ns, so that a hot path can watch @sequence without cache misses.
 * Withdrawal writes a decision of zeroes and an expiry of zero.
 */
struct corelend_decision_page {
	__u32 sequence;
	struct corelend_decision decision;
	__u64 expiry_ns __attribute__((aligned(CORELEND_CACHE_LINE)));
} __attribute__((aligned(CORELEND_PAGE_SIZE)));

/**
 * struct corelend_slot - one task's counters, written by the program
 * @tid: the task, as the program's PID namespace numbers it, or 0 when the slot is free
 * @flags: CORELEND_TASK_*
 * @counts: kept when the task ends, so that sums over the slots never decrease
 */
struct corelend_slot {
	__u32 tid;
	__u32 flags;
	struct corelend_counts counts;
} __attribute__((aligned(CORELEND_CACHE_LINE)));

struct corelend_channel_base {
	struct corelend_header header;
	struct corelend_decision_page decision_page;
	struct corelend_slot slots[CORELEND_SLOTS];
};

#endif
