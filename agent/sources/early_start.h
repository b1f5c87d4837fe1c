/* SPDX-License-Identifier: MIT */
/* Asks the store whether a process is worth a runner before it has computed for long. */
#ifndef CORELEND_AGENT_SOURCES_EARLY_START_H
#define CORELEND_AGENT_SOURCES_EARLY_START_H

#include "agent/store_async.h"

/**
 * struct early_start - one question at a time
 * @store: has the name that was asked about
 * @entry: for the answer
 * @pid: whom the question is about
 * @on_gain: is called when the answer is yes
 */
struct early_start {
	struct store_client store;
	struct store_entry entry;
	pid_t pid;
	void (*on_gain)(struct early_start *early);
};

/* @store has the store, the user and the UID. */
void early_start_open(struct early_start *early, struct store_client store,
		      void (*on_gain)(struct early_start *early));

/* Replaces the last question. Returns false if that is still waiting for its answer. */
bool early_start_ask(struct early_start *early, pid_t pid);

/* Whether a program of that name has gained soon after its start. False until that is known. */
bool early_start_pays(const struct early_start *early, pid_t pid);

void early_start_close(struct early_start *early);

#endif
