// SPDX-License-Identifier: GPL-2.0
/* One client's life, samples and decisions. Callers hold corelend_lease_lock. */
#include "client.h"

#include <linux/sched/task.h>
#include <linux/slab.h>

#include "quota.h"
#include "sysfs.h"
#include "trace.h"

#define REASON_GONE "not tuned: the program has ended or called exec"

static bool has_channel(const struct corelend_client *client)
{
	return client->channel.file;
}

static void set_decision(struct corelend_client *client, const struct corelend_decision *decision,
			 const char *reason, u64 expiry_ns)
{
	if (has_channel(client)) {
		corelend_channel_renew(&client->channel, expiry_ns);
		corelend_channel_publish(&client->channel, decision);
	}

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

	corelend_hold_end(&client->hold);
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

static int refuse_if_exempt(const struct corelend_client *client, struct netlink_ext_ack *extack)
{
	const char *exemption = corelend_process_exemption(&client->process);

	if (!exemption)
		return 0;
	extack->_msg = exemption;
	return -EPERM;
}

/**
 * corelend_client_hold() - make a client wait for its turn, if it is still tuned
 * @client: the client
 * @extack: for the cause of a refusal
 *
 * Return: 0, or a negative errno with no thread held.
 */
int corelend_client_hold(struct corelend_client *client, struct netlink_ext_ack *extack)
{
	int error = refuse_if_exempt(client, extack);

	if (!error && still_running(client))
		return corelend_hold_start(&client->hold, &client->process, extack);
	corelend_hold_end(&client->hold);
	return error;
}

/**
 * corelend_client_narrow() - confine a thread to those of some CPUs that it may already use
 * @client: the client
 * @tid: one of its threads, in the caller's PID namespace
 * @cpus: the CPUs
 * @extack: for the cause of a refusal
 *
 * Return: 0 or a negative errno.
 */
int corelend_client_narrow(struct corelend_client *client, pid_t tid,
			   const struct corelend_cpus *cpus, struct netlink_ext_ack *extack)
{
	int error = has_channel(client) ? 0 : refuse_if_exempt(client, extack);

	return error ?: corelend_process_narrow(&client->process, tid, cpus, extack);
}

/*
 * Perf events make each of a thread's context switches dearer, so they exist only meanwhile.
 * A program with no runtime may use hardware transactions at any time.
 */
static bool uses_hardware(const struct corelend_client *client)
{
	u32 backend = client->record.decision.knobs.backend;

	return !has_channel(client) || backend == CORELEND_BACKEND_HTM ||
	       backend == CORELEND_BACKEND_HYBRID;
}

static void sample_task(struct corelend_client *client, struct task_struct *task,
			struct corelend_task_sample *sample)
{
	sample->tid = task_pid_vnr(task);
	sample->cpu = task_cpu(task);
	sample->run_ns = READ_ONCE(task->se.sum_exec_runtime);
#ifdef CONFIG_SCHED_INFO
	sample->wait_ns = READ_ONCE(task->sched_info.run_delay);
#endif
	if (uses_hardware(client) && !(sample->flags & CORELEND_TASK_WORKER))
		corelend_tsx_events_read(&client->hardware, task, client->slots_sampled,
					 &sample->hardware);
}

static void sample_slot(struct corelend_client *client, u32 index,
			struct corelend_task_sample *sample)
{
	struct corelend_slot slot;
	struct task_struct *task;

	corelend_channel_read(&client->channel, index, &slot);
	sample->counts = slot.counts;
	rcu_read_lock();
	task = corelend_process_slot_task(&client->process, &slot);
	if (task)
		get_task_struct(task);
	rcu_read_unlock();
	if (!task)
		return;
	sample->flags = slot.flags;
	sample_task(client, task, sample);
	put_task_struct(task);
}

/* Never fewer than before, or a client could leave entries in the map for good. */
static void sample_more_slots(struct corelend_client *client, u32 slots)
{
	u32 granted = client->slots_sampled +
		      corelend_quota_take(client->quota_user, slots - client->slots_sampled);

	client->slots_sampled = has_channel(client) ?
					corelend_channel_extend(&client->channel, granted) :
					granted;
	corelend_quota_return(client->quota_user, granted - client->slots_sampled);
}

/**
 * corelend_client_renew() - let the decision stand for longer, if the client is still tuned
 * @client: the client
 * @expiry_ns: the new expiry
 */
void corelend_client_renew(struct corelend_client *client, u64 expiry_ns)
{
	if (still_running(client) && has_channel(client))
		corelend_channel_renew(&client->channel, expiry_ns);
}

/* With no channel, slot n stands for the nth of @threads. */
static void sample_slots(struct corelend_client *client, u32 slots,
			 const struct corelend_threads *threads)
{
	slots = max(slots, client->slots_sampled);
	if (slots > client->slots_sampled)
		sample_more_slots(client, slots);
	for (u32 index = 0; index < client->slots_sampled; index++) {
		struct corelend_task_sample sample = { .time_ns = ktime_get_ns(),
						       .slots_used = slots };

		if (has_channel(client))
			sample_slot(client, index, &sample);
		else if (threads && index < threads->count)
			sample_task(client, threads->tasks[index], &sample);
		trace_corelend_task(client->pid, index, &sample);
	}
}

/**
 * corelend_client_sample() - fire the tracepoint for each slot
 * @client: the client
 */
void corelend_client_sample(struct corelend_client *client)
{
	struct corelend_threads *threads;

	corelend_hold_prune(&client->hold);
	if (uses_hardware(client))
		corelend_tsx_events_refresh(&client->hardware);
	else
		corelend_tsx_events_clear(&client->hardware);

	if (has_channel(client)) {
		sample_slots(client, corelend_channel_claimed(&client->channel), NULL);
	} else if (corelend_process_exemption(&client->process)) {
		sample_slots(client, 0, NULL);
	} else {
		threads = corelend_process_get_threads(&client->process);
		sample_slots(client, threads->count, threads);
		corelend_process_put_threads(threads);
	}
}

static void free_client(struct kobject *kobject)
{
	struct corelend_client *client = container_of(kobject, struct corelend_client, kobject);

	corelend_channel_unpin(&client->channel);
	corelend_process_put(&client->process);
	corelend_perf_queue_put(client->perf_queue);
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
	int error = 0;

	if (attachment->has_channel)
		error = corelend_channel_pin(&client->channel, attachment->address, extack);
	if (!error && attachment->pidfd >= 0)
		error = corelend_process_get(&client->process, attachment->pid, attachment->pidfd,
					     client->channel.file, extack);
	if (!error && !attachment->has_channel)
		error = refuse_if_exempt(client, extack);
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
	struct corelend_perf_queue *perf_queue = corelend_perf_queue_get(attachment->quota_user);
	int error;

	if (!client || !perf_queue) {
		corelend_perf_queue_put(perf_queue);
		kfree(client);
		NL_SET_ERR_MSG(extack, "out of memory");
		return ERR_PTR(-ENOMEM);
	}
	kobject_init(&client->kobject, &client_type);
	spin_lock_init(&client->record_lock);
	client->perf_queue = perf_queue;
	corelend_hold_init(&client->hold, perf_queue);
	corelend_tsx_events_init(&client->hardware, perf_queue);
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
	corelend_hold_clear(&client->hold);
	corelend_tsx_events_clear(&client->hardware);
	kobject_del(&client->kobject);
	kobject_put(&client->kobject);
}
