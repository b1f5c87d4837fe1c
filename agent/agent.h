/* SPDX-License-Identifier: MIT */
/* What all clients share. loop.h runs the rounds. */
#ifndef CORELEND_AGENT_AGENT_H
#define CORELEND_AGENT_AGENT_H

#include <sys/queue.h>
#include <systemd/sd-event.h>

#include "agent/arbiter/arbiter.h"
#include "agent/configuration.h"
#include "agent/fd/fd_proxy.h"
#include "agent/log.h"
#include "agent/observer/observer.h"
#include "agent/platform/platform.h"
#include "agent/store_async.h"
#include "agent/users/subuid.h"
#include "agent/users/user.h"
#include "agent/watchdog/watchdog.h"

struct controller_ops;

/**
 * struct agent - everything that clients share
 * @platform: open before loop_start()
 * @configuration: the administrator's settings
 * @controllers: the table, which ends with NULL
 * @totals: since the agent started, for the metrics
 * @event: the event loop
 * @timer: for the next round
 * @clients: oldest first
 * @client_count: how many
 * @users: see user.h
 * @subuids: tell which of them a subordinate user ID counts as
 * @fd_proxy: receives their descriptors
 * @arbiter: shares and lends the cores
 * @observer: knows the busy processes of the whole machine
 * @borrowers: by CPU, the process to which the module knows it to be lent, or 0
 * @has_borrowers: any of those is not 0
 * @workqueue: whatever may wait for a disk
 * @watchdog: restores the clients if the agent fails; set up before loop_start()
 * @store: what has been learnt; set up before loop_start()
 * @topology: as topology_init() leaves it until it is read, which takes milliseconds
 * @topology_work: reads it, when the first client joins and after CPU hotplug
 * @topology_work.work_item: does so
 * @topology_work.result: the work item's
 * @topology_work.cpus: those that were online at the time, if that is known
 * @topology_work.sent: it has ever been submitted
 * @topology_work.pending: and is not finished
 * @isolated: the CPUs on which nothing is put
 * @inspected_ns: when that was read
 * @used_ns: the loop's own CPU time, as of the latest sample
 * @charged_ns: the same, as of when it was last charged to a user
 * @charge_to: see loop_run_round_for(); otherwise NULL
 * @round_cost_ns: what a round has lately taken of it
 * @cpus: the latest sample
 * @tasks: scratch, for one client's sample
 */
struct agent {
	struct platform platform;
	struct configuration configuration;
	const struct controller_ops *const *controllers;
	struct {
		uint64_t joined, refused;
		struct corelend_counts departed;
	} totals;
	sd_event *event;
	sd_event_source *timer;
	TAILQ_HEAD(, client) clients;
	unsigned int client_count;
	struct users users;
	struct subuids subuids;
	struct fd_proxy fd_proxy;
	struct arbiter arbiter;
	struct observer observer;
	pid_t borrowers[CORELEND_MAX_CPUS];
	bool has_borrowers;
	struct workqueue workqueue;
	struct watchdog watchdog;
	struct store_async store;
	struct topology topology;
	struct topology_work {
		struct work_item work_item;
		struct topology result;
		struct corelend_cpus cpus;
		bool sent, pending;
	} topology_work;
	struct corelend_cpus isolated;
	uint64_t inspected_ns;
	uint64_t used_ns, charged_ns, round_cost_ns;
	struct user *charge_to;
	struct corelend_cpu_sample cpus[CORELEND_MAX_CPUS];
	struct corelend_task_sample tasks[CORELEND_SLOTS];
};

/* Brings the next round forward, if it is further off than @delay_ns. */
void agent_reschedule(struct agent *agent, uint64_t delay_ns);

/* Reads what must be known of the machine for a client; the topology arrives later. */
void agent_inspect(struct agent *agent, uint64_t now_ns);

/* The user whose limits @uid draws on, as from user_find(). */
struct user *agent_user(struct agent *agent, uid_t uid);

/* Charges the loop's CPU time since the last call to @user, or with NULL to nobody. */
void agent_charge(struct agent *agent, struct user *user);

#endif
