/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/* The speculation runtime's section of the channel. */
#ifndef _UAPI_CORELEND_SPECULATION_H
#define _UAPI_CORELEND_SPECULATION_H

#include <corelend/channel_base.h>
#include <corelend/dispatch.h>
#include <corelend/functions.h>

/* Covers this file, dispatch.h and functions.h. */
#define CORELEND_SPECULATION_VERSION 1

#define CORELEND_RING_SIZE 1024

/**
 * struct corelend_ring - experience, written by one thread of the program at a time
 * @head: how many entries were ever written, stored with release order after each
 * @entries: entry n is at n % CORELEND_RING_SIZE; a reader that lags loses the oldest
 */
struct corelend_ring {
	__u64 head;
	struct corelend_experience entries[CORELEND_RING_SIZE];
} __attribute__((aligned(CORELEND_PAGE_SIZE)));

/**
 * struct corelend_speculation - the section CORELEND_SECTION_SPECULATION
 * @ring: see above
 * @policy: the dispatch policy by state, written by the agent
 * @functions: see functions.h
 */
struct corelend_speculation {
	struct corelend_ring ring;
	struct corelend_policy_entry policy[CORELEND_STATES];
	struct corelend_functions functions;
};

#endif
