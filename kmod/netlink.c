// SPDX-License-Identifier: GPL-2.0
/* Checks and runs the commands of <corelend/netlink.h>. */
#include "netlink.h"

#include <corelend/netlink.h>
#include <linux/cred.h>
#include <linux/ctype.h>
#include <linux/module.h>
#include <net/genetlink.h>

#include "lease.h"
#include "loans.h"
#include "sysfs.h"

#define LAST_ATTRIBUTE (CORELEND_ATTRIBUTE_COUNT - 1)

/*
 * NLA_POLICY_RANGE() holds only 16 bits. A function will not do for an integer either: describing
 * the policy in a refusal, Linux takes its address for a range, and warns. 6.1 wants this writable.
 */
static struct netlink_range_validation pid_range __ro_after_init = { 1, PID_MAX_LIMIT };

static struct genl_family family;

static int validate_reason(const struct nlattr *attribute, struct netlink_ext_ack *extack)
{
	const char *reason = nla_data(attribute);

	/* iscntrl() would take some bytes of UTF-8 for Latin-1 controls. */
	while (*reason && !(isascii(*reason) && iscntrl(*reason)))
		reason++;
	if (!*reason && reason != nla_data(attribute))
		return 0;
	NL_SET_ERR_MSG_ATTR(extack, attribute, "a reason must be one line of text");
	return -EINVAL;
}

#define PID_POLICY NLA_POLICY_FULL_RANGE(NLA_U32, &pid_range)
#define CPUS_POLICY NLA_POLICY_EXACT_LEN(sizeof(struct corelend_cpus))

/* The knobs that sysfs shows are checked. Any others are only copied to the decision page. */
static const struct nla_policy knob_policy[CORELEND_MAX_KNOBS + 1] = {
	[CORELEND_KNOB_ATTRIBUTE_BACKEND] = NLA_POLICY_MAX(NLA_U32, CORELEND_BACKEND_COUNT - 1),
	[CORELEND_KNOB_ATTRIBUTE_BUDGET] = NLA_POLICY_MAX(NLA_U32, CORELEND_MAX_BUDGET),
	[CORELEND_KNOB_ATTRIBUTE_CAPACITY] = NLA_POLICY_MAX(NLA_U32, CORELEND_CAPACITY_COUNT - 1),
	[CORELEND_KNOB_ATTRIBUTE_THREADS] = { .type = NLA_U32 },
	[CORELEND_KNOB_ATTRIBUTE_PLACEMENT] = NLA_POLICY_MAX(NLA_U32, CORELEND_PLACEMENT_COUNT - 1),
	[CORELEND_KNOB_ATTRIBUTE_WORKERS] = NLA_POLICY_MAX(NLA_U32, CORELEND_MAX_CPUS),
	[CORELEND_KNOB_ATTRIBUTE_DISPATCH] = NLA_POLICY_MAX(NLA_U32, CORELEND_DISPATCH_COUNT - 1),
	[CORELEND_KNOB_ATTRIBUTE_COUNT... CORELEND_MAX_KNOBS] = { .type = NLA_U32 },
};

static const struct nla_policy acquire_policy[CORELEND_ATTRIBUTE_COUNT] = {
	[CORELEND_ATTRIBUTE_VERSION] = { .type = NLA_U32 },
};

static const struct nla_policy attach_policy[CORELEND_ATTRIBUTE_COUNT] = {
	[CORELEND_ATTRIBUTE_PID] = PID_POLICY,
	[CORELEND_ATTRIBUTE_PIDFD] = NLA_POLICY_MIN(NLA_S32, 0),
	[CORELEND_ATTRIBUTE_UID] = { .type = NLA_U32 },
	[CORELEND_ATTRIBUTE_QUOTA_UID] = { .type = NLA_U32 },
	[CORELEND_ATTRIBUTE_CHANNEL] = { .type = NLA_U64 },
};

static const struct nla_policy sample_policy[CORELEND_ATTRIBUTE_COUNT];

static const struct nla_policy decide_policy[CORELEND_ATTRIBUTE_COUNT] = {
	[CORELEND_ATTRIBUTE_PID] = PID_POLICY,
	[CORELEND_ATTRIBUTE_KNOBS] = NLA_POLICY_NESTED(knob_policy),
	[CORELEND_ATTRIBUTE_CPUS] = CPUS_POLICY,
	[CORELEND_ATTRIBUTE_REASON] = NLA_POLICY_VALIDATE_FN(NLA_NUL_STRING, validate_reason,
							     CORELEND_REASON_SIZE - 1),
};

static const struct nla_policy narrow_policy[CORELEND_ATTRIBUTE_COUNT] = {
	[CORELEND_ATTRIBUTE_PID] = PID_POLICY,
	[CORELEND_ATTRIBUTE_TID] = PID_POLICY,
	[CORELEND_ATTRIBUTE_CPUS] = CPUS_POLICY,
};

static const struct nla_policy client_policy[CORELEND_ATTRIBUTE_COUNT] = {
	[CORELEND_ATTRIBUTE_PID] = PID_POLICY,
};

static const struct nla_policy lend_policy[CORELEND_ATTRIBUTE_COUNT] = {
	[CORELEND_ATTRIBUTE_CPU] = NLA_POLICY_MAX(NLA_U32, CORELEND_MAX_CPUS - 1),
	[CORELEND_ATTRIBUTE_PID] = PID_POLICY,
};

static const struct nla_policy publish_policy[CORELEND_ATTRIBUTE_COUNT] = {
	[CORELEND_ATTRIBUTE_TEXT] = { .type = NLA_NUL_STRING, .len = CORELEND_TASKS_TEXT_SIZE - 1 },
};

static bool lacks(struct genl_info *info, enum corelend_attribute attribute)
{
	if (!GENL_REQ_ATTR_CHECK(info, attribute))
		return false;
	GENL_SET_ERR_MSG(info, "a required attribute is missing");
	return true;
}

static struct corelend_client *find_client(struct genl_info *info)
{
	struct corelend_client *client;

	if (lacks(info, CORELEND_ATTRIBUTE_PID))
		return ERR_PTR(-EINVAL);
	client = corelend_lease_find(nla_get_u32(info->attrs[CORELEND_ATTRIBUTE_PID]));
	if (client)
		return client;
	GENL_SET_ERR_MSG(info, "that process is not a client");
	return ERR_PTR(-ENOENT);
}

static int acquire(struct genl_info *info)
{
	if (lacks(info, CORELEND_ATTRIBUTE_VERSION))
		return -EINVAL;
	if (nla_get_u32(info->attrs[CORELEND_ATTRIBUTE_VERSION]) != CORELEND_UAPI_VERSION) {
		GENL_SET_ERR_MSG(info, "the module supports only version " VERSION_TEXT);
		return -EPROTO;
	}
	return corelend_lease_acquire(info->snd_portid, info->extack);
}

static int attach(struct genl_info *info)
{
	const struct nlattr *pidfd = info->attrs[CORELEND_ATTRIBUTE_PIDFD];
	const struct nlattr *uid = info->attrs[CORELEND_ATTRIBUTE_UID];
	const struct nlattr *quota_uid = info->attrs[CORELEND_ATTRIBUTE_QUOTA_UID] ?: uid;
	const struct nlattr *channel = info->attrs[CORELEND_ATTRIBUTE_CHANNEL];
	struct corelend_attachment attachment = { .pidfd = pidfd ? nla_get_s32(pidfd) : -1 };

	if (lacks(info, CORELEND_ATTRIBUTE_PID) || lacks(info, CORELEND_ATTRIBUTE_UID) ||
	    (!channel && lacks(info, CORELEND_ATTRIBUTE_PIDFD)))
		return -EINVAL;
	attachment.pid = nla_get_u32(info->attrs[CORELEND_ATTRIBUTE_PID]);
	attachment.has_channel = channel;
	attachment.address = channel ? nla_get_u64(channel) : 0;
	attachment.owner = make_kuid(current_user_ns(), nla_get_u32(uid));
	attachment.quota_user = make_kuid(current_user_ns(), nla_get_u32(quota_uid));
	if (!uid_valid(attachment.owner) || !uid_valid(attachment.quota_user)) {
		GENL_SET_ERR_MSG(info, "the user ID is not valid");
		return -EINVAL;
	}
	return corelend_lease_attach(&attachment, info->extack);
}

static int sample(struct genl_info *info)
{
	return corelend_lease_sample(info->extack);
}

static void get_knobs(const struct nlattr *nest, struct corelend_knobs *knobs)
{
	u32 words[CORELEND_MAX_KNOBS];

	BUILD_BUG_ON(sizeof(words) != sizeof(*knobs));
	for (int index = 0; index < CORELEND_MAX_KNOBS; index++) {
		const struct nlattr *attribute = nla_find_nested(nest, index + 1);

		words[index] = attribute ? nla_get_u32(attribute) : 0;
	}
	memcpy(knobs, words, sizeof(*knobs));
}

static int check_lent_cpus(struct genl_info *info, const struct corelend_decision *decision)
{
	DECLARE_BITMAP(lent, CORELEND_MAX_CPUS);
	unsigned int cpu;

	bitmap_from_arr64(lent, decision->lent_cpus.words, CORELEND_MAX_CPUS);
	for_each_set_bit(cpu, lent, CORELEND_MAX_CPUS) {
		if (cpu >= nr_cpu_ids || !cpu_possible(cpu)) {
			GENL_SET_ERR_MSG(info, "a lent CPU does not exist");
			return -EINVAL;
		}
	}
	if (bitmap_weight(lent, CORELEND_MAX_CPUS) > decision->knobs.workers) {
		GENL_SET_ERR_MSG(info, "more CPUs are lent than there are workers");
		return -EINVAL;
	}
	return 0;
}

static int decide(struct genl_info *info)
{
	const struct nlattr *knobs = info->attrs[CORELEND_ATTRIBUTE_KNOBS];
	const struct nlattr *cpus = info->attrs[CORELEND_ATTRIBUTE_CPUS];
	struct corelend_client *client = find_client(info);
	struct corelend_decision decision = {};
	int error;

	if (IS_ERR(client))
		return PTR_ERR(client);
	if (lacks(info, CORELEND_ATTRIBUTE_KNOBS) || lacks(info, CORELEND_ATTRIBUTE_REASON))
		return -EINVAL;
	get_knobs(knobs, &decision.knobs);
	if (cpus)
		nla_memcpy(&decision.lent_cpus, cpus, sizeof(decision.lent_cpus));
	error = check_lent_cpus(info, &decision);
	if (error)
		return error;
	corelend_client_decide(client, &decision, nla_data(info->attrs[CORELEND_ATTRIBUTE_REASON]),
			       corelend_lease_expiry());
	return 0;
}

static int narrow(struct genl_info *info)
{
	struct corelend_client *client = find_client(info);
	struct corelend_cpus cpus;

	if (IS_ERR(client))
		return PTR_ERR(client);
	if (lacks(info, CORELEND_ATTRIBUTE_TID) || lacks(info, CORELEND_ATTRIBUTE_CPUS))
		return -EINVAL;
	if (!capable(CAP_SYS_NICE)) {
		GENL_SET_ERR_MSG(info, "CAP_SYS_NICE is needed to restore the mask later");
		return -EPERM;
	}
	nla_memcpy(&cpus, info->attrs[CORELEND_ATTRIBUTE_CPUS], sizeof(cpus));
	return corelend_client_narrow(client, nla_get_u32(info->attrs[CORELEND_ATTRIBUTE_TID]),
				      &cpus, info->extack);
}

static int inspect(struct genl_info *info)
{
	struct corelend_client *client = find_client(info);
	struct corelend_cpus cpus = {};
	struct sk_buff *reply;
	u32 runnable;
	void *header;

	if (IS_ERR(client))
		return PTR_ERR(client);
	runnable = corelend_hold_count_runnable(&client->hold, &client->process, &cpus);
	reply = genlmsg_new(nla_total_size(sizeof(runnable)) + nla_total_size(sizeof(cpus)),
			    GFP_KERNEL);
	header = reply ? genlmsg_put_reply(reply, info, &family, 0, info->genlhdr->cmd) : NULL;
	if (!header || nla_put_u32(reply, CORELEND_ATTRIBUTE_RUNNABLE, runnable) ||
	    nla_put(reply, CORELEND_ATTRIBUTE_CPUS, sizeof(cpus), &cpus)) {
		nlmsg_free(reply);
		GENL_SET_ERR_MSG(info, "out of memory");
		return -ENOMEM;
	}
	genlmsg_end(reply, header);
	return genlmsg_reply(reply, info);
}

static int hold(struct genl_info *info)
{
	struct corelend_client *client = find_client(info);

	if (IS_ERR(client))
		return PTR_ERR(client);
	/* Arms the watchdog, even if the lease has just run out. */
	corelend_lease_expiry();
	return corelend_client_hold(client, info->extack);
}

static int resume(struct genl_info *info)
{
	struct corelend_client *client = find_client(info);

	if (IS_ERR(client))
		return PTR_ERR(client);
	corelend_hold_end(&client->hold);
	return 0;
}

static int release(struct genl_info *info)
{
	struct corelend_client *client = find_client(info);

	if (IS_ERR(client))
		return PTR_ERR(client);
	corelend_lease_release(client, "withdrawn: the client was released");
	return 0;
}

static int lend(struct genl_info *info)
{
	const struct nlattr *pid = info->attrs[CORELEND_ATTRIBUTE_PID];

	if (lacks(info, CORELEND_ATTRIBUTE_CPU))
		return -EINVAL;
	return corelend_loans_set(nla_get_u32(info->attrs[CORELEND_ATTRIBUTE_CPU]),
				  pid ? nla_get_u32(pid) : 0, info->extack);
}

static int publish(struct genl_info *info)
{
	if (lacks(info, CORELEND_ATTRIBUTE_TEXT))
		return -EINVAL;
	corelend_sysfs_set_tasks(nla_data(info->attrs[CORELEND_ATTRIBUTE_TEXT]));
	return 0;
}

static int (*const handlers[CORELEND_COMMAND_COUNT])(struct genl_info *info) = {
	[CORELEND_COMMAND_ACQUIRE] = acquire, [CORELEND_COMMAND_ATTACH] = attach,
	[CORELEND_COMMAND_SAMPLE] = sample,   [CORELEND_COMMAND_DECIDE] = decide,
	[CORELEND_COMMAND_NARROW] = narrow,   [CORELEND_COMMAND_RELEASE] = release,
	[CORELEND_COMMAND_LEND] = lend,	      [CORELEND_COMMAND_PUBLISH] = publish,
	[CORELEND_COMMAND_INSPECT] = inspect, [CORELEND_COMMAND_HOLD] = hold,
	[CORELEND_COMMAND_RESUME] = resume,
};

/* GENL_ADMIN_PERM would settle for CAP_NET_ADMIN. */
static int run_command(struct sk_buff *message, struct genl_info *info)
{
	u8 command = info->genlhdr->cmd;
	int error = -ENOLCK;

	if (!netlink_capable(message, CAP_SYS_ADMIN)) {
		GENL_SET_ERR_MSG(info,
				 "the module needs CAP_SYS_ADMIN in the initial user namespace");
		return -EPERM;
	}
	mutex_lock(&corelend_lease_lock);
	if (command == CORELEND_COMMAND_ACQUIRE || corelend_lease_held_by(info->snd_portid))
		error = handlers[command](info);
	else
		GENL_SET_ERR_MSG(info, "this socket does not hold the lease");
	mutex_unlock(&corelend_lease_lock);
	return error;
}

static const struct genl_ops operations[] = {
	{
		.cmd = CORELEND_COMMAND_ACQUIRE,
		.doit = run_command,
		.policy = acquire_policy,
		.maxattr = LAST_ATTRIBUTE,
	},
	{
		.cmd = CORELEND_COMMAND_ATTACH,
		.doit = run_command,
		.policy = attach_policy,
		.maxattr = LAST_ATTRIBUTE,
	},
	{
		.cmd = CORELEND_COMMAND_SAMPLE,
		.doit = run_command,
		.policy = sample_policy,
		.maxattr = LAST_ATTRIBUTE,
	},
	{
		.cmd = CORELEND_COMMAND_DECIDE,
		.doit = run_command,
		.policy = decide_policy,
		.maxattr = LAST_ATTRIBUTE,
	},
	{
		.cmd = CORELEND_COMMAND_NARROW,
		.doit = run_command,
		.policy = narrow_policy,
		.maxattr = LAST_ATTRIBUTE,
	},
	{
		.cmd = CORELEND_COMMAND_INSPECT,
		.doit = run_command,
		.policy = client_policy,
		.maxattr = LAST_ATTRIBUTE,
	},
	{
		.cmd = CORELEND_COMMAND_HOLD,
		.doit = run_command,
		.policy = client_policy,
		.maxattr = LAST_ATTRIBUTE,
	},
	{
		.cmd = CORELEND_COMMAND_RESUME,
		.doit = run_command,
		.policy = client_policy,
		.maxattr = LAST_ATTRIBUTE,
	},
	{
		.cmd = CORELEND_COMMAND_RELEASE,
		.doit = run_command,
		.policy = client_policy,
		.maxattr = LAST_ATTRIBUTE,
	},
	{
		.cmd = CORELEND_COMMAND_LEND,
		.doit = run_command,
		.policy = lend_policy,
		.maxattr = LAST_ATTRIBUTE,
	},
	{
		.cmd = CORELEND_COMMAND_PUBLISH,
		.doit = run_command,
		.policy = publish_policy,
		.maxattr = LAST_ATTRIBUTE,
	},
};

/* Without netnsok it exists only in the initial network namespace, where a port is one socket. */
static struct genl_family family __ro_after_init = {
	.name = CORELEND_FAMILY_NAME,
	.version = CORELEND_UAPI_VERSION,
	.parallel_ops = true,
	.module = THIS_MODULE,
	.ops = operations,
	.n_ops = ARRAY_SIZE(operations),
};

/**
 * corelend_netlink_init() - start taking commands
 *
 * Return: 0 or a negative errno.
 */
int __init corelend_netlink_init(void)
{
	return genl_register_family(&family);
}

/**
 * corelend_netlink_exit() - stop taking commands, and wait for those under way
 */
void corelend_netlink_exit(void)
{
	genl_unregister_family(&family);
}
