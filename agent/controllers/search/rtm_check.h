/* SPDX-License-Identifier: MIT */
/* Checks that this machine's hardware transactions are atomic, before any program runs on them. */
#ifndef CORELEND_AGENT_CONTROLLERS_SEARCH_RTM_CHECK_H
#define CORELEND_AGENT_CONTROLLERS_SEARCH_RTM_CHECK_H

#include <stdint.h>

enum rtm_verdict {
	RTM_UNDECIDED, /* the threads hardly ran side by side, or hardly anything committed */
	RTM_ATOMIC,
	RTM_BROKEN,
};

/* As corelend_rtm_begin() and corelend_rtm_commit(). */
struct rtm_operations {
	uint32_t (*begin)(const uint32_t *lock);
	void (*commit)(void);
};

/* Takes about a millisecond with two CPUs free, and 20 at most. */
enum rtm_verdict rtm_check(const struct rtm_operations *operations);

/* Takes a set of back ends, and removes htm and hybrid unless this machine has passed the check. */
uint32_t rtm_trusted_backends(uint32_t backends, uint64_t now_ns);

#endif
