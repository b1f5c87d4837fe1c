/* SPDX-License-Identifier: MIT */
/*
 * A source is where a client's samples come from and where its decisions go. The core reaches a
 * process only through this interface, so a process needs no library to be a client: only a source
 * that can observe it. The implementations are in agent/sources/.
 */
#ifndef CORELEND_AGENT_SOURCE_H
#define CORELEND_AGENT_SOURCE_H

#include <corelend/counters.h>
#include <corelend/decision.h>
#include <stdbool.h>

#include "agent/section.h"

struct client;

/**
 * struct source_ops - a source; only @sample and @apply are required
 * @state_size: of client.source_state, which the core provides zeroed
 * @open: takes join_args.source_arg. Returns NULL, or why the client is refused
 * @attach: starts sampling, once the process has been accepted. Returns as @open
 * @is_alive: false once the process is no longer the program that joined, as after an exec. The
 *            core notices an exit by itself
 * @find_section: fills in @section and returns 0, or returns -ENOENT if the client has no section
 *                with that id, or -EPROTO if it has one with another layout
 * @sample: fills @tasks, which has CORELEND_SLOTS entries, and returns how many are used; or
 *          returns a negative errno and sets *@error
 * @backends: see struct client_view
 * @untuned_forks: how many of its forked children could not become clients
 * @apply: puts a decision into force and returns 0; or returns a negative errno and sets *@error.
 *         -ESRCH means that the process has gone, and -ETIME that the agent has stalled
 * @register_watchdog: gives the watchdog what it needs to restore the client, and to hand it to
 *                     the next agent. Returns false if that must be tried again
 * @detach: undoes @attach and @apply
 * @close: undoes @open, even one that failed
 */
struct source_ops {
	size_t state_size;

	const char *(*open)(struct client *client, void *arg);
	const char *(*attach)(struct client *client);
	bool (*is_alive)(const struct client *client);
	int (*find_section)(const struct client *client, const struct section_layout *layout,
			    struct section *section);
	int (*sample)(struct client *client, struct corelend_task_sample *tasks,
		      const char **error);
	uint32_t (*backends)(const struct client *client);
	uint32_t (*untuned_forks)(const struct client *client);
	int (*apply)(struct client *client, const struct corelend_decision *decision,
		     const char *reason, const char **error);
	bool (*register_watchdog)(struct client *client);
	void (*detach)(struct client *client);
	void (*close)(struct client *client);
};

#endif
