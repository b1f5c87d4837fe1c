/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/* How user space gets through to the agent's socket, whose one queue any user can fill. */
#ifndef _UAPI_CORELEND_CONNECT_H
#define _UAPI_CORELEND_CONNECT_H

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>

/* Each wait is twice what the agent spends between two goes at its queue. A signal ends one too. */
#define CORELEND_CONNECT_WAIT_US 50000
#define CORELEND_CONNECT_WAITS 4

/* As connect(), for a socket that does not block. Only a full queue makes it wait, and briefly. */
static inline int corelend_connect(int connection, const struct sockaddr_un *address)
{
	const struct timeval limit = { .tv_usec = CORELEND_CONNECT_WAIT_US };
	const struct sockaddr *generic = (const struct sockaddr *)address;
	int result = connect(connection, generic, sizeof(*address));

	if (!result || errno != EAGAIN ||
	    setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)) ||
	    ioctl(connection, FIONBIO, &(int){ 0 }))
		return result;
	for (int waits = 0; waits < CORELEND_CONNECT_WAITS; waits++) {
		if (!connect(connection, generic, sizeof(*address)))
			return ioctl(connection, FIONBIO, &(int){ 1 });
		if (errno != EAGAIN && errno != EINTR)
			return -1;
	}
	errno = EAGAIN;
	return -1;
}

#endif
