/* SPDX-License-Identifier: MIT */
/* A command's connection to an agent: the system agent if one runs, or else the user's own. */
#ifndef CORELEND_COMMAND_UTIL_AGENT_CLIENT_H
#define CORELEND_COMMAND_UTIL_AGENT_CLIENT_H

#include <corelend/socket.h>
#include <jansson.h>
#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

struct agent_client {
	int socket;
	bool local;
	pid_t started; /* the agent that this command started, if Yama needs that known */
	char path[PATH_MAX];
	char error[PATH_MAX + 256]; /* after a failure: the cause, and the remedy */
};

/* Returns 0, or a negative errno: -ENOENT when no agent runs and @start is false. */
int agent_client_open(struct agent_client *connection, bool start);

/* The PID that a process must name under Yama to be gang scheduled, or 0 if it need name none. */
pid_t agent_client_ptracer(const struct agent_client *connection);

/* Ends a run. If a local agent has not @answered, whatever it left behind is removed. */
void agent_client_close(struct agent_client *connection, bool answered);

/* Fills in the version. An error here shows up in the next reply. */
void agent_client_send(struct agent_client *connection, struct corelend_request request);

/* Returns the reply, or NULL if there is none or it is a refusal. */
json_t *agent_client_receive(struct agent_client *connection);

/* Opens the connection and asks. With no agent running, the status says so. NULL on failure. */
json_t *agent_client_get_status(struct agent_client *connection);

/* The same for one process: "clients" has it with its history, or is empty. */
json_t *agent_client_get_process(struct agent_client *connection, pid_t pid);

#endif
