/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_LIB_JOIN_H
#define CORELEND_LIB_JOIN_H

#include <corelend/channel.h>
#include <stdbool.h>

/* Notes where the agent is, and returns whether this program may use one, now or later. */
bool agent_is_expected(char **environment);

/* Replaces the blank @channel with a memfd, which an agent gets now or finds when it starts. */
void join_agent(struct corelend_channel *channel);

#endif
