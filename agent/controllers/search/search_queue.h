/* SPDX-License-Identifier: MIT */
/* Programs that compete for cores search one at a time, or each would measure the others' trials. */
#ifndef CORELEND_AGENT_CONTROLLERS_SEARCH_SEARCH_QUEUE_H
#define CORELEND_AGENT_CONTROLLERS_SEARCH_SEARCH_QUEUE_H

#include <corelend/decision.h>
#include <stdint.h>

struct agent;
struct client;

/**
 * struct turns - for one round
 * @taken: the CPUs of the competing programs that are searching
 * @next: of those that wait, the one whose user has waited longest; or NULL
 */
struct turns {
	struct corelend_cpus taken;
	struct client *next;
};

/* At the start of a round. */
void turns_review(struct agent *agent, uint64_t now_ns);

/* Before the client's tuner takes a step, and after. */
void turns_restrain(struct client *client);
void turns_note(struct client *client, uint64_t now_ns);

#endif
