// SPDX-License-Identifier: MIT
/* The system agent's platform: commands go to the module, and counters come from the BPF maps. */
#include <corelend/socket.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/genetlink.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/platform/kernel_maps.h"
#include "agent/platform/kernel_netlink.h"
#include "agent/platform/platform.h"

/**
 * struct kernel - the platform's state
 * @netlink: holds the lease
 * @maps: the counters
 * @lease_descriptor: see end_lease_before_program()
 */
struct kernel {
	struct kernel_netlink netlink;
	struct kernel_maps *maps;
	int lease_descriptor;
};

static struct nl_msg *message_about(struct platform *platform, const struct platform_client *client,
				    enum corelend_command command)
{
	struct kernel *kernel = platform->state;
	struct nl_msg *message = kernel_netlink_message(&kernel->netlink, command);

	if (message)
		nla_put_u32(message, CORELEND_ATTRIBUTE_PID, client->pid);
	return message;
}

static int request(struct platform *platform, struct nl_msg *message, const char *action, pid_t pid)
{
	struct kernel *kernel = platform->state;
	int error = kernel_netlink_request(&kernel->netlink, message);

	if (error)
		platform_fail(platform, error, "cannot %s %d: %s", action, pid,
			      kernel->netlink.refusal);
	return error;
}

static int kernel_attach(struct platform *platform, struct platform_client *client)
{
	struct nl_msg *message = message_about(platform, client, CORELEND_COMMAND_ATTACH);

	if (message) {
		if (client->pidfd >= 0)
			nla_put_s32(message, CORELEND_ATTRIBUTE_PIDFD, client->pidfd);
		nla_put_u32(message, CORELEND_ATTRIBUTE_UID, client->uid);
		if (client->owner != client->uid)
			nla_put_u32(message, CORELEND_ATTRIBUTE_QUOTA_UID, client->owner);
		if (client->channel)
			nla_put_u64(message, CORELEND_ATTRIBUTE_CHANNEL,
				    (uintptr_t)client->channel);
	}
	return request(platform, message, "attach process", client->pid);
}

static int kernel_sample(struct platform *platform, struct corelend_cpu_sample *cpus)
{
	struct kernel *kernel = platform->state;
	struct nl_msg *message = kernel_netlink_message(&kernel->netlink, CORELEND_COMMAND_SAMPLE);
	int error = kernel_netlink_request(&kernel->netlink, message);

	if (error)
		return platform_fail(platform, error, "no sample: %s", kernel->netlink.refusal);
	return kernel_maps_cpus(platform, kernel->maps, cpus);
}

static int kernel_read_tasks(struct platform *platform, const struct platform_client *client,
			     struct corelend_task_sample *tasks)
{
	struct kernel *kernel = platform->state;

	return kernel_maps_tasks(platform, kernel->maps, client, tasks);
}

static void put_knobs(struct nl_msg *message, const struct corelend_knobs *knobs)
{
	struct nlattr *nest = nla_nest_start(message, CORELEND_ATTRIBUTE_KNOBS | NLA_F_NESTED);
	uint32_t words[CORELEND_MAX_KNOBS];

	memcpy(words, knobs, sizeof(words));
	for (int index = 0; index < CORELEND_MAX_KNOBS; index++)
		nla_put_u32(message, index + 1, words[index]);
	nla_nest_end(message, nest);
}

static int kernel_apply(struct platform *platform, struct platform_client *client,
			const struct corelend_decision *decision, const char *reason)
{
	struct nl_msg *message = message_about(platform, client, CORELEND_COMMAND_DECIDE);
	char shortened[CORELEND_REASON_SIZE];

	snprintf(shortened, sizeof(shortened), "%s", reason);
	if (message) {
		put_knobs(message, &decision->knobs);
		nla_put(message, CORELEND_ATTRIBUTE_CPUS, sizeof(decision->lent_cpus),
			&decision->lent_cpus);
		nla_put_string(message, CORELEND_ATTRIBUTE_REASON, shortened);
	}
	return request(platform, message, "decide for process", client->pid);
}

static int kernel_narrow(struct platform *platform, const struct platform_client *client, pid_t tid,
			 const struct corelend_cpus *cpus)
{
	struct nl_msg *message = message_about(platform, client, CORELEND_COMMAND_NARROW);

	if (message) {
		nla_put_u32(message, CORELEND_ATTRIBUTE_TID, tid);
		nla_put(message, CORELEND_ATTRIBUTE_CPUS, sizeof(*cpus), cpus);
	}
	return request(platform, message, "narrow thread", tid);
}

static int kernel_inspect(struct platform *platform, const struct platform_client *client,
			  struct corelend_cpus *cpus)
{
	struct nl_msg *message = message_about(platform, client, CORELEND_COMMAND_INSPECT);
	struct nlattr *attributes[CORELEND_ATTRIBUTE_COUNT] = { 0 };
	struct kernel *kernel = platform->state;
	struct nlmsghdr *reply;
	int result = kernel_netlink_query(&kernel->netlink, message, &reply);

	if (!result && reply)
		nlmsg_parse(reply, GENL_HDRLEN, attributes, CORELEND_ATTRIBUTE_COUNT - 1, NULL);
	if (attributes[CORELEND_ATTRIBUTE_RUNNABLE] && attributes[CORELEND_ATTRIBUTE_CPUS]) {
		nla_memcpy(cpus, attributes[CORELEND_ATTRIBUTE_CPUS], sizeof(*cpus));
		result = nla_get_u32(attributes[CORELEND_ATTRIBUTE_RUNNABLE]);
	} else {
		result = platform_fail(platform, result ?: -EBADMSG,
				       "cannot inspect process %d: %s", client->pid,
				       result ? kernel->netlink.refusal :
						"the reply is incomplete");
	}
	free(reply);
	return result;
}

static int kernel_hold(struct platform *platform, const struct platform_client *client, bool held)
{
	enum corelend_command command = held ? CORELEND_COMMAND_HOLD : CORELEND_COMMAND_RESUME;

	return request(platform, message_about(platform, client, command),
		       held ? "hold process" : "resume process", client->pid);
}

static void kernel_release(struct platform *platform, struct platform_client *client)
{
	request(platform, message_about(platform, client, CORELEND_COMMAND_RELEASE),
		"release process", client->pid);
}

static void kernel_close(struct platform *platform)
{
	struct kernel *kernel = platform->state;

	if (kernel->maps)
		kernel_maps_close(kernel->maps);
	if (kernel->lease_descriptor >= 0)
		close(kernel->lease_descriptor);
	kernel_netlink_close(&kernel->netlink);
	free(kernel);
	platform->state = NULL;
}

static const struct platform_operations kernel_operations = {
	.attach = kernel_attach,
	.sample = kernel_sample,
	.read_tasks = kernel_read_tasks,
	.apply = kernel_apply,
	.narrow = kernel_narrow,
	.inspect = kernel_inspect,
	.hold = kernel_hold,
	.release = kernel_release,
	.close = kernel_close,
};

static int connect_module(struct platform *platform, struct kernel_netlink *netlink)
{
	int error = kernel_netlink_open(netlink);

	if (error == -ENOENT && access(CORELEND_MODULE_DIRECTORY, F_OK))
		return platform_fail(
			platform, error,
			"the corelend module is not loaded: build it with \"make kmod\" and insmod it as root");
	if (error == -ENOENT)
		return platform_fail(
			platform, error,
			"the module cannot be reached from this network namespace: run the agent in the initial network namespace");
	if (error)
		return platform_fail(platform, error, "cannot open netlink: %s", netlink->refusal);
	return 0;
}

static int acquire_lease(struct platform *platform, struct kernel_netlink *netlink)
{
	struct nl_msg *message = kernel_netlink_message(netlink, CORELEND_COMMAND_ACQUIRE);
	int error;

	if (message)
		nla_put_u32(message, CORELEND_ATTRIBUTE_VERSION, CORELEND_UAPI_VERSION);
	error = kernel_netlink_request(netlink, message);
	switch (error) {
	case 0:
		return 0;
	case -EPERM:
		return platform_fail(platform, error, "%s: run the agent as root",
				     netlink->refusal);
	case -EBUSY:
		return platform_fail(platform, error, "%s: stop the process named in %s/agent",
				     netlink->refusal, CORELEND_MODULE_DIRECTORY);
	case -EPROTO:
		return platform_fail(platform, error,
				     "%s and this agent version %d: install both from one release",
				     netlink->refusal, CORELEND_UAPI_VERSION);
	default:
		return platform_fail(platform, error, "cannot take the lease: %s",
				     netlink->refusal);
	}
}

/*
 * The pinned maps outlive a killed agent, and lose their entries only if the program is still
 * attached when the lease ends. Linux releases a dead process's files from the highest descriptor
 * down, so the socket gets one above the links. Without it the maps would merely be stale.
 */
static void end_lease_before_program(struct kernel *kernel)
{
	kernel->lease_descriptor = fcntl(nl_socket_get_fd(kernel->netlink.socket), F_DUPFD_CLOEXEC,
					 kernel_maps_last_descriptor(kernel->maps));
}

/* The slow step comes first, so that an agent which sysfs or bpffs shows is about to listen. */
static int take_over(struct platform *platform, struct kernel *kernel)
{
	int load_error = kernel_maps_open(platform, &kernel->maps);

	platform->netlink = &kernel->netlink;
	platform->maps = kernel->maps;
	/* Without privileges both fail, and the module says better why. */
	return acquire_lease(platform, &kernel->netlink) ?:
		       load_error			 ?:
							   kernel_maps_pin(platform, kernel->maps);
}

/**
 * platform_open_kernel() - take the module's lease, and load the BPF program
 * @platform: to fill in
 *
 * A child of the caller must close its descriptors, or it keeps the lease alive.
 *
 * Return: 0 or a negative errno.
 */
int platform_open_kernel(struct platform *platform)
{
	struct kernel *kernel = calloc(1, sizeof(*kernel));
	int error;

	*platform = (struct platform){ "kernel", &kernel_operations, .state = kernel };
	if (!kernel)
		return platform_fail(platform, -ENOMEM, "out of memory");
	kernel->lease_descriptor = -1;
	error = connect_module(platform, &kernel->netlink);
	if (!error)
		error = take_over(platform, kernel);
	if (error)
		kernel_close(platform);
	else
		end_lease_before_program(kernel);
	return error;
}
