/* SPDX-License-Identifier: MIT */
/*
 * Whose limits a user ID counts against. A user with subordinate IDs can run as any of thousands,
 * and through a setuid file even outside a user namespace. So subuid(5) is asked, and not the
 * process.
 */
#ifndef CORELEND_AGENT_USERS_SUBUID_H
#define CORELEND_AGENT_USERS_SUBUID_H

#include <stddef.h>
#include <sys/stat.h>
#include <sys/types.h>

/**
 * struct subuids - zeroed to start
 * @directory: set by the caller: has the files subuid and passwd; NULL for /etc
 * @status: of subuid, when it was read
 * @ranges: its lines
 * @count: how many
 */
struct subuids {
	const char *directory;
	struct stat status;
	struct id_range *ranges;
	size_t count;
};

/* Returns the owner of a subordinate ID, which is never root, and any other ID as it is. */
uid_t subuid_owner(struct subuids *subuids, uid_t uid);

void subuids_free(struct subuids *subuids);

#endif
