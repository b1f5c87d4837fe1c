// SPDX-License-Identifier: MIT
#include "agent/store_async.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "agent/log.h"
#include "common/clock.h"

/* Long enough for another agent's commit on a slow disk. */
#define BUSY_TIMEOUT_MS 2000

#define COMMIT_PERIOD SECOND

/* How soon a file that failed is tried again, in case it was only busy or has been replaced. */
#define RETRY_PERIOD (30 * SECOND)

/**
 * struct store_request - one load, save or commit
 * @work_item: runs it
 * @async: the store
 * @type: of @data; NULL for a commit
 * @data: from malloc()
 * @writes: it is a save or a commit
 * @key: of the client's program
 * @entry: where a load goes; valid only while @client is set
 * @client: NULL once it has left. The work queue's thread only tests this
 * @user: in whose queue it waits; NULL for a commit
 * @group: the client's; NULL if there is none, or no longer
 * @client_link: among @client's requests
 * @group_link: among @group's
 * @error: why the file was not used, or NULL
 */
struct store_request {
	struct work_item work_item;
	struct store_async *async;
	const struct store_type *type;
	void *data;
	bool writes;
	struct workload_key key;
	struct store_entry *entry;
	struct store_client *client;
	struct user *user;
	struct store_group *group;
	LIST_ENTRY(store_request) client_link, group_link;
	char *error;
};

static void fall_back_to_memory(struct store_async *async)
{
	snprintf(async->error, sizeof(async->error),
		 "nothing that is learnt will be saved, since %s", async->store.error);
	store_close(&async->store);
	store_open(&async->store, NULL, false, 0);
	async->opened_ns = monotonic_ns();
}

/* Making the tables takes several fsyncs, and is put off until there is something to save. */
static bool is_blank_and_writable(char *path)
{
	bool blank;
	int file;

	store_make_directories(path);
	file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0600);
	if (file < 0)
		return false;
	blank = !lseek(file, 0, SEEK_END);
	close(file);
	return blank && !store_try_writing(path);
}

/* Writes come after a session's report, too late to say that they failed. So one is tried now. */
static void check_writable(struct store_async *async)
{
	int error = store_try_writing(async->path);

	if (error)
		snprintf(async->error, sizeof(async->error),
			 "nothing that is learnt will be saved, since %s cannot be written: %s",
			 async->path, strerror(-error));
}

static struct store *open_store(struct store_async *async, bool writes)
{
	uint64_t now_ns = monotonic_ns();
	char path[PATH_MAX];

	memcpy(path, async->path, sizeof(path));
	if (!async->opened_ns && !writes && (!path[0] || is_blank_and_writable(path)))
		return NULL;
	if (!async->opened_ns || (async->error[0] && now_ns - async->opened_ns > RETRY_PERIOD)) {
		store_close(&async->store);
		async->error[0] = '\0';
		async->opened_ns = now_ns;
		if (!store_open(&async->store, path[0] ? path : NULL, true, BUSY_TIMEOUT_MS))
			fall_back_to_memory(async);
		else if (path[0])
			check_writable(async);
	}
	return async->store.database ? &async->store : NULL;
}

static bool perform(struct store_request *request, struct store *store)
{
	if (!request->type)
		return store_commit(store);
	if (request->writes)
		return request->type->write(store, &request->key, request->data);
	return !__atomic_load_n(&request->client, __ATOMIC_RELAXED) ||
	       request->type->read(store, &request->key, request->data);
}

static void run_request(struct work_item *work_item)
{
	struct store_request *request = container_of(work_item, struct store_request, work_item);
	struct store_async *async = request->async;
	struct store *store = open_store(async, request->writes);

	memcpy(request->key.machine, async->machine, sizeof(async->machine));
	if (store && !perform(request, store))
		fall_back_to_memory(async);
	if (async->error[0])
		request->error = strdup(async->error);
}

static void report_error(const struct store_request *request)
{
	if (request->client) {
		request->client->warn(request->client, request->error);
		return;
	}
	user_log(request->user ?: user_find(request->async->users, geteuid()), LOG_WARNING, "%s",
		 request->error);
	if (request->group)
		request->group->warn(request->group, request->error);
}

static void free_data(const struct store_type *type, void *data)
{
	if (data && type->release)
		type->release(data);
	free(data);
}

/* Hands over the result, and frees the request. */
static void complete(struct store_request *request)
{
	struct store_entry *entry = request->entry;
	struct store_async *async = request->async;

	if (!request->type) {
		if (!--async->commits && !async->changed_ns && async->flush_lock) {
			close(async->flush_lock);
			async->flush_lock = 0;
		}
	} else if (request->client && !request->writes) {
		entry->loading = false;
		entry->data = request->data;
		entry->on_load(entry);
	} else {
		free_data(request->type, request->data);
	}
	free(request->error);
	free(request);
}

static void finish_request(struct work_item *work_item)
{
	struct store_request *request = container_of(work_item, struct store_request, work_item);

	if (request->client)
		LIST_REMOVE(request, client_link);
	if (request->group) {
		LIST_REMOVE(request, group_link);
		request->group->loads -= !request->writes;
	}
	if (request->error)
		report_error(request);
	if (request->user)
		request->user->store_requests--;
	complete(request);
}

static void submit(struct store_async *async, struct store_request *request)
{
	request->async = async;
	request->work_item = (struct work_item){ .run = run_request, .finish = finish_request };
	if (request->user) {
		request->work_item.list = &request->user->work_list;
		request->user->store_requests++;
	}
	if (request->client)
		LIST_INSERT_HEAD(&request->client->requests, request, client_link);
	if (request->group) {
		LIST_INSERT_HEAD(&request->group->requests, request, group_link);
		request->group->loads += !request->writes;
	}
	workqueue_submit(async->workqueue, &request->work_item);
}

static void note_change(struct store_async *async, struct workload_key *key)
{
	int64_t now_ms = wall_clock_ms();

	/* The time is part of a row's key, so no two may share it. */
	async->learnt_ms = MAX(async->learnt_ms + 1, now_ms);
	key->learnt_ms = async->learnt_ms;
	async->changed_ns = async->changed_ns ?: monotonic_ns();
	if (!async->batched && !async->flush_lock)
		async->flush_lock = MAX(store_flush_lock(async->path), 0);
}

/* Returns false, having told the client, if there is no memory for the request. */
static bool send_request(struct store_entry *entry, const void *data, bool writes)
{
	struct store_request *request = malloc(sizeof(*request));
	struct store_client *client = entry->client;
	void *copy = malloc(entry->type->size);

	if (!request || !copy) {
		free(request);
		free(copy);
		client->warn(client, OUT_OF_MEMORY);
		return false;
	}
	*request = (struct store_request){
		.type = entry->type,
		.data = memcpy(copy, data, entry->type->size),
		.writes = writes,
		.key = client->key,
		.entry = entry,
		.client = client,
		.user = client->user,
		.group = client->group,
	};
	entry->loading |= !writes;
	if (client->user->store_requests >= STORE_REQUESTS_PER_USER) {
		client->warn(client,
			     "its user has too many store requests waiting, so one was dropped");
		entry->skipped |= !writes;
		complete(request);
		return true;
	}
	if (writes)
		note_change(client->async, &request->key);
	submit(client->async, request);
	return true;
}

void store_load(struct store_entry *entry, const void *initial)
{
	entry->asked_ns = entry->asked_ns ?: monotonic_ns();
	if (entry->loading)
		return;
	free_data(entry->type, entry->data);
	entry->data = NULL;
	if (!send_request(entry, initial, false))
		entry->skipped = true;
}

bool store_has_timed_out(const struct store_entry *entry, uint64_t now_ns)
{
	return entry->asked_ns && saturating_delta(entry->asked_ns, now_ns) >= STORE_TIMEOUT;
}

void store_discard(struct store_entry *entry)
{
	entry->asked_ns = 0;
	free_data(entry->type, entry->data);
	entry->data = NULL;
}

void store_save(struct store_entry *entry, void *data)
{
	bool would_lose_data = !entry->type->appends && (entry->loading || entry->skipped);

	if ((would_lose_data || !send_request(entry, data, true)) && entry->type->release)
		entry->type->release(data);
}

void store_client_detach(struct store_client *client)
{
	struct store_request *request;

	LIST_FOREACH(request, &client->requests, client_link)
		__atomic_store_n(&request->client, NULL, __ATOMIC_RELAXED);
}

void store_group_detach(struct store_group *group)
{
	struct store_request *request;

	LIST_FOREACH(request, &group->requests, group_link)
		request->group = NULL;
}

bool store_is_busy_for(const struct store_async *async, const struct store_group *group, bool saves)
{
	return group->loads || (saves && async->commits);
}

void store_flush(struct store_async *async, bool idle)
{
	struct store_request *request;

	if (!async->changed_ns ||
	    (async->batched && !idle && monotonic_ns() - async->changed_ns < COMMIT_PERIOD))
		return;
	request = malloc(sizeof(*request));
	if (!request)
		return;
	*request = (struct store_request){ .writes = true };
	async->changed_ns = 0;
	async->commits++;
	submit(async, request);
}

void store_async_close(struct store_async *async)
{
	store_flush(async, true);
	workqueue_flush(async->workqueue);
	store_close(&async->store);
}
