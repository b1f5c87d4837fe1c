/* SPDX-License-Identifier: MIT */
/* The loop: sample everything, learn, share out the cores, apply. It sleeps without clients. */
#ifndef CORELEND_AGENT_AGENT_H
#define CORELEND_AGENT_AGENT_H

#include <sys/queue.h>
#include <systemd/sd-event.h>

#include "agent/arbiter/arbiter.h"
#include "agent/configuration.h"
#include "agent/controllers/search/search_queue.h"
#include "agent/ipc/fd_proxy.h"
#include "agent/log.h"
#include "agent/platform/platform.h"
#include "agent/store_async.h"
#include "agent/users/subuid.h"
#include "agent/users/user.h"
#include "agent/watchdog/watchdog.h"

/**
 * struct agent - everything that clients share
 * @platform: open before agent_start()
 * @configuration: the administrator's settings
 * @tally: since the agent started, for the metrics
 * @event: the event loop
 * @timer: for the next round
 * @clients: oldest first
 * @client_count: how many
 * @busy_teams: the OpenMP clients that are using the CPUs, and so are at most a few for each
 * @runs: the open runs
 * @users: see user.h
 * @owners: tell which of them a user ID counts as
 * @fd_proxy: takes in their descriptors
 * @arbiter: shares and lends the cores
 * @turns: who may search
 * @workqueue: whatever may wait for a disk
 * @watchdog: answers for the clients should the agent fail; set up before agent_start()
 * @memory: what has been learnt; set up before agent_start()
 * @topology: as topology_init() leaves it until it is read, which takes milliseconds
 * @survey: reads it, when the first client joins and after CPU hotplug
 * @survey.work_item: does so
 * @survey.result: the work item's
 * @survey.cpus: those that were online at the time, if that is known
 * @survey.sent: the work item ever was
 * @survey.pending: and is not finished
 * @isolated: the CPUs on which nothing is put
 * @inspected_ns: when that was read
 * @used_ns: the loop's own CPU time, as of the latest sample
 * @charged_ns: the same, as of when it was last put down to a user
 * @charge_to: see agent_round_for(); otherwise NULL
 * @round_cost_ns: what a round has lately taken of it
 * @cpus: the latest sample
 * @tasks: scratch, for one client's sample
 */
struct agent {
	struct platform platform;
	struct configuration configuration;
	struct tally {
		uint64_t joined, refused;
		struct corelend_counts departed;
	} tally;
	sd_event *event;
	sd_event_source *timer;
	TAILQ_HEAD(, client) clients;
	unsigned int client_count;
	LIST_HEAD(, teams) busy_teams;
	LIST_HEAD(, run) runs;
	struct users users;
	struct owners owners;
	struct fd_proxy fd_proxy;
	struct arbiter arbiter;
	struct turns turns;
	struct workqueue workqueue;
	struct watchdog watchdog;
	struct memory memory;
	struct topology topology;
	struct survey {
		struct work_item work_item;
		struct topology result;
		struct corelend_cpus cpus;
		bool sent, pending;
	} survey;
	struct corelend_cpus isolated;
	uint64_t inspected_ns;
	uint64_t used_ns, charged_ns, round_cost_ns;
	struct user *charge_to;
	struct corelend_cpu_sample cpus[CORELEND_MAX_CPUS];
	struct corelend_task_sample tasks[CORELEND_SLOTS];
};

/* Returns 0 or a negative errno. */
int agent_start(struct agent *agent);

/* Gives every client its own settings back, and closes the platform. */
void agent_stop(struct agent *agent);

/* Runs a round now, for the clients that are due. Those that have ended are gone after it. */
void agent_round(struct agent *agent);

/* The same at a user's request. It pays for all of it, or it could run up the others' accounts. */
void agent_round_for(struct agent *agent, struct user *charge_to);

/* Brings the next round forward, if it is further off than @delay_ns. */
void agent_reschedule(struct agent *agent, uint64_t delay_ns);

/* Learns what a joining client needs known of the machine; the topology arrives later. */
void agent_inspect(struct agent *agent, uint64_t now_ns);

/* The user whose limits @uid draws on, as from user_find(). */
struct user *agent_user(struct agent *agent, uid_t uid);

/* Puts the loop's CPU time since the last call down to @user, or with NULL to nobody. */
void agent_charge(struct agent *agent, struct user *user);

#endif
