// SPDX-License-Identifier: GPL-2.0
/* One client's life, samples and decisions. Callers hold corelend_lease_lock. */
#include "client.h"

#include <linux/sched/task.h>
#include <linux/slab.h>

#include "quota.h"
#include "sysfs.h"
#include "trace.h"

#define REASON_GONE "not tuned: the program has ended or called exec"

static void set_decision(struct corelend_client *client, const struct corelend_decision *decision,
			 const char *reason, u64 expiry_ns)
{
	corelend_channel_renew(&client->channel, expiry_ns);
	corelend_channel_publish(&client->channel, decision);

	spin_lock(&client->record_lock);
	client->record.time_ns = ktime_get_ns();
	client->record.decision = *decision;
	strscpy_pad(client->record.reason, reason, sizeof(client->record.reason));
	spin_unlock(&client->record_lock);
	trace_corelend_decision(client->pid, &client->record);
}

/**
 * corelend_client_withdraw() - give a client its own settings back
 * @client: the client
 * @reason: why
 */
void corelend_client_withdraw(struct corelend_client *client, const char *reason)
{
	static const struct corelend_decision untuned;

	set_decision(client, &untuned, client->running ? reason : REASON_GONE, 0);
}

static bool still_running(struct corelend_client *client)
{
	if (client->running && !corelend_process_runs(&client->process)) {
		client->running = false;
		corelend_client_withdraw(client, REASON_GONE);
	}
	return client->running;
}

/**
 * corelend_client_decide() - put a decision into force, if the client is still tuned
 * @client: the client
 * @decision: a valid one
 * @reason: why
 * @expiry_ns: when it ends unless it is renewed
 */
void corelend_client_decide(struct corelend_client *client,
			    const struct corelend_decision *decision, const char *reason,
			    u64 expiry_ns)
{
	if (still_running(client))
		set_decision(client, decision, reason, expiry_ns);
}

/* Perf events make each of a thread's context switches dearer, so they exist only meanwhile. */
static bool uses_hardware(const struct corelend_client *client)
{
	u32 backend = client->record.decision.knobs.backend;

	return backend == CORELEND_BACKEND_HTM || backend == CORELEND_BACKEND_HYBRID;
}

static void sample_task(struct corelend_client *client, const struct corelend_slot *slot,
			struct corelend_task_sample *sample)
{
	struct task_struct *task;

	rcu_read_lock();
	task = corelend_process_slot_task(&client->process, slot);
	if (task)
		get_task_struct(task);
	rcu_read_unlock();
	if (!task)
		return;

	sample->tid = task_pid_vnr(task);
	sample->flags = slot->flags;
	sample->cpu = task_cpu(task);
	sample->run_ns = READ_ONCE(task->se.sum_exec_runtime);
#ifdef CONFIG_SCHED_INFO
	sample->wait_ns = READ_ONCE(task->sched_info.run_delay);
#endif
	if (uses_hardware(client) && !(slot->flags & CORELEND_TASK_WORKER))
		corelend_tsx_events_read(&client->hardware, task, client->slots_sampled,
					 &sample->hardware);
	put_task_struct(task);
}

/* Never fewer than before, or a client could leave entries in the map for good. */
static void sample_more_slots(struct corelend_client *client, u32 slots)
{
	u32 granted = client->slots_sampled +
		      corelend_quota_take(client->quota_user, slots - client->slots_sampled);

	client->slots_sampled = corelend_channel_extend(&client->channel, granted);
	corelend_quota_return(client->quota_user, granted - client->slots_sampled);
}

/**
 * corelend_client_renew() - let the decision stand for longer, if the client is still tuned
 * @client: the client
 * @expiry_ns: the new expiry
 */
void corelend_client_renew(struct corelend_client *client, u64 expiry_ns)
{
	if (still_running(client))
		corelend_channel_renew(&client->channel, expiry_ns);
}

/**
 * corelend_client_sample() - fire the tracepoint for each slot
 * @client: the client
 */
void corelend_client_sample(struct corelend_client *client)
{
	u32 slots = max(corelend_channel_claimed(&client->channel), client->slots_sampled);

	if (uses_hardware(client))
		corelend_tsx_events_prune(&client->hardware);
	else
		corelend_tsx_events_clear(&client->hardware);
	if (slots > client->slots_sampled)
		sample_more_slots(client, slots);
	for (u32 index = 0; index < client->slots_sampled; index++) {
		struct corelend_task_sample sample = { .time_ns = ktime_get_ns(),
						       .slots_used = slots };
		struct corelend_slot slot;

		corelend_channel_read(&client->channel, index, &slot);
		sample.counts = slot.counts;
		sample_task(client, &slot, &sample);
		trace_corelend_task(client->pid, index, &sample);
	}
}

static void free_client(struct kobject *kobject)
{
	struct corelend_client *client = container_of(kobject, struct corelend_client, kobject);

	corelend_channel_unpin(&client->channel);
	corelend_process_put(&client->process);
	kfree(client);
}

static const struct kobj_type client_type = {
	.release = free_client,
	.sysfs_ops = &kobj_sysfs_ops,
	.default_groups = corelend_client_groups,
};

static int bind_client(struct corelend_client *client, const struct corelend_attachment *attachment,
		       struct netlink_ext_ack *extack)
{
	int error = corelend_channel_pin(&client->channel, attachment->address, extack);

	if (!error && attachment->pidfd >= 0)
		error = corelend_process_get(&client->process, attachment->pid, attachment->pidfd,
					     client->channel.file, extack);
	if (error)
		return error;

	error = corelend_sysfs_add_client(client);
	if (error)
		NL_SET_ERR_MSG(extack, "cannot create the client's directory in sysfs");
	return error;
}

/**
 * corelend_client_create() - make an untuned client
 * @attachment: what the agent, which is the calling process, says of it
 * @extack: for the cause of a refusal
 *
 * Return: the client, or an ERR_PTR().
 */
struct corelend_client *corelend_client_create(const struct corelend_attachment *attachment,
					       struct netlink_ext_ack *extack)
{
	struct corelend_client *client = kzalloc(sizeof(*client), GFP_KERNEL);
	int error;

	if (!client) {
		NL_SET_ERR_MSG(extack, "out of memory");
		return ERR_PTR(-ENOMEM);
	}
	kobject_init(&client->kobject, &client_type);
	spin_lock_init(&client->record_lock);
	corelend_tsx_events_init(&client->hardware);
	client->pid = attachment->pid;
	client->owner = attachment->owner;
	client->quota_user = attachment->quota_user;
	client->slots_sampled = 1;

	error = bind_client(client, attachment, extack);
	if (error) {
		kobject_put(&client->kobject);
		return ERR_PTR(error);
	}
	client->running = corelend_process_runs(&client->process);
	corelend_client_withdraw(client, "untuned: the agent has not decided yet");
	return client;
}

/**
 * corelend_client_destroy() - withdraw a client's decision and forget the client
 * @client: no longer reachable, except through sysfs
 * @reason: why
 */
void corelend_client_destroy(struct corelend_client *client, const char *reason)
{
	corelend_client_withdraw(client, reason);
	for (u32 index = 0; index < client->slots_sampled; index++)
		trace_corelend_release(client->pid, index);
	corelend_quota_return(client->quota_user, client->slots_sampled - 1);
	corelend_tsx_events_clear(&client->hardware);
	kobject_del(&client->kobject);
	kobject_put(&client->kobject);
}
