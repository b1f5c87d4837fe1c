/* SPDX-License-Identifier: MIT */
/* A process that has joined, from its arrival to its departure. */
#ifndef CORELEND_AGENT_CLIENT_H
#define CORELEND_AGENT_CLIENT_H

#include <sys/socket.h>

#include "agent/agent.h"
#include "agent/history.h"
#include "common/learn/dispatch/learner.h"
#include "common/learn/recommend/tuner.h"
#include "common/process.h"
#include "common/shared_limits.h"

#define CHANNEL_IS_UNSAFE \
	"its channel is not a small memfd, sealed against resizing and further seals"

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): by topic, in pages of its own */
struct client {
	TAILQ_ENTRY(client) link;
	struct agent *agent;
	struct user *user;
	struct run *run; /* NULL outside a run, and once that is closed */
	struct corelend_settings asked; /* by its user */
	struct corelend_settings settings; /* those, over the administrator's */
	struct platform_client handle;
	int channel_file; /* see channel_adopt() */
	unsigned int registered_with; /* the generation of the watchdog that has it */
	char name[PROCESS_NAME_SIZE];
	uint8_t build_id[CORELEND_BUILD_ID_SIZE];
	sd_event_source *exit_watch;
	bool ended; /* or gone through exec: one more sample, and it departs */

	uint64_t due_ns; /* when it wants its next round */
	bool observed; /* in this one */

	/* What has been observed. */
	struct corelend_task_sample *tasks;
	size_t task_count;
	struct corelend_counts totals;
	struct shape shape;
	struct corelend_cpus last_mask;
	unsigned int quota; /* the tightest over it, in CPUs */
	unsigned int limit; /* how many CPUs that and its mask allow; shape.cpus may be its share */
	unsigned int team_threads; /* the largest OpenMP team that it has lately asked for, or 0 */
	uint64_t joined_ns, sampled_ns, inspected_ns;
	uint64_t counted_ns; /* when any count last moved */
	uint64_t called_ns, call_gap_ns;
	struct shared_limits shared_limits;
	uint64_t limits_read_ns; /* 0 until it has wanted a worker */
	uint64_t worker_room; /* how many those limits leave room for */
	bool has_other_clock; /* so it takes no decision to stand */

	/* What has been learnt and decided. */
	LIST_HEAD(, store_request) store_requests; /* its uses of the store that are not finished */
	bool unrecalled; /* a read was dropped, so what it learns must not replace what is stored */
	struct fetched fetched;
	struct team_fetched team_fetched;
	bool searching; /* as search_queue.c last saw */
	uint64_t turn_ns; /* when it last began to */
	unsigned int searched_share; /* its share at the time, if that was short */
	unsigned int followed_share; /* its share at its last decision */
	size_t weighed_trials; /* how many of the tuner's the arbiter has been given */
	unsigned int weighed_workloads;
	struct gain_curve measured; /* from those */
	struct learner *learner; /* NULL unless it has a loan, or lately had */
	uint64_t lent_ns; /* when it last had */
	uint64_t first_option; /* in its ring, the first that no earlier learner has read */
	uint64_t options_learnt; /* by those */
	struct teams *teams; /* NULL unless it has loaded libgomp */
	struct consumer consumer;
	struct corelend_decision decision;
	char reason[CORELEND_REASON_SIZE]; /* empty while no decision stands */
	uint64_t placed_ns; /* 0 while its threads are not placed */
	unsigned int anchor; /* the CPU around which they are */
	bool unplaceable;
	char trouble[PLATFORM_ERROR_SIZE]; /* the first thing that could not be done for it */
	struct history history;

	/* Last, since most clients never touch its end. */
	struct tuner tuner;
};

/**
 * struct join_args - a process that is to become a client
 * @user: whose limits it draws on
 * @uid: its own user
 * @pid: it
 * @channel: the memfd that it sent. If that is taken, it is set to -1
 * @pidfd: the same for a client that is handed over; NULL for one that joins by itself
 * @build_id: of its program
 * @settings: its user's
 * @run: the one that it belongs to, or NULL
 */
struct join_args {
	struct user *user;
	uid_t uid;
	pid_t pid;
	int *channel, *pidfd;
	const uint8_t *build_id;
	struct corelend_settings settings;
	struct run *run;
};

/* Returns NULL, or why it was refused. */
const char *client_join(struct agent *agent, const struct join_args *join_args);

/*
 * Copies a member of the client's channel. Unlike the mapping, this allocates no page where there is
 * a hole, and leaves none resident in the agent.
 */
#define client_read(client, member, copy) \
	client_read_at(client, offsetof(struct corelend_channel, member), copy, sizeof(*(copy)))
void client_read_at(const struct client *client, size_t offset, void *copy, size_t size);

/* Gives the client to the watchdog, unless that has it. */
void client_register(struct client *client);

/* Gives the client its own settings back, and frees it. */
void client_remove(struct client *client);

/* Brings the client's next round forward, if it is further off than @delay_ns. */
void client_reschedule(struct client *client, uint64_t delay_ns);

/* Follows a reload. If that changes the client's settings, its tuning starts again. */
void client_reconfigure(struct client *client);

/* Tells the log, and the user who ran the client, the first time. */
void client_trouble(struct client *client, const char *trouble);

#endif
