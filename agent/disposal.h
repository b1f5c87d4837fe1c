/* SPDX-License-Identifier: MIT */
/*
 * Takes descriptors from other users and gets rid of them, without the loop's ever waiting for one.
 *
 * Closing a descriptor can take as long as its sender likes: a FUSE file waits for its server, and
 * a socket lingers. So can closing a connection, which releases whatever is still queued on it.
 */
#ifndef CORELEND_AGENT_DISPOSAL_H
#define CORELEND_AGENT_DISPOSAL_H

#include <stdbool.h>
#include <sys/types.h>

#include "agent/user.h"
#include "agent/wire.h"

/* Threads that may be stuck on one user's descriptors. Then none of its descriptors is let in. */
#define CLOSINGS_PER_USER 4

/* As wire_receive_parcel(). */
ssize_t disposal_receive(struct user *user, int connection, void *data, size_t size,
			 struct parcel *parcel);

/* Closes those that are not -1. */
void dispose_of_parcel(struct user *user, const struct parcel *parcel);

/* @user may be NULL. */
void dispose_of_connection(struct user *user, int connection);

/* Whether it is a memfd that can neither shrink nor grow, and holds no more than @size or so. */
bool is_sealed_memfd(int descriptor, size_t size);

#endif
