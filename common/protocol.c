// SPDX-License-Identifier: MIT
#include "common/protocol.h"

#include <corelend/connect.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

/* An agent that takes longer over one client has lost its lease. */
#define HAND_OVER_TIMEOUT_MS (2 * CORELEND_LEASE_MS)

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
	if (!listening)
		error = corelend_connect(descriptor, &address);
	else if (bind(descriptor, generic, sizeof(address)) || listen(descriptor, SOMAXCONN))
		error = -errno;
	else
		error = 0;
	if (!error)
		return descriptor;
	close(descriptor);
	return error;
}

int protocol_listen(const char *path)
{
	int rival = open_socket(path, false);

	if (rival >= 0)
		close(rival);
	if (rival >= 0 || rival == -EAGAIN)
		return -EADDRINUSE;
	unlink(path);
	return open_socket(path, true);
}

int protocol_connect(const char *path)
{
	return open_socket(path, false);
}

#define CONTROL_SIZE CMSG_SPACE(PACKET_CAPACITY * sizeof(int))

int protocol_send_packet(int connection, const void *data, size_t size, const struct packet *packet)
{
	_Alignas(struct cmsghdr) char control[CONTROL_SIZE] = { 0 };
	struct cmsghdr *rights = (struct cmsghdr *)control;
	size_t bytes = packet->count * sizeof(int);
	struct msghdr message = {
		.msg_iov = &(struct iovec){ (void *)data, size },
		.msg_iovlen = 1,
		.msg_control = control,
		.msg_controllen = bytes ? CMSG_SPACE(bytes) : 0,
	};

	*rights = (struct cmsghdr){ CMSG_LEN(bytes), SOL_SOCKET, SCM_RIGHTS };
	memcpy(CMSG_DATA(rights), packet->descriptors, bytes);
	return sendmsg(connection, &message, MSG_NOSIGNAL) < 0 ? -errno : 0;
}

int protocol_send(int connection, const void *data, size_t size, int passed)
{
	return protocol_send_packet(connection, data, size,
				    &(struct packet){ passed >= 0, { passed } });
}

ssize_t protocol_receive_packet(int connection, void *data, size_t size, struct packet *packet,
				size_t room)
{
	_Alignas(struct cmsghdr) char control[CONTROL_SIZE];
	struct msghdr message = {
		.msg_iov = &(struct iovec){ data, size },
		.msg_iovlen = 1,
		.msg_control = control,
		/* No padding, which would be room for one more. */
		.msg_controllen = room ? CMSG_LEN(room * sizeof(int)) : 0,
	};
	ssize_t length = recvmsg(connection, &message, MSG_TRUNC | MSG_CMSG_CLOEXEC);
	const struct cmsghdr *rights = CMSG_FIRSTHDR(&message);

	packet->count = 0;
	if (length < 0)
		return -errno;
	if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS) {
		packet->count = (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int);
		memcpy(packet->descriptors, CMSG_DATA(rights), packet->count * sizeof(int));
	}
	return length;
}

ssize_t protocol_receive(int connection, void *data, size_t size, int *passed)
{
	struct packet packet;
	ssize_t length = protocol_receive_packet(connection, data, size, &packet, 1);

	*passed = packet.count ? packet.descriptors[0] : -1;
	return length;
}

ssize_t protocol_receive_plain(int connection, void *data, size_t size, bool *has_descriptors)
{
	struct msghdr message = { .msg_iov = &(struct iovec){ data, size }, .msg_iovlen = 1 };
	ssize_t length = recvmsg(connection, &message, MSG_PEEK | MSG_TRUNC);

	*has_descriptors = length >= 0 && message.msg_flags & MSG_CTRUNC;
	if (length < 0)
		return -errno;
	if (!*has_descriptors)
		recv(connection, NULL, 0, 0);
	return length;
}

int protocol_send_json(int connection, const json_t *reply)
{
	char *text = json_dumps(reply, JSON_COMPACT), path[48];
	int memfd = memfd_create("corelend-reply", MFD_CLOEXEC);
	int error = -ENOMEM, readable = -1;

	snprintf(path, sizeof(path), "/proc/self/fd/%d", memfd);
	if (text && memfd >= 0 && pwrite(memfd, text, strlen(text), 0) == (ssize_t)strlen(text) &&
	    !fchmod(memfd, S_IRUSR))
		readable = open(path, O_RDONLY | O_CLOEXEC);
	if (readable >= 0) {
		error = protocol_send(connection, "", 1, readable);
		close(readable);
	}
	if (error && memfd >= 0)
		close(memfd);
	free(text);
	return error ?: memfd;
}

int protocol_receive_json(int connection, int timeout_ms, json_t **reply)
{
	struct pollfd readable = { .fd = connection, .events = POLLIN };
	ssize_t length;
	FILE *file;
	char byte;
	int memfd;

	if (TEMP_FAILURE_RETRY(poll(&readable, 1, timeout_ms)) <= 0)
		return -ETIMEDOUT;
	length = protocol_receive(connection, &byte, 1, &memfd);
	/*
	 * A peer that closed with our next packet unread reports that first, and its reply second.
	 */
	if (length == -ECONNRESET)
		length = protocol_receive(connection, &byte, 1, &memfd);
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

bool protocol_hand_over(const char *path, const struct corelend_request *request, int channel,
			int pidfd)
{
	int connection = protocol_connect(path);
	json_t *reply = NULL;
	struct ucred peer;
	bool answered;

	if (connection < 0)
		return false;
	answered = !getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer,
			       &(socklen_t){ sizeof(peer) }) &&
		   peer.uid == geteuid() &&
		   !protocol_send_packet(connection, request, sizeof(*request),
					 &(struct packet){ 2, { channel, pidfd } }) &&
		   !protocol_receive_json(connection, HAND_OVER_TIMEOUT_MS, &reply);
	json_decref(reply);
	close(connection);
	return answered;
}
