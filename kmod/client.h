/* SPDX-License-Identifier: GPL-2.0 */
#ifndef CORELEND_CLIENT_H
#define CORELEND_CLIENT_H

#include <corelend/maps.h>
#include <linux/kobject.h>
#include <linux/spinlock.h>

#include "channel.h"
#include "hold.h"
#include "process.h"
#include "tsx_events.h"

/**
 * struct corelend_client - an attached program
 * @kobject: its directory in sysfs, whose last reference frees it
 * @pid: its number in the agent's PID namespace
 * @owner: who may read its files
 * @quota_user: whose quota of map entries it counts against
 * @process: its identity
 * @channel: the memory that it shares; zeroed for a program that root has named, which has none
 * @perf_queue: makes the perf calls for the next two
 * @hold: makes it wait for its turns
 * @hardware: its threads' perf events
 * @running: false once it is known to have ended or called exec
 * @slots_sampled: how many of its slots have room in the map; all but one count against the quota
 * @record_lock: lets sysfs read @record
 * @record: its latest decision
 *
 * Only holders of corelend_lease_lock change a client. Its files are read without that lock,
 * since removing them waits for their readers.
 */
struct corelend_client {
	struct kobject kobject;
	pid_t pid;
	kuid_t owner;
	kuid_t quota_user;
	struct corelend_process process;
	struct corelend_pinned_channel channel;
	struct corelend_perf_queue *perf_queue;
	struct corelend_hold hold;
	struct corelend_tsx_events hardware;
	bool running;
	u32 slots_sampled;
	spinlock_t record_lock; /* innermost */
	struct corelend_decision_record record;
};

/**
 * struct corelend_attachment - what the agent says of a new client
 * @pid: the process
 * @pidfd: the agent's descriptor for it, or -1
 * @owner: who may read its files
 * @quota_user: whose quota of map entries it counts against
 * @has_channel: false for a program that root has named
 * @address: where the agent has its channel mapped
 */
struct corelend_attachment {
	pid_t pid;
	int pidfd;
	kuid_t owner;
	kuid_t quota_user;
	bool has_channel;
	unsigned long address;
};

struct corelend_client *corelend_client_create(const struct corelend_attachment *attachment,
					       struct netlink_ext_ack *extack);
void corelend_client_destroy(struct corelend_client *client, const char *reason);

void corelend_client_sample(struct corelend_client *client);
void corelend_client_renew(struct corelend_client *client, u64 expiry_ns);
void corelend_client_decide(struct corelend_client *client,
			    const struct corelend_decision *decision, const char *reason,
			    u64 expiry_ns);
int corelend_client_hold(struct corelend_client *client, struct netlink_ext_ack *extack);
int corelend_client_narrow(struct corelend_client *client, pid_t tid,
			   const struct corelend_cpus *cpus, struct netlink_ext_ack *extack);
void corelend_client_withdraw(struct corelend_client *client, const char *reason);

#endif
