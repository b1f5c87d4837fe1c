/* SPDX-License-Identifier: MIT */
/*
 * The directory that holds the sockets and journals of a user's local agents. Its lock is held to
 * connect to an agent, to start one and to leave, so that nobody arrives as an agent goes.
 */
#ifndef CORELEND_COMMON_SOCKET_DIRECTORY_H
#define CORELEND_COMMON_SOCKET_DIRECTORY_H

#include <stdbool.h>

#define SOCKET_SUFFIX ".sock"

/* Opens the directory of @socket_path. Returns -1 with errno set. */
int socket_directory_open(const char *socket_path);

/* False if another process keeps the lock for so long that it must be stopped. */
bool socket_directory_lock(int directory);

/* With the lock held: removes what agents that have gone left there, and restores their masks. */
void socket_directory_sweep(const char *socket_path);

/* The same, taking the lock. */
void socket_directory_tidy(const char *socket_path);

#endif
