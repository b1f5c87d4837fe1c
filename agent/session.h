/* SPDX-License-Identifier: MIT */
/* One "corelend run": the settings for a tree of processes, and what became of them. */
#ifndef CORELEND_AGENT_SESSION_H
#define CORELEND_AGENT_SESSION_H

#include <corelend/socket.h>
#include <jansson.h>

#include "agent/client.h"

struct run {
	LIST_ENTRY(run) link;
	struct agent *agent;
	uint64_t token;
	uid_t uid;
	struct user *user;
	LIST_HEAD(, store_request) store_requests; /* those of its clients that are not finished */
	unsigned int reads; /* how many of them only read */
	struct corelend_settings settings;
	/* Of the clients that have departed. */
	struct corelend_counts totals;
	uint64_t processes, regions;
	json_t *clients; /* each as the text of its description, which takes a tenth of the room */
	json_t *notes;
	uint64_t untuned_forks;
};

/* Returns NULL when out of memory. */
struct run *run_open(struct agent *agent, struct user *user, uid_t uid,
		     const struct corelend_request *request);

/* Clients that outlive their run keep its settings. */
void run_close(struct run *run);

struct run *run_find(struct agent *agent, uid_t uid, uint64_t token);

/* Adds a departing client to the report. */
void run_account(struct run *run, const struct client *client);

/* Adds something that the user should be told, once however many processes it concerns. */
void run_note(struct run *run, const char *note);

json_t *run_report(struct run *run);

#endif
