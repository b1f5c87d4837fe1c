/* SPDX-License-Identifier: MIT */
/* What each user has of the agent, so that none can have all of it. */
#ifndef CORELEND_AGENT_USERS_USER_H
#define CORELEND_AGENT_USERS_USER_H

#include <stddef.h>
#include <sys/types.h>

#include "agent/arbiter/arbiter.h"
#include "agent/workqueue.h"

/* A client costs the agent two descriptors, and the memory that Documentation/agent.md gives. */
#define CLIENTS_PER_USER 1024

/* One for each open session, and for a moment one for each process that joins. */
#define CONNECTIONS_PER_USER 2048

/* Searches at once, each with a matrix of up to a few megabytes. Others wait their turn. */
#define SEARCHES_PER_USER 8

/* Uses of the store that are waiting: enough for all of a user's clients to arrive and to leave. */
#define STORE_REQUESTS_PER_USER (3 * CLIENTS_PER_USER)

/* What open sessions hold on the processes that have left them. */
#define REPORT_BYTES_PER_USER (16 << 20)

/* Replies that a user may keep in memory. Beyond these the oldest are emptied. */
#define REPLIES_PER_USER 256
#define REPLY_BYTES_PER_USER (32 << 20)

/* A level that rises with use, and leaks away. */
struct bucket {
	uint64_t level_ns, drained_ns;
};

/**
 * struct user - one that has, or lately had, something of the agent's
 * @link: among the agent's users
 * @uid: who; its subordinate IDs count as it here, and nowhere else: see subuid.h
 * @clients: how many
 * @connections: how many
 * @silent: those of them that have sent nothing yet, oldest first
 * @searches: how many are under way
 * @store_requests: its uses of the store that are not finished
 * @work_list: in which they wait
 * @report_bytes: see REPORT_BYTES_PER_USER
 * @replies: the memfds that it was last sent; number n is at n % REPLIES_PER_USER
 * @oldest_reply: the first that is still there
 * @reply_count: how many were ever sent
 * @reply_bytes: in those that are there
 * @replied_ns: when the last was sent
 * @arbiter_user: the user, as the arbiter sees it
 * @searched_ns: when one of its clients last began a search
 * @work: the agent's time that it has taken
 * @lines: the log's lines that it has caused
 * @unlogged: how many were dropped since the last
 */
struct user {
	LIST_ENTRY(user) link;
	uid_t uid;
	unsigned int clients, connections;
	TAILQ_HEAD(, connection) silent;
	unsigned int searches;
	unsigned int store_requests;
	struct work_list work_list;
	size_t report_bytes;
	struct reply {
		int memfd;
		unsigned int size;
	} replies[REPLIES_PER_USER];
	size_t oldest_reply, reply_count, reply_bytes;
	uint64_t replied_ns;
	struct arbiter_user arbiter_user;
	uint64_t searched_ns;
	struct bucket work, lines;
	unsigned int unlogged;
};

LIST_HEAD(users, user);

/* Makes the user if need be; NULL when out of memory. One that holds nothing may later be freed. */
struct user *user_find(struct users *users, uid_t uid);
void users_free(struct users *users);

/* Takes over a reply that was sent to @user, which may be NULL. Its pages count as the agent's. */
void user_keep_reply(struct user *user, int memfd);

/* Notes CPU time that the agent spent for @user. */
void user_charge(struct user *user, uint64_t spent_ns, uint64_t now_ns);

/* Whether @user has had more than its part of the agent's time, while another user needs some. */
bool user_is_throttled(const struct users *users, struct user *user, uint64_t now_ns);

/* As log_at(), for what a user can cause at will. @user may be NULL. */
__attribute__((format(printf, 3, 4))) void user_log(struct user *user, int priority,
						    const char *format, ...);

#endif
