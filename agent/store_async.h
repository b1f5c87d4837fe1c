/* SPDX-License-Identifier: MIT */
/*
 * The agent's access to the store, which runs on the work queue's thread. No failure or delay there
 * reaches a program: the user is told, and the agent continues with a store in memory.
 */
#ifndef CORELEND_AGENT_STORE_ASYNC_H
#define CORELEND_AGENT_STORE_ASYNC_H

#include "agent/users/user.h"
#include "agent/workqueue.h"
#include "common/store/store.h"
#include "common/units.h"

/* How long a controller or a report waits for the store before it continues without. */
#define STORE_TIMEOUT (500 * MILLISECOND)

/**
 * struct store_async - zeroed to start, but for the first four members
 * @path: the store's file, or "" for none
 * @batched: commit at most once a second, so that no user can keep the disk busy
 * @workqueue: runs the requests
 * @users: the agent's
 * @changed_ns: when the oldest change that is not yet committed was sent, or 0
 * @learnt_ms: the newest row's time
 * @commits: how many are in progress
 * @flush_lock: see store_flush_lock(); 0 while there is none
 * @machine: the shape under which rows are saved. From here on, for the work queue's thread only
 * @store: opened on first use
 * @error: why the file is not in use, or ""
 * @opened_ns: when opening it was last tried
 */
struct store_async {
	char path[PATH_MAX];
	bool batched;
	struct workqueue *workqueue;
	struct users *users;
	uint64_t changed_ns;
	int64_t learnt_ms;
	unsigned int commits;
	int flush_lock;

	char machine[sizeof(((struct workload_key *)NULL)->machine)];
	struct store store;
	char error[sizeof(((struct store *)NULL)->error) + 48];
	uint64_t opened_ns;
};

/**
 * struct store_group - the requests of several clients, which it may outlive
 * @requests: those that are not finished
 * @loads: how many of them are loads
 * @warn: is told of a failure whose client has left
 */
struct store_group {
	LIST_HEAD(, store_request) requests;
	unsigned int loads;
	void (*warn)(struct store_group *group, const char *message);
};

/**
 * struct store_client - one client's access to the store; the caller sets all but @requests
 * @async: the store
 * @user: in whose queue its requests wait
 * @group: or NULL
 * @key: its program; the machine and the time are filled in for each request
 * @warn: is told of a failure
 * @requests: those that are not finished
 */
struct store_client {
	struct store_async *async;
	struct user *user;
	struct store_group *group;
	struct workload_key key;
	void (*warn)(struct store_client *client, const char *message);
	LIST_HEAD(, store_request) requests;
};

/**
 * struct store_type - one kind of data in the store
 * @size: of the structure that holds the data, and whatever selects it
 * @appends: saving adds to what is stored; otherwise it replaces that
 * @read: fills in @data, on the work queue's thread. Returns false if the store failed
 * @write: the reverse
 * @release: frees what @data points to; may be NULL
 */
struct store_type {
	size_t size;
	bool appends;
	bool (*read)(struct store *store, const struct workload_key *key, void *data);
	bool (*write)(struct store *store, const struct workload_key *key, const void *data);
	void (*release)(void *data);
};

/**
 * struct store_entry - a client's data of one type; the caller sets the first three members
 * @client: whose
 * @type: what
 * @on_load: called when @data has arrived, possibly within store_load()
 * @data: what was loaded, until store_discard(); otherwise NULL
 * @asked_ns: the first store_load() since store_discard(), or 0
 * @loading: a load is in progress
 * @skipped: a load was dropped, so the client's data lacks what is stored
 */
struct store_entry {
	struct store_client *client;
	const struct store_type *type;
	void (*on_load)(struct store_entry *entry);
	void *data;
	uint64_t asked_ns;
	bool loading, skipped;
};

/*
 * Starts a load, unless one is in progress. @initial is copied, and is what arrives if the store
 * has nothing or cannot be read.
 */
void store_load(struct store_entry *entry, const void *initial);

/* Whether the client has waited long enough for a load, and should continue without. */
bool store_has_timed_out(const struct store_entry *entry, uint64_t now_ns);

/* Frees the data that was loaded, if any. */
void store_discard(struct store_entry *entry);

/*
 * Saves a copy of @data, and takes over what that points to. It does not replace stored data that
 * the entry has asked for and has not received, since the earlier runs would be lost.
 */
void store_save(struct store_entry *entry, void *data);

/* After these, requests that are still in progress no longer refer to the client or the group. */
void store_client_detach(struct store_client *client);
void store_group_detach(struct store_group *group);

/* Whether it is still unknown if the group's loads, and with @saves its saves, have succeeded. */
bool store_is_busy_for(const struct store_async *async, const struct store_group *group,
		       bool saves);

/* Commits what is due. With @idle there may be no later call, so everything is. */
void store_flush(struct store_async *async, bool idle);

/* Waits until everything is written. */
void store_async_close(struct store_async *async);

#endif
