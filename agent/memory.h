/* SPDX-License-Identifier: MIT */
/*
 * The agent's use of the store. No failure there reaches a program: the user is told, and the
 * agent goes on with a store in memory.
 */
#ifndef CORELEND_AGENT_MEMORY_H
#define CORELEND_AGENT_MEMORY_H

#include "agent/recommend/tuner.h"
#include "agent/store/store.h"

/**
 * struct memory - zeroed but for the first two to start
 * @path: the store's file, or "" for none
 * @batched: commit once a second at most, so that no user can keep the agent waiting for the disk
 * @store: opened on first use
 * @trouble: why the file is not in use, or ""
 * @opened_ns: when it was last tried
 * @changed_ns: when the oldest change that is not yet committed was made, or 0
 * @learnt_ms: the newest row's time
 */
struct memory {
	char path[PATH_MAX];
	bool batched;
	struct store store;
	char trouble[sizeof(((struct store *)NULL)->error) + 32];
	uint64_t opened_ns, changed_ns;
	int64_t learnt_ms;
};

struct client;

struct workload_key memory_key(const struct client *client);

/* For a tuner whose context is its struct client. */
extern const struct tuner_memory client_memory;

/* The client's dispatch policy, from its last run and for its next. */
void memory_recall_policy(struct client *client);
void memory_keep_policy(struct client *client);

/* The same for the sizes of its OpenMP teams, when it is allowed @cpus. */
void memory_recall_teams(struct client *client, unsigned int cpus, struct team_lessons *lessons);
void memory_keep_teams(struct client *client, unsigned int cpus,
		       const struct team_lessons *lessons);

/* Commits what is due. With @idle, nobody would be kept waiting. */
void memory_tend(struct memory *memory, bool idle);

void memory_close(struct memory *memory);

#endif
