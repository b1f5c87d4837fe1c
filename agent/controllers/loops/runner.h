/* SPDX-License-Identifier: MIT */
/* The life of a runner process, which may last a little longer than its client. */
#ifndef CORELEND_AGENT_CONTROLLERS_LOOPS_RUNNER_H
#define CORELEND_AGENT_CONTROLLERS_LOOPS_RUNNER_H

#include "agent/controller.h"
#include "agent/loops/page.h"

/**
 * struct runner - one that has been started
 * @link: among all of them
 * @client: whose; NULL once it is dismissed
 * @program: the client's process
 * @pid: its own, or 0 once it has exited
 * @status: with which it did, as from waitpid()
 * @page: shared with it
 * @exit_watch: on its pidfd
 * @deadline: kills it if it stays too long after it was dismissed
 */
struct runner {
	LIST_ENTRY(runner) link;
	const struct client_view *client;
	pid_t program, pid;
	int status;
	struct loops_page *page;
	sd_event_source *exit_watch, *deadline;
};

/* Whether the process has one, which may still be taking its hooks out. */
bool runner_exists(pid_t program);

/* Returns NULL, with errno set, on failure. The client is woken when the runner exits. */
struct runner *runner_start(const struct client_view *client, uint64_t now_ns);

/* Renews the lease, and passes on the client's loan and settings. */
void runner_renew(struct runner *runner, uint64_t now_ns);

/* Asks it to exit, and frees it when it has. */
void runner_dismiss(struct runner *runner);

#endif
