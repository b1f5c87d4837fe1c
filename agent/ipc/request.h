/* SPDX-License-Identifier: MIT */
/* Checks and carries out what a peer asks for. */
#ifndef CORELEND_AGENT_IPC_REQUEST_H
#define CORELEND_AGENT_IPC_REQUEST_H

#include "agent/ipc/connection.h"
#include "common/protocol.h"

/*
 * Returns NULL, or why the request is refused. Only one about names fills all of @whole. A run's
 * report depends on other connections, so the request for it is only noted in @connection.
 */
const char *request_handle(struct connection *connection, const struct corelend_name_request *whole,
			   size_t size, struct packet *packet);

#endif
