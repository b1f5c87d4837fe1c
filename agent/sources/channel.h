/* SPDX-License-Identifier: MIT */
/* The source for a program that has a corelend runtime in it, and so has sent a channel. */
#ifndef CORELEND_AGENT_SOURCES_CHANNEL_H
#define CORELEND_AGENT_SOURCES_CHANNEL_H

#include "agent/source.h"

/**
 * struct channel_args - the join_args.source_arg of channel_source
 * @fd: the memfd; set to -1 if it is taken
 * @adopted: it comes from a watchdog, and has been through channel_adopt() already
 */
struct channel_args {
	int *fd;
	bool adopted;
};

extern const struct source_ops channel_source;

#endif
