// SPDX-License-Identifier: MIT
#include "agent/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "agent/client.h"
#include "agent/units.h"

/* Long enough for another agent's commit, and far within the lease. */
#define BUSY_TIMEOUT_MS 300

#define COMMIT_PERIOD SECOND

/* How soon a file that failed is tried again, in case it was only busy or has been replaced. */
#define RETRY_PERIOD (30 * SECOND)

static void fall_back(struct memory *memory)
{
	snprintf(memory->trouble, sizeof(memory->trouble), "nothing learnt is kept, since %s",
		 memory->store.error);
	agent_log("%s", memory->trouble);
	store_close(&memory->store);
	store_open(&memory->store, NULL, false, 0);
	memory->opened_ns = monotonic_ns();
	memory->changed_ns = 0;
}

static struct store *open_store(struct memory *memory)
{
	uint64_t now_ns = monotonic_ns();

	if (!memory->opened_ns ||
	    (memory->trouble[0] && now_ns - memory->opened_ns > RETRY_PERIOD)) {
		store_close(&memory->store);
		memory->trouble[0] = '\0';
		memory->opened_ns = now_ns;
		if (!store_open(&memory->store, memory->path[0] ? memory->path : NULL, true,
				BUSY_TIMEOUT_MS))
			fall_back(memory);
	}
	return memory->store.database ? &memory->store : NULL;
}

struct workload_key memory_key(const struct client *client)
{
	static const uint8_t none[CORELEND_BUILD_ID_SIZE];
	struct workload_key key = { .uid = client->handle.uid };

	snprintf(key.machine, sizeof(key.machine), "%s", agent_topology(client->agent)->shape);
	snprintf(key.name, sizeof(key.name), "%s", client->name);
	if (memcmp(client->build_id, none, sizeof(none)))
		for (size_t byte = 0; byte < sizeof(none); byte++)
			sprintf(key.build + 2 * byte, "%02x", client->build_id[byte]);
	return key;
}

static bool collect(void *context, const struct workload_key *key, struct row *row)
{
	struct rows *rows = context;
	struct row *grown = reallocarray(rows->rows, rows->count + 1, sizeof(*row));

	if (!grown) {
		free(row->cells);
		return false;
	}
	grown[rows->count++] = *row;
	rows->rows = grown;
	return true;
}

static void finish_use(struct client *client, bool succeeded)
{
	struct memory *memory = &client->agent->memory;

	if (!succeeded)
		fall_back(memory);
	memory_tend(memory, false);
	if (memory->trouble[0])
		client_trouble(client, memory->trouble);
}

static struct workload_key begin_change(struct client *client)
{
	struct memory *memory = &client->agent->memory;
	struct workload_key key = memory_key(client);
	int64_t now_ms = wall_clock_ms();

	/* The time is part of a row's key, so no two may share it. */
	memory->learnt_ms = MAX(memory->learnt_ms + 1, now_ms);
	memory->changed_ns = memory->changed_ns ?: monotonic_ns();
	key.learnt_ms = memory->learnt_ms;
	return key;
}

static struct rows recall(void *context, const struct shape *shape)
{
	struct client *client = context;
	struct store *store = open_store(&client->agent->memory);
	struct workload_key key = memory_key(client);
	struct store_filter filter = {
		.uid = key.uid,
		.machine = key.machine,
		.build = key.build,
		.name = key.name,
		.own_only = !shape->threads,
		.cpus = shape->cpus,
		.threads = shape->threads,
		.limit = SEARCH_MOST_PAST_ROWS,
	};
	struct rows rows = { 0 };

	finish_use(client, !store || store_visit(store, &filter, collect, &rows));
	return rows;
}

static void remember(void *client, const struct row *row)
{
	struct store *store = open_store(&((struct client *)client)->agent->memory);
	struct workload_key key = begin_change(client);

	finish_use(client, !store || store_put(store, &key, row, STORE_LEARN));
}

const struct tuner_memory client_memory = { recall, remember };

void memory_recall_policy(struct client *client)
{
	struct store *store = open_store(&client->agent->memory);
	struct workload_key key = memory_key(client);

	finish_use(client, !store || store_get_policy(store, &key, &client->learner.table));
}

void memory_keep_policy(struct client *client)
{
	struct workload_key key;
	struct store *store;

	if (!client->learner.table.updates || client->settings.flags & CORELEND_RUN_DRY)
		return;
	store = open_store(&client->agent->memory);
	key = begin_change(client);
	finish_use(client, !store || store_put_policy(store, &key, &client->learner.table));
}

void memory_recall_teams(struct client *client, unsigned int cpus, struct team_lessons *lessons)
{
	struct store *store = open_store(&client->agent->memory);
	struct workload_key key = memory_key(client);

	finish_use(client, !store || store_get_teams(store, &key, cpus, lessons));
}

void memory_keep_teams(struct client *client, unsigned int cpus, const struct team_lessons *lessons)
{
	struct store *store = open_store(&client->agent->memory);
	struct workload_key key = begin_change(client);

	finish_use(client, !store || store_put_teams(store, &key, cpus, lessons));
}

void memory_tend(struct memory *memory, bool idle)
{
	if (!memory->changed_ns || !memory->store.database ||
	    (memory->batched && !idle && monotonic_ns() - memory->changed_ns < COMMIT_PERIOD))
		return;
	memory->changed_ns = 0;
	if (!store_commit(&memory->store))
		fall_back(memory);
}

void memory_close(struct memory *memory)
{
	memory_tend(memory, true);
	store_close(&memory->store);
}
