/* SPDX-License-Identifier: GPL-2.0 */
/* The fixture "lease": the lease on a bare socket, which does not keep the module loaded. */
#ifndef CORELEND_SELFTESTS_LEASE_FIXTURE_H
#define CORELEND_SELFTESTS_LEASE_FIXTURE_H

#include <kselftest_harness.h>

#include "agent/platform/kernel_netlink.h"
#include "tests/selftests/test_process.h"

FIXTURE(lease)
{
	struct kernel_netlink netlink;
	struct test_process process;
	pid_t pid;
};

#define SEND(message) kernel_netlink_request(&self->netlink, message)
#define BARE(command) kernel_netlink_message(&self->netlink, CORELEND_COMMAND_##command)
#define ABOUT(command, pid) with_u32(BARE(command), CORELEND_ATTRIBUTE_PID, pid)
#define ACQUIRE(version) with_u32(BARE(ACQUIRE), CORELEND_ATTRIBUTE_VERSION, version)
#define ATTACH(client) with_client(BARE(ATTACH), client)
#define DECIDE(knob, value, reason) \
	with_decision(ABOUT(DECIDE, self->pid), CORELEND_KNOB_ATTRIBUTE_##knob, value, reason)
#define NARROW(tid, cpus) \
	with_cpus(with_u32(ABOUT(NARROW, self->pid), CORELEND_ATTRIBUTE_TID, tid), cpus)

static inline struct nl_msg *with_u32(struct nl_msg *message, int attribute, uint32_t value)
{
	nla_put_u32(message, attribute, value);
	return message;
}

static inline struct nl_msg *with_cpus(struct nl_msg *message, uint64_t first_word)
{
	struct corelend_cpus cpus = { { first_word } };

	nla_put(message, CORELEND_ATTRIBUTE_CPUS, sizeof(cpus), &cpus);
	return message;
}

static inline struct nl_msg *with_client(struct nl_msg *message,
					 const struct platform_client *client)
{
	nla_put_u32(message, CORELEND_ATTRIBUTE_PID, client->pid);
	nla_put_s32(message, CORELEND_ATTRIBUTE_PIDFD, client->pidfd);
	nla_put_u32(message, CORELEND_ATTRIBUTE_UID, client->uid);
	nla_put_u32(message, CORELEND_ATTRIBUTE_QUOTA_UID, client->owner);
	nla_put_u64(message, CORELEND_ATTRIBUTE_CHANNEL, (uintptr_t)client->channel);
	return message;
}

static inline struct nl_msg *with_decision(struct nl_msg *message, int knob, uint32_t value,
					   const char *reason)
{
	struct nlattr *knobs = nla_nest_start(message, CORELEND_ATTRIBUTE_KNOBS | NLA_F_NESTED);

	nla_put_u32(message, knob, value);
	nla_nest_end(message, knobs);
	if (reason)
		nla_put_string(message, CORELEND_ATTRIBUTE_REASON, reason);
	return message;
}

FIXTURE_SETUP(lease)
{
	ASSERT_EQ(0, module_load(""));
	test_process_start(&self->process, 0);
	self->pid = self->process.client.pid;
	ASSERT_EQ(0, kernel_netlink_open(&self->netlink));
	ASSERT_EQ(0, SEND(ACQUIRE(CORELEND_UAPI_VERSION)));
}

FIXTURE_TEARDOWN(lease)
{
	test_process_end(&self->process);
	kernel_netlink_close(&self->netlink);
	EXPECT_EQ(0, module_unload());
	EXPECT_EQ(0, pinned_pages());
}

#endif
