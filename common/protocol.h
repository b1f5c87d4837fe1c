/* SPDX-License-Identifier: MIT */
/* The packets of <corelend/socket.h>, for both ends. Failure is a negative errno. */
#ifndef CORELEND_COMMON_PROTOCOL_H
#define CORELEND_COMMON_PROTOCOL_H

#include <corelend/socket.h>
#include <jansson.h>
#include <stdbool.h>
#include <sys/types.h>

/* The most descriptors that Linux lets one packet carry. */
#define PACKET_CAPACITY 253

struct packet {
	size_t count;
	int descriptors[PACKET_CAPACITY];
};

/*
 * Each returns a socket that does not block. Listening replaces what is at @path, unless it
 * listens.
 */
int protocol_listen(const char *path);
int protocol_connect(const char *path);

/* @passed is a descriptor to go with the packet, or -1. */
int protocol_send(int connection, const void *data, size_t size, int passed);

/* Returns the packet's whole size, 0 at the end. Sets *@passed to a descriptor, or to -1. */
ssize_t protocol_receive(int connection, void *data, size_t size, int *passed);

/* The same with any number. Those that do not fit in @room are never opened. */
int protocol_send_packet(int connection, const void *data, size_t size,
			 const struct packet *packet);
ssize_t protocol_receive_packet(int connection, void *data, size_t size, struct packet *packet,
				size_t room);

/* Reads the next packet. If it sets *@has_descriptors, the packet stays queued with them. */
ssize_t protocol_receive_plain(int connection, void *data, size_t size, bool *has_descriptors);

/* Returns the memfd, which the receiver can only read. */
int protocol_send_json(int connection, const json_t *reply);
int protocol_receive_json(int connection, int timeout_ms, json_t **reply);

/* Gives a client to the agent at @path. True once that has answered, even with a refusal. */
bool protocol_hand_over(const char *path, const struct corelend_request *request, int channel,
			int pidfd);

#endif
