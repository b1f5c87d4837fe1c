/* SPDX-License-Identifier: MIT */
/*
 * Gets rid of descriptors that another user has had a hand in, without the caller's ever waiting.
 *
 * Closing one can take as long as its sender likes: a FUSE file waits for its server, a socket
 * lingers, and a huge file takes seconds to free. Closing a connection releases whatever is still
 * queued on it, which has all those waits but the first.
 */
#ifndef CORELEND_AGENT_FD_DEFERRED_CLOSE_H
#define CORELEND_AGENT_FD_DEFERRED_CLOSE_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* A transparent huge page, which is what a small file may occupy. */
#define LARGEST_PAGE (2 << 20)

/* With this many of a user's waiting, deferred_close() falls back on close_without_waiting(). */
#define DEFERRED_CLOSES_PER_USER 4096

/*
 * Closes it on a thread that works for @owner alone. With @empties, a memfd first loses its pages.
 */
void deferred_close(uid_t owner, int descriptor, bool empties);

/* How many of @owner's are not closed yet. */
size_t deferred_close_backlog(uid_t owner);

/* In the child of a fork, which has none of the threads. */
void deferred_close_forget(void);

/* As close() and closefrom(), with a signal to cut short every wait but that for FUSE. */
void close_without_waiting(int descriptor);
void close_from_without_waiting(int first);

#endif
