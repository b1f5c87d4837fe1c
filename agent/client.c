// SPDX-License-Identifier: MIT
#include "agent/client.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

static size_t aligned(size_t size)
{
	return roundup(size, CORELEND_CACHE_LINE);
}

/* The smallest states come first, so that the parts which every client touches share few pages. */
static size_t state_offset(const struct controller_ops *const *table, size_t row)
{
	size_t offset = 0;

	for (size_t other = 0; table[other]; other++)
		if (table[other]->state_size < table[row]->state_size ||
		    (table[other]->state_size == table[row]->state_size && other < row))
			offset += aligned(table[other]->state_size);
	return offset;
}

static void warn_from_view(const struct client_view *view, const char *message)
{
	client_warn(container_of(view, struct client, view), message);
}

static void wake_from_view(const struct client_view *view)
{
	client_wake(container_of(view, struct client, view));
}

static void warn_from_store(struct store_client *store, const char *message)
{
	client_warn(container_of(store, struct client, store), message);
}

struct client *client_alloc(struct agent *agent, const struct source_ops *source)
{
	const struct controller_ops *const *table = agent->controllers;
	size_t rows = 0, states_size = 0, source_offset, states_offset;
	struct client *client;

	for (; table[rows]; rows++)
		states_size += aligned(table[rows]->state_size);
	source_offset = aligned(sizeof(*client) + (rows + 1) * sizeof(struct controller));
	states_offset = source_offset + aligned(source->state_size);
	/* Pages that are never used stay free, and no child gets a copy of the others. */
	client = mmap(NULL, states_offset + states_size, PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (client == MAP_FAILED)
		return NULL;
	madvise(client, states_offset + states_size, MADV_NOHUGEPAGE);
	madvise(client, states_offset + states_size, MADV_DONTFORK);
	client->size = states_offset + states_size;
	client->agent = agent;
	client->handle.pidfd = -1;
	client->source = source;
	client->source_state = (char *)client + source_offset;
	client->store = (struct store_client){ .async = &agent->store, .warn = warn_from_store };
	client->view = (struct client_view){
		.store = &client->store,
		.cpus = &client->cpus,
		.arbiter = &agent->arbiter,
		.cpu_samples = agent->cpus,
		.event = agent->event,
		.warn = warn_from_view,
		.wake = wake_from_view,
	};
	for (size_t row = 0; row < rows; row++)
		client->controllers[row] = (struct controller){
			.ops = table[row],
			.state = (char *)client + states_offset + state_offset(table, row),
		};
	return client;
}

void client_free(struct client *client)
{
	store_client_detach(&client->store);
	for_each_controller(controller, client, release)
		controller->ops->release(controller->state);
	sd_event_source_unref(client->exit_watch);
	if (client->handle.pidfd >= 0)
		close(client->handle.pidfd);
	if (client->source->close)
		client->source->close(client);
	history_free(&client->history);
	free(client->view.tasks);
	munmap(client, client->size);
}

struct client *client_find(const struct agent *agent, pid_t pid)
{
	struct client *client;

	TAILQ_FOREACH(client, &agent->clients, link)
		if (client->view.pid == pid)
			break;
	return client;
}

void client_warn(struct client *client, const char *message)
{
	if (client->first_error[0])
		return;
	snprintf(client->first_error, sizeof(client->first_error), "%s", message);
	user_log(client->view.user, LOG_WARNING, "%s (%d): %s", client->name, client->view.pid,
		 message);
	if (client->group)
		client->group->store.warn(&client->group->store, message);
}

void client_wake(struct client *client)
{
	client->due_ns = 0;
	agent_reschedule(client->agent, 0);
}

void client_register_watchdog(struct client *client)
{
	unsigned int generation = client->agent->watchdog.generation;

	if (client->watchdog_generation != generation && client->handle.pidfd >= 0 &&
	    client->source->register_watchdog && client->source->register_watchdog(client))
		client->watchdog_generation = generation;
}

bool client_is_alive(const struct client *client)
{
	return !client->source->is_alive || client->source->is_alive(client);
}

void client_probe(struct client *client)
{
	for (struct controller *controller = client->controllers; controller->ops; controller++)
		if (!controller->active)
			controller->active = controller->ops->probe(
				controller->state, &client->view,
				controller->section.memory ? &controller->section : NULL);
}

void client_interrupt(struct client *client)
{
	for_each_controller(controller, client, interrupt)
		client->stale |= controller->ops->interrupt(controller->state);
}

struct controller_stats client_stats(const struct client *client)
{
	struct controller_stats stats = { 0 };

	if (client->decision.knobs.placement)
		stats.knobs = 1U << CORELEND_KNOB_PLACEMENT;
	for_each_controller(controller, client, stats)
		controller->ops->stats(controller->state, &stats);
	return stats;
}

bool client_is_hidden(const struct client *client)
{
	struct controller_stats stats;

	if (!client->view.discovered)
		return false;
	stats = client_stats(client);
	return client->replaced ? !stats.committed_iterations : !stats.has_findings;
}

void client_group_dissolve(struct agent *agent, struct client_group *group)
{
	struct client *client;

	TAILQ_FOREACH(client, &agent->clients, link) {
		if (client->group != group)
			continue;
		client->group = NULL;
		client->store.group = NULL;
	}
	store_group_detach(&group->store);
}
