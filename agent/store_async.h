/* SPDX-License-Identifier: MIT */
/*
 * The agent's use of the store, all of it on the work queue' thread. No failure or delay there reaches
 * a program: the user is told, and the agent goes on with a store in memory.
 */
#ifndef CORELEND_AGENT_STORE_ASYNC_H
#define CORELEND_AGENT_STORE_ASYNC_H

#include "agent/workqueue.h"
#include "common/learn/recommend/tuner.h"
#include "common/store/store.h"
#include "common/units.h"

/* How long a search or a report waits for the store, before it goes on without. */
#define MEMORY_PATIENCE (500 * MILLISECOND)

struct agent;
struct client;
struct run;
struct user;

/**
 * struct store_request - one use of the store, at the start of a block from malloc() that holds its data
 * @work_item: the memory's own, as is everything after @writes
 * @work: on the work queue' thread; false if the store failed. Not called if there is nothing to read
 * @done: optional, on the loop's thread, just before the block is freed
 * @writes: whether @work does; otherwise it is dropped if the client departs first
 * @client: for @done; NULL if it has departed
 * @key: for @work; with a new time if it writes
 * @agent: whose store request it is
 * @user: in whose line it waits; NULL for a commit
 * @run: the client's, whose report waits for a read; NULL if there is none, or no longer
 * @client_link: among @client's
 * @run_link: among @run's
 * @trouble: why the file was not used, or NULL
 */
struct store_request {
	struct work_item work_item;
	bool (*work)(struct store_request *request, struct store *store);
	void (*done)(struct store_request *request);
	bool writes;
	struct client *client;
	struct workload_key key;
	struct agent *agent;
	struct user *user;
	struct run *run;
	LIST_ENTRY(store_request) client_link, run_link;
	char *trouble;
};

/**
 * struct memory - zeroed but for the first two to start
 * @path: the store's file, or "" for none
 * @batched: commit once a second at most, so that no user can keep the disk busy
 * @changed_ns: when the oldest change that is not yet committed was sent, or 0
 * @learnt_ms: the newest row's time
 * @commits: how many are under way
 * @flush_lock: see store_flush_lock(); 0 while there is none
 * @machine: the work queue' thread's, as are the rest: the shape under which rows are kept
 * @store: opened on first use
 * @trouble: why the file is not in use, or ""
 * @opened_ns: when it was last tried
 */
struct memory {
	char path[PATH_MAX];
	bool batched;
	uint64_t changed_ns;
	int64_t learnt_ms;
	unsigned int commits;
	int flush_lock;

	char machine[sizeof(((struct workload_key *)NULL)->machine)];
	struct store store;
	char trouble[sizeof(((struct store *)NULL)->error) + 32];
	uint64_t opened_ns;
};

/**
 * struct fetched - what a client has asked the store for
 * @shape: of the rows, as for tuner_memory.recall
 * @rows: once @arrived
 * @asked_ns: when it began to wait, or 0
 * @pending: a store request is fetching them
 * @arrived: and the tuner has not taken them yet
 */
struct fetched {
	struct shape shape;
	struct rows rows;
	uint64_t asked_ns;
	bool pending, arrived;
};

/* The same for the sizes of its OpenMP teams: @model is from malloc(), once they have arrived. */
struct team_fetched {
	uint64_t asked_ns;
	struct team_model *model;
};

/* The machine is "" until the topology has been read. */
struct workload_key memory_key(const struct client *client);

/* Takes over @request, of which the caller has set @work, @done and @writes and zeroed the rest. */
void memory_send(struct client *client, struct store_request *request);

/* For a tuner whose context is its struct client. It recalls what memory_prepare() has fetched. */
extern const struct tuner_memory client_memory;

/* Fetches the rows for a search at @shape. True once they are here, or not worth waiting for. */
bool memory_prepare(struct client *client, const struct shape *shape, uint64_t now_ns);

/* The client's dispatch policy, from its last run and for its next. */
void memory_recall_policy(struct client *client);
void memory_keep_policy(struct client *client);

/* The same for the sizes of its OpenMP teams, when it is allowed @cpus. Ask until it returns true. */
bool memory_recall_teams(struct client *client, unsigned int cpus, struct team_model *model);
void memory_keep_teams(struct client *client, unsigned int cpus, const struct team_model *model);

/* Call last when a client departs, and when a run closes. */
void memory_release(struct client *client);
void memory_release_run(struct run *run);

/* Whether the store has yet to show if it can be read, or with @writes written, for a run. */
bool memory_is_busy_for(const struct memory *memory, const struct run *run, bool writes);

/* Commits what is due. With @idle, there may be no later round. */
void memory_tend(struct agent *agent, bool idle);

/* Waits for everything to be written. */
void memory_close(struct agent *agent);

#endif
