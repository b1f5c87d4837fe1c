/* SPDX-License-Identifier: MIT */
/*
 * Gets rid of descriptors that another user has had a hand in, without the caller's ever waiting.
 *
 * Closing one can take as long as its sender likes: a FUSE file waits for its server, a socket
 * lingers, and a huge file takes seconds to free. Closing a connection releases whatever is still
 * queued on it, which has all those waits but the first.
 */
#ifndef CORELEND_AGENT_IPC_DEFERRED_CLOSE_H
#define CORELEND_AGENT_IPC_DEFERRED_CLOSE_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* With this many of a user's waiting, dispose_of() falls back on close_without_waiting(). */
#define DEFERRED_CLOSES_PER_USER 4096

/* Closes it on a thread that works for @owner alone. With @empties, a memfd first loses its pages. */
void dispose_of(uid_t owner, int descriptor, bool empties);

/* How many of @owner's are not closed yet. */
size_t deferred_close_backlog(uid_t owner);

/* In the child of a fork, which has none of the threads. */
void deferred_close_forget(void);

/* As close() and closefrom(), with a signal to cut short every wait but that for FUSE. */
void close_without_waiting(int descriptor);
void close_from_without_waiting(int first);

/*
 * Whether it is a memfd that can neither shrink nor grow, and holds no more than @size or so. Nor
 * may it take further seals, one of which would keep it from being emptied.
 */
bool is_sealed_memfd(int descriptor, size_t size);

#endif
