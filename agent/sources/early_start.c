// SPDX-License-Identifier: MIT
#include "agent/sources/early_start.h"

#include <stdio.h>

#include "common/process.h"

static bool read_answer(struct store *store, const struct workload_key *key, void *answer)
{
	struct loop_policy policy;

	if (!store_get_loops(store, key, &policy))
		return false;
	*(bool *)answer = loop_policy_gains_early(&policy);
	return true;
}

static const struct store_type answer_type = { .size = sizeof(bool), .read = read_answer };

static bool is_yes(const struct store_entry *entry)
{
	return entry->data && *(const bool *)entry->data;
}

static void on_answer(struct store_entry *entry)
{
	struct early_start *early = container_of(entry, struct early_start, entry);

	if (is_yes(entry))
		early->on_gain(early);
}

/* A process that goes on to become a client meets the same failure, and is told then. */
static void ignore_failure(struct store_client *store, const char *message)
{
}

void early_start_open(struct early_start *early, struct store_client store,
		      void (*on_gain)(struct early_start *early))
{
	*early = (struct early_start){
		.store = store,
		.entry = { .client = &early->store, .type = &answer_type, .on_load = on_answer },
		.on_gain = on_gain,
	};
	early->store.warn = ignore_failure;
}

bool early_start_ask(struct early_start *early, pid_t pid)
{
	char name[PROCESS_NAME_SIZE];

	if (early->entry.loading)
		return false;
	early->pid = pid;
	process_name(pid, name);
	snprintf(early->store.key.name, sizeof(early->store.key.name), "%s", name);
	store_load(&early->entry, &(bool){ false });
	return true;
}

bool early_start_pays(const struct early_start *early, pid_t pid)
{
	return pid == early->pid && is_yes(&early->entry);
}

void early_start_close(struct early_start *early)
{
	store_client_detach(&early->store);
	store_discard(&early->entry);
}
