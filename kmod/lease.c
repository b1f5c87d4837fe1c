// SPDX-License-Identifier: GPL-2.0
/*
 * The lease: one netlink socket owns every client, and no decision outlives its attention.
 *
 * The watchdog is armed only while there are clients and the lease has not run out, so an idle
 * module never wakes. Its work is bound to no CPU, since a real-time task could hold that one.
 *
 * A suspend is no stall. CLOCK_MONOTONIC stops while the machine sleeps, but runs on for seconds
 * before and after, with the agent frozen. For that long the watchdog renews in the agent's place.
 */
#define pr_fmt(format) KBUILD_MODNAME ": " format

#include "lease.h"

#include <corelend/netlink.h>
#include <linux/notifier.h>
#include <linux/suspend.h>
#include <linux/workqueue.h>
#include <net/net_namespace.h>

#include "idle.h"
#include "loans.h"
#include "perf_queue.h"
#include "sysfs.h"

#define LEASE_NS ((u64)CORELEND_LEASE_MS * NSEC_PER_MSEC)
#define TOO_MANY_CLIENTS \
	"the module cannot take more than " __stringify(CORELEND_MAX_CLIENTS) " clients"

/* Guards all below but @agent, and every client. */
DEFINE_MUTEX(corelend_lease_lock);

static void check_for_stall(struct work_struct *work);
static DECLARE_DELAYED_WORK(watchdog, check_for_stall);
static struct workqueue_struct *watchdog_queue;

static DEFINE_XARRAY(clients);
static unsigned int client_count;

/* The holder's netlink port, or 0, which is the kernel's own and no socket's. */
static u32 holder_port;

/* When decisions end unless renewed; 0 while the watchdog is not armed. */
static u64 expiry_ns;

/* Decisions were withdrawn, and the holder has yet to be told. */
static bool stalled;

/* From before tasks are frozen for a suspend or a hibernation until after they are thawed. */
static bool suspending;

/* For sysfs, whose readers must not be able to hold up the agent on the mutex. */
static DEFINE_SPINLOCK(agent_lock);
static struct pid *agent;

static void set_agent(struct pid *pid)
{
	spin_lock(&agent_lock);
	swap(agent, pid);
	spin_unlock(&agent_lock);
	put_pid(pid);
}

/**
 * corelend_lease_agent() - say who holds the lease
 *
 * Return: the process, 0 if the caller's PID namespace does not have it, or -1 if nobody does.
 */
pid_t corelend_lease_agent(void)
{
	pid_t pid;

	spin_lock(&agent_lock);
	pid = agent ? pid_vnr(agent) : -1;
	spin_unlock(&agent_lock);
	return pid;
}

static void arm_watchdog(u64 delay_ns)
{
	mod_delayed_work(watchdog_queue, &watchdog, nsecs_to_jiffies(delay_ns) + 1);
}

static void renew(void)
{
	expiry_ns = ktime_get_ns() + LEASE_NS;
	arm_watchdog(suspending ? LEASE_NS / 2 : LEASE_NS);
}

static void renew_all(void)
{
	struct corelend_client *client;
	unsigned long pid;

	renew();
	xa_for_each(&clients, pid, client)
		corelend_client_renew(client, expiry_ns);
}

/**
 * corelend_lease_expiry() - say when a decision made now ends, and see that it does
 *
 * Return: the time, on CLOCK_MONOTONIC.
 */
u64 corelend_lease_expiry(void)
{
	lockdep_assert_held(&corelend_lease_lock);
	if (!expiry_ns)
		renew();
	return expiry_ns;
}

static void withdraw_all(void)
{
	struct corelend_client *client;
	unsigned long pid;

	xa_for_each(&clients, pid, client)
		corelend_client_withdraw(client, "withdrawn: the agent stalled");
	/* No sample may come to release the events. That takes a while, so it comes second. */
	xa_for_each(&clients, pid, client) {
		corelend_hold_clear(&client->hold);
		corelend_tsx_events_clear(&client->hardware);
		cond_resched();
	}
	corelend_loans_end_all();
	expiry_ns = 0;
	stalled = true;
	pr_info("the agent stalled, so every decision is withdrawn\n");
}

static void check_for_stall(struct work_struct *work)
{
	u64 now_ns;

	mutex_lock(&corelend_lease_lock);
	now_ns = ktime_get_ns();
	if (expiry_ns && suspending)
		renew_all();
	else if (expiry_ns > now_ns) /* renewed while we waited for the lock */
		arm_watchdog(expiry_ns - now_ns);
	else if (expiry_ns)
		withdraw_all();
	mutex_unlock(&corelend_lease_lock);
}

/**
 * corelend_lease_sample() - sample every CPU and client, and renew every decision
 * @extack: for the cause of a refusal
 *
 * Return: 0, or -ETIME once after a stall.
 */
int corelend_lease_sample(struct netlink_ext_ack *extack)
{
	struct corelend_client *client;
	unsigned long pid;

	lockdep_assert_held(&corelend_lease_lock);
	if (client_count)
		renew();
	if (stalled) {
		stalled = false;
		NL_SET_ERR_MSG(extack, "the agent stalled, so every decision was withdrawn");
		return -ETIME;
	}
	corelend_idle_sample();
	xa_for_each(&clients, pid, client) {
		corelend_client_renew(client, expiry_ns);
		corelend_client_sample(client);
		cond_resched();
	}
	return 0;
}

/**
 * corelend_lease_find() - look a client up
 * @pid: its number
 *
 * Return: the client, valid until the lock is dropped, or NULL.
 */
struct corelend_client *corelend_lease_find(pid_t pid)
{
	lockdep_assert_held(&corelend_lease_lock);
	return xa_load(&clients, pid);
}

/**
 * corelend_lease_attach() - add a client
 * @attachment: what the holder says of it
 * @extack: for the cause of a refusal
 *
 * Return: 0 or a negative errno.
 */
int corelend_lease_attach(const struct corelend_attachment *attachment,
			  struct netlink_ext_ack *extack)
{
	struct corelend_client *client;

	if (corelend_lease_find(attachment->pid)) {
		NL_SET_ERR_MSG(extack, "that process is a client already");
		return -EEXIST;
	}
	if (client_count == CORELEND_MAX_CLIENTS) {
		NL_SET_ERR_MSG(extack, TOO_MANY_CLIENTS);
		return -ENOSPC;
	}
	client = corelend_client_create(attachment, extack);
	if (IS_ERR(client))
		return PTR_ERR(client);
	if (xa_insert(&clients, client->pid, client, GFP_KERNEL)) {
		corelend_client_destroy(client, "withdrawn: the module is out of memory");
		NL_SET_ERR_MSG(extack, "out of memory");
		return -ENOMEM;
	}
	if (!client_count++)
		renew();
	return 0;
}

/**
 * corelend_lease_release() - withdraw a client's decision and forget the client
 * @client: an attached one
 * @reason: why
 */
void corelend_lease_release(struct corelend_client *client, const char *reason)
{
	lockdep_assert_held(&corelend_lease_lock);
	xa_erase(&clients, client->pid);
	corelend_client_destroy(client, reason);
	if (!--client_count) {
		/* An earlier stall withdrew nothing of the next client's. */
		stalled = false;
		expiry_ns = 0;
		cancel_delayed_work(&watchdog);
	}
}

/**
 * corelend_lease_acquire() - give the lease to a socket of the calling process
 * @port: the socket's
 * @extack: for the cause of a refusal
 *
 * Return: 0 or -EBUSY.
 */
int corelend_lease_acquire(u32 port, struct netlink_ext_ack *extack)
{
	lockdep_assert_held(&corelend_lease_lock);
	if (holder_port) {
		NL_SET_ERR_MSG(extack, "another agent holds the lease");
		return -EBUSY;
	}
	WRITE_ONCE(holder_port, port);
	set_agent(get_pid(task_tgid(current)));
	return 0;
}

/**
 * corelend_lease_held_by() - tell whether a socket holds the lease
 * @port: the socket's, in the initial network namespace
 *
 * Return: true if it does. Without the lock, only a false answer can be relied on.
 */
bool corelend_lease_held_by(u32 port)
{
	return port && port == READ_ONCE(holder_port);
}

static void end_lease(const char *reason)
{
	struct corelend_client *client;
	unsigned long pid;

	/* Tearing clients down takes a while, and no program should wait for that. */
	xa_for_each(&clients, pid, client)
		corelend_client_withdraw(client, reason);
	xa_for_each(&clients, pid, client) {
		corelend_lease_release(client, reason);
		cond_resched();
	}
	corelend_loans_end_all();
	corelend_sysfs_set_tasks("");
	WRITE_ONCE(holder_port, 0);
	set_agent(NULL);
}

static int socket_closed(struct notifier_block *block, unsigned long event, void *data)
{
	const struct netlink_notify *socket = data;

	/* Anybody's socket comes this way, and only the holder's may touch the lock. */
	if (event != NETLINK_URELEASE || socket->protocol != NETLINK_GENERIC ||
	    !net_eq(socket->net, &init_net) || !corelend_lease_held_by(socket->portid))
		return NOTIFY_DONE;
	mutex_lock(&corelend_lease_lock);
	if (corelend_lease_held_by(socket->portid))
		end_lease("withdrawn: the agent has gone");
	mutex_unlock(&corelend_lease_lock);
	return NOTIFY_OK;
}

static struct notifier_block socket_notifier = { .notifier_call = socket_closed };

static int power_changes(struct notifier_block *block, unsigned long event, void *data)
{
	mutex_lock(&corelend_lease_lock);
	suspending = event == PM_SUSPEND_PREPARE || event == PM_HIBERNATION_PREPARE ||
		     event == PM_RESTORE_PREPARE;
	/* Decisions that a stall has withdrawn stay withdrawn. */
	if (expiry_ns)
		renew_all();
	mutex_unlock(&corelend_lease_lock);
	return NOTIFY_OK;
}

static struct notifier_block power_notifier = { .notifier_call = power_changes };

/**
 * corelend_lease_init() - start watching for the holder's socket to close, and for a suspend
 *
 * Return: 0 or a negative errno.
 */
int __init corelend_lease_init(void)
{
	int error;

	watchdog_queue = alloc_workqueue(KBUILD_MODNAME, WQ_UNBOUND, 0);
	if (!watchdog_queue)
		return -ENOMEM;
	error = corelend_perf_queue_init();
	if (error)
		goto destroy_queue;
	error = netlink_register_notifier(&socket_notifier);
	if (error)
		goto exit_perf_queue;
	error = register_pm_notifier(&power_notifier);
	if (error)
		goto unregister_socket_notifier;
	return 0;

unregister_socket_notifier:
	netlink_unregister_notifier(&socket_notifier);
exit_perf_queue:
	corelend_perf_queue_exit();
destroy_queue:
	destroy_workqueue(watchdog_queue);
	return error;
}

/**
 * corelend_lease_exit() - end the lease, once no command can arrive
 */
void corelend_lease_exit(void)
{
	unregister_pm_notifier(&power_notifier);
	netlink_unregister_notifier(&socket_notifier);
	mutex_lock(&corelend_lease_lock);
	end_lease("withdrawn: the module is being unloaded");
	mutex_unlock(&corelend_lease_lock);
	cancel_delayed_work_sync(&watchdog);
	destroy_workqueue(watchdog_queue);
	corelend_perf_queue_exit();
	corelend_hold_exit();
}
