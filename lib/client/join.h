/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_LIB_JOIN_H
#define CORELEND_LIB_JOIN_H

#include <corelend/channel.h>
#include <stdbool.h>

/* Notes where the agent is, and returns whether there is a socket that this program may use. */
bool agent_is_present(char **environment);

/* If an agent listens, replaces the blank @channel with a memfd and hands that over. */
void join_agent(struct corelend_channel *channel);

#endif
