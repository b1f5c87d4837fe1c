/* SPDX-License-Identifier: MIT */
/* For the controllers that borrow CPUs: how many workers a client may have, and why it has none. */
#ifndef CORELEND_AGENT_LOAN_H
#define CORELEND_AGENT_LOAN_H

#include "agent/controller.h"
#include "common/shared_limits.h"

/*
 * What must be free under a shared limit for each worker. A worker needs one task and seldom 64 MB;
 * the rest is what the program can take in the time that the agent needs to notice.
 */
#define TASKS_PER_WORKER 64
#define BYTES_PER_WORKER (384ULL << 20)

/**
 * struct loan_limits - zeroed to start
 * @shared: those that a client shares with its workers
 * @read_ns: when they were read; 0 until it has wanted a worker
 * @max_workers: how many they allow
 */
struct loan_limits {
	struct shared_limits shared;
	uint64_t read_ns, max_workers;
};

/* The most that those limits and the knob "workers" allow. */
unsigned int loan_most_workers(struct loan_limits *limits, const struct client_view *client,
			       uint64_t now_ns);

/* Says which CPUs are lent, or why none is. @unwanted is the cause if it asked for none. */
void loan_explain(const struct loan_limits *limits, const struct client_view *client,
		  const char *unwanted, char *text, size_t size);

#endif
