/* SPDX-License-Identifier: MIT */
/*
 * A process that takes in the descriptors which other users send, and passes on only channels.
 *
 * Whoever has a FUSE file open waits for its server in close(), and no signal ends that. In the
 * agent, such a descriptor would hang every child that inherited it. And a thread that was stuck on
 * it would keep a killed agent's socket and lease alive, so that no other could start.
 */
#ifndef CORELEND_AGENT_FD_FD_PROXY_H
#define CORELEND_AGENT_FD_FD_PROXY_H

#include <stdbool.h>
#include <sys/types.h>

/* While this many of a user's descriptors will not close, no further one is taken in. */
#define STUCK_PER_USER 2048

/**
 * struct fd_proxy - it is started when it is first needed
 * @after_fork: set by the caller, or NULL: runs in the new process, to drop what it must not keep
 * @running: it has been started
 * @socket: its socket; it exits when that is closed
 */
struct fd_proxy {
	void (*after_fork)(const struct fd_proxy *fd_proxy);
	bool running;
	int socket;
};

/* Takes the next packet off @connection. Returns NULL having set *@channel, or what was wrong. */
const char *fd_proxy_fetch(struct fd_proxy *fd_proxy, uid_t owner, int connection, int *channel);

/*
 * Has the pages of a channel freed, whoever else keeps it open. The caller still closes @channel.
 */
void fd_proxy_empty(struct fd_proxy *fd_proxy, uid_t owner, int channel);

void fd_proxy_stop(struct fd_proxy *fd_proxy);

#endif
