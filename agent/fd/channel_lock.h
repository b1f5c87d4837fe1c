/* SPDX-License-Identifier: MIT */
/*
 * Tells that a process is, and still is, the program that sent a channel. None of it looks into the
 * process: /proc/PID/maps and /proc/PID/stat take locks that a process can keep for good.
 *
 * The program's mapping keeps the open file that it sent alive, and with it a lock that the agent
 * takes there. The agent holds the channel through another open file, so the lock goes exactly when
 * the program ends or calls exec.
 */
#ifndef CORELEND_AGENT_FD_CHANNEL_LOCK_H
#define CORELEND_AGENT_FD_CHANNEL_LOCK_H

#include <stdbool.h>
#include <sys/types.h>

/* Several times what today's runtimes need, which leaves space for sections yet to come. */
#define LARGEST_CHANNEL (2 << 20)

#define CHANNEL_IS_UNSAFE \
	"its channel is not a small memfd, sealed against resizing and further seals"

/*
 * Whether it is a small memfd that can neither shrink nor grow. Nor may it take further seals, one
 * of which would keep it from being emptied.
 */
bool channel_is_safe(int descriptor);

/* Returns the agent's own descriptor for the sealed memfd @sent, or -1. Close @sent next. */
int channel_adopt(int sent);

bool channel_is_in_use(int own);

bool pidfd_has_ended(int pidfd);

/* Whether @uid may have the process tuned: it is root, or the process's effective user. */
bool process_belongs_to(pid_t pid, uid_t uid);

#endif
