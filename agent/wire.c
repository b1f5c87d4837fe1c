// SPDX-License-Identifier: MIT
#include "agent/wire.h"

#include <errno.h>
#include <poll.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static int open_socket(const char *path, bool listening)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	struct sockaddr *generic = (struct sockaddr *)&address;
	int descriptor, error;

	if (!memccpy(address.sun_path, path, 0, sizeof(address.sun_path)))
		return -ENAMETOOLONG;
	descriptor = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (descriptor < 0)
		return -errno;
	if (listening)
		error = bind(descriptor, generic, sizeof(address)) || listen(descriptor, SOMAXCONN);
	else
		error = connect(descriptor, generic, sizeof(address));
	if (!error)
		return descriptor;
	error = -errno;
	close(descriptor);
	return error;
}

int wire_listen(const char *path)
{
	unlink(path);
	return open_socket(path, true);
}

int wire_connect(const char *path)
{
	return open_socket(path, false);
}

int wire_send(int connection, const void *data, size_t size, int passed)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(passed))] = { 0 };
	struct cmsghdr *rights = (struct cmsghdr *)control;
	struct msghdr message = {
		.msg_iov = &(struct iovec){ (void *)data, size },
		.msg_iovlen = 1,
		.msg_control = control,
		.msg_controllen = passed < 0 ? 0 : sizeof(control),
	};

	*rights = (struct cmsghdr){ CMSG_LEN(sizeof(passed)), SOL_SOCKET, SCM_RIGHTS };
	memcpy(CMSG_DATA(rights), &passed, sizeof(passed));
	return sendmsg(connection, &message, MSG_NOSIGNAL) < 0 ? -errno : 0;
}

ssize_t wire_receive(int connection, void *data, size_t size, int *passed)
{
	/* No padding, which would be room for a second descriptor. The kernel closes any others. */
	_Alignas(struct cmsghdr) char control[CMSG_LEN(sizeof(*passed))];
	struct msghdr message = {
		.msg_iov = &(struct iovec){ data, size },
		.msg_iovlen = 1,
		.msg_control = control,
		.msg_controllen = sizeof(control),
	};
	ssize_t length = recvmsg(connection, &message, MSG_TRUNC | MSG_CMSG_CLOEXEC);
	const struct cmsghdr *rights = CMSG_FIRSTHDR(&message);

	*passed = -1;
	if (length < 0)
		return -errno;
	if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS &&
	    rights->cmsg_len == sizeof(control))
		memcpy(passed, CMSG_DATA(rights), sizeof(*passed));
	return length;
}

int wire_send_json(int connection, const json_t *reply)
{
	char *text = json_dumps(reply, JSON_COMPACT);
	int memfd = memfd_create("corelend-reply", MFD_CLOEXEC);
	int error = -ENOMEM;

	if (text && memfd >= 0 && pwrite(memfd, text, strlen(text), 0) == (ssize_t)strlen(text))
		error = wire_send(connection, "", 1, memfd);
	if (memfd >= 0)
		close(memfd);
	free(text);
	return error;
}

int wire_receive_json(int connection, int timeout_ms, json_t **reply)
{
	struct pollfd readable = { .fd = connection, .events = POLLIN };
	ssize_t length;
	FILE *file;
	char byte;
	int memfd;

	if (TEMP_FAILURE_RETRY(poll(&readable, 1, timeout_ms)) <= 0)
		return -ETIMEDOUT;
	length = wire_receive(connection, &byte, 1, &memfd);
	/* A peer that closed with our next packet unread reports that first, and its reply second. */
	if (length == -ECONNRESET)
		length = wire_receive(connection, &byte, 1, &memfd);
	if (memfd < 0)
		return length < 0 ? length : -ECONNRESET;
	file = fdopen(memfd, "r");
	if (!file) {
		close(memfd);
		return -ENOMEM;
	}
	*reply = json_loadf(file, 0, NULL);
	fclose(file);
	return *reply ? 0 : -EBADMSG;
}
