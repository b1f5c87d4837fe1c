/* SPDX-License-Identifier: MIT */
/* Starts the programs in lib/corelend/ that work on users' processes for the agent. */
#ifndef CORELEND_AGENT_HELPER_H
#define CORELEND_AGENT_HELPER_H

#include <stdbool.h>
#include <sys/socket.h>
#include <systemd/sd-event.h>

#define HELPER_ARGUMENTS 3

/**
 * struct helper_args - how to start one; its environment is empty
 * @arguments: the first is the name of the program, and those not used are NULL
 * @files: the agent's descriptors that it gets, and as which
 * @user: whose user and group it has from the start, or NULL for the agent's
 * @on_exit: is called with its pidfd, and must reap it
 * @context: for that
 */
struct helper_args {
	char *arguments[HELPER_ARGUMENTS];
	struct {
		int from, to;
	} files[2];
	const struct ucred *user;
	sd_event_io_handler_t on_exit;
	void *context;
};

/* Maps a new memfd that cannot be resized. Returns NULL, with errno set, on failure. */
void *helper_create_page(const char *name, size_t size, int *memfd);

/* Sets *@pid and *@exit_watch and returns 0, or returns an errno. */
int helper_start(sd_event *event, const struct helper_args *args, pid_t *pid,
		 sd_event_source **exit_watch);

/* For on_exit. False while its user traces it; on_exit is then called again later. */
bool helper_reap(pid_t pid, int *status);

#endif
