/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/* How user space gets through to the agent's socket, whose one queue any user can fill. */
#ifndef _UAPI_CORELEND_CONNECT_H
#define _UAPI_CORELEND_CONNECT_H

#include <corelend/system_call.h>
#include <errno.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>

/* Each wait is twice what the agent spends between two goes at its queue. A signal ends one too. */
#define CORELEND_CONNECT_WAIT_US 50000
#define CORELEND_CONNECT_WAITS 4

/*
 * Connects a socket that does not block. Only a full queue makes it wait, and briefly.
 * Returns 0 or a negative errno.
 */
static inline int corelend_connect(int connection, const struct sockaddr_un *address)
{
	const struct timeval limit = { .tv_usec = CORELEND_CONNECT_WAIT_US };
	int result = CORELEND_SYSCALL(connect, connection, (long)address, sizeof(*address));

	if (result != -EAGAIN ||
	    CORELEND_SYSCALL(setsockopt, connection, SOL_SOCKET, SO_SNDTIMEO, (long)&limit,
			     sizeof(limit)) ||
	    CORELEND_SYSCALL(ioctl, connection, FIONBIO, (long)&(int){ 0 }))
		return result;
	for (int waits = 0; waits < CORELEND_CONNECT_WAITS; waits++) {
		result = CORELEND_SYSCALL(connect, connection, (long)address, sizeof(*address));
		if (!result)
			return CORELEND_SYSCALL(ioctl, connection, FIONBIO, (long)&(int){ 1 });
		if (result != -EAGAIN && result != -EINTR)
			return result;
	}
	return -EAGAIN;
}

#endif
