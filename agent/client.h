/* SPDX-License-Identifier: MIT */
/* A process that the agent tunes. join.c creates it, and leave.c ends it. */
#ifndef CORELEND_AGENT_CLIENT_H
#define CORELEND_AGENT_CLIENT_H

#include "agent/agent.h"
#include "agent/controller.h"
#include "agent/history.h"
#include "agent/source.h"
#include "common/process.h"

/**
 * struct client_group - clients that were started together, such as those of one "corelend run"
 * @store: their store requests. Its warn() is told of the clients' own warnings too
 * @on_leave: is shown each client once more as it leaves
 */
struct client_group {
	struct store_group store;
	void (*on_leave)(struct client_group *group, const struct client *client);
};

/**
 * struct controller - one row of the table, for one client
 * @ops: NULL after the last row
 * @state: the controller's own
 * @section: its memory is NULL if the client has none for this controller
 * @active: its probe() has succeeded
 */
struct controller {
	const struct controller_ops *ops;
	void *state;
	struct section section;
	bool active;
};

/* Visits the client's active controllers that implement @op. */
#define for_each_controller(each, client, op)                                                \
	for (const struct controller *(each) = (client)->controllers; (each)->ops; (each)++) \
		if ((each)->active && (each)->ops->op)

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): by topic, in pages of its own */
struct client {
	TAILQ_ENTRY(client) link;
	struct agent *agent;
	size_t size; /* of its pages, which hold the source's and the controllers' states too */
	struct client_view view; /* the part that controllers see */
	struct client_group *group; /* NULL if it has none, or no longer */
	struct corelend_settings requested; /* by its user */
	struct platform_client handle;
	char name[PROCESS_NAME_SIZE];
	uint8_t build_id[CORELEND_BUILD_ID_SIZE];
	sd_event_source *exit_watch;
	bool has_other_clock; /* then it takes every decision to have expired */
	bool replaced; /* its process has joined again */
	uint64_t head_start_ns; /* how long it had computed when it was discovered */
	const struct source_ops *source;
	void *source_state;
	unsigned int watchdog_generation; /* of the watchdog with which it is registered */
	struct store_client store;

	uint64_t due_ns; /* when it needs its next round */
	bool sampled; /* in this round */
	uint64_t inspected_ns; /* when its quotas were last read */

	struct arbiter_client cpus;
	unsigned int decided_share; /* its share at its last decision */
	bool stale; /* a controller has changed its mind since then */
	struct corelend_decision decision;
	char reason[CORELEND_REASON_SIZE]; /* empty while no decision is in force */
	unsigned int anchor; /* the CPU around which its threads are placed */
	bool unplaceable;
	char first_error[PLATFORM_ERROR_SIZE]; /* the first thing that could not be done for it */
	struct history history;

	struct controller controllers[];
};

/* Returns NULL when out of memory. */
struct client *client_alloc(struct agent *agent, const struct source_ops *source);
void client_free(struct client *client);

/* Returns NULL if the process is no client. */
struct client *client_find(const struct agent *agent, pid_t pid);

/* Tells the log and the client's group, the first time only. */
void client_warn(struct client *client, const char *message);

/* Makes the client due for a round at once. */
void client_wake(struct client *client);

/* Registers the client with the watchdog, unless that has it. */
void client_register_watchdog(struct client *client);

/* False once its source has seen it call exec or exit. */
bool client_is_alive(const struct client *client);

/* Offers the client to each controller that has not taken it yet. */
void client_probe(struct client *client);

/* Voids the measurements that its controllers have in progress. */
void client_interrupt(struct client *client);

struct controller_stats client_stats(const struct client *client);

/* A discovered client is neither shown nor counted until there is something to tell. */
bool client_is_hidden(const struct client *client);

/* Makes the clients of a group that is about to be freed forget it. */
void client_group_dissolve(struct agent *agent, struct client_group *group);

#endif
