/* SPDX-License-Identifier: MIT */
/* Makes a process a client, or says why it cannot be one. */
#ifndef CORELEND_AGENT_JOIN_H
#define CORELEND_AGENT_JOIN_H

#include "agent/client.h"

/**
 * struct join_args - a process that is to become a client
 * @user: whose limits it counts against
 * @uid: its user ID
 * @pid: the process
 * @pidfd: for a client that a watchdog hands over; set to -1 if it is taken. Otherwise NULL
 * @build_id: of its program, or NULL if that is not known
 * @settings: its user's
 * @group: the one that it belongs to, or NULL
 * @source: where its samples come from
 * @source_arg: for that source's open()
 * @discovered: see struct client_view
 * @named: root has named it, so it need not belong to @uid alone
 */
struct join_args {
	struct user *user;
	uid_t uid;
	pid_t pid;
	int *pidfd;
	const uint8_t *build_id;
	struct corelend_settings settings;
	struct client_group *group;
	const struct source_ops *source;
	void *source_arg;
	bool discovered, named;
};

/* Returns NULL, or why the process was refused. */
const char *client_join(struct agent *agent, const struct join_args *args);

#endif
