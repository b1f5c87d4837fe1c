// SPDX-License-Identifier: GPL-2.0
/* The commands of <corelend/netlink.h>, message by message, and above all their refusals. */
#include <kselftest_harness.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/syscall.h>

#include "agent/platform/kernel_netlink.h"
#include "tests/selftests/subject.h"

#define KTHREADD_PID 2

FIXTURE(holder)
{
	struct kernel_netlink netlink;
	struct subject subject;
	pid_t pid;
};

/* A refusal has the errno, and text from the kernel in place of the errno's own. */
#define EXPECT_REFUSAL(error, text, message)                              \
	do {                                                              \
		EXPECT_EQ(error, SEND(message));                          \
		EXPECT_STREQ(text, excerpt(self->netlink.refusal, text)); \
	} while (0)

#define SEND(message) kernel_netlink_request(&self->netlink, message)
#define BARE(command) kernel_netlink_message(&self->netlink, CORELEND_COMMAND_##command)
#define ABOUT(command, pid) with_u32(BARE(command), CORELEND_ATTRIBUTE_PID, pid)
#define ACQUIRE(version) with_u32(BARE(ACQUIRE), CORELEND_ATTRIBUTE_VERSION, version)
#define ATTACH(client) with_client(BARE(ATTACH), client)
#define DECIDE(knob, value, reason) \
	with_decision(ABOUT(DECIDE, self->pid), CORELEND_KNOB_ATTRIBUTE_##knob, value, reason)
#define NARROW(tid, cpus) \
	with_cpus(with_u32(ABOUT(NARROW, self->pid), CORELEND_ATTRIBUTE_TID, tid), cpus)

/* Returns @part if @whole has it, so that a failed comparison shows @whole. */
static const char *excerpt(const char *whole, const char *part)
{
	return strstr(whole, part) ? part : whole;
}

static struct nl_msg *with_u32(struct nl_msg *message, int attribute, uint32_t value)
{
	nla_put_u32(message, attribute, value);
	return message;
}

static struct nl_msg *with_cpus(struct nl_msg *message, uint64_t first_word)
{
	struct corelend_cpus cpus = { { first_word } };

	nla_put(message, CORELEND_ATTRIBUTE_CPUS, sizeof(cpus), &cpus);
	return message;
}

static struct nl_msg *with_client(struct nl_msg *message, const struct platform_client *client)
{
	nla_put_u32(message, CORELEND_ATTRIBUTE_PID, client->pid);
	nla_put_s32(message, CORELEND_ATTRIBUTE_PIDFD, client->pidfd);
	nla_put_u32(message, CORELEND_ATTRIBUTE_UID, client->uid);
	nla_put_u64(message, CORELEND_ATTRIBUTE_CHANNEL, (uintptr_t)client->channel);
	return message;
}

static struct nl_msg *with_decision(struct nl_msg *message, int knob, uint32_t value,
				    const char *reason)
{
	struct nlattr *knobs = nla_nest_start(message, CORELEND_ATTRIBUTE_KNOBS | NLA_F_NESTED);

	nla_put_u32(message, knob, value);
	nla_nest_end(message, knobs);
	if (reason)
		nla_put_string(message, CORELEND_ATTRIBUTE_REASON, reason);
	return message;
}

static unsigned long mask_of(pid_t tid)
{
	unsigned long mask = 0;

	syscall(SYS_sched_getaffinity, tid, sizeof(mask), &mask);
	return mask;
}

FIXTURE_SETUP(holder)
{
	ASSERT_EQ(0, module_load(""));
	subject_start(&self->subject, 0);
	self->pid = self->subject.client.pid;
	ASSERT_EQ(0, kernel_netlink_open(&self->netlink));
	ASSERT_EQ(0, SEND(ACQUIRE(CORELEND_UAPI_VERSION)));
}

FIXTURE_TEARDOWN(holder)
{
	subject_end(&self->subject);
	kernel_netlink_close(&self->netlink);
	EXPECT_EQ(0, module_unload());
	EXPECT_EQ(0, pinned_pages());
}

TEST_F(holder, only_the_holder_commands)
{
	struct kernel_netlink first = self->netlink;

	ASSERT_EQ(0, kernel_netlink_open(&self->netlink));
	EXPECT_REFUSAL(-EBUSY, "another agent", ACQUIRE(CORELEND_UAPI_VERSION));
	EXPECT_REFUSAL(-ENOLCK, "lease", BARE(SAMPLE));
	EXPECT_REFUSAL(-ENOLCK, "lease", ATTACH(&self->subject.client));

	kernel_netlink_close(&first);
	EXPECT_REFUSAL(-EPROTO, "only version", ACQUIRE(CORELEND_UAPI_VERSION + 1));
	EXPECT_REFUSAL(-EINVAL, "missing", BARE(ACQUIRE));
	EXPECT_STREQ("none", module_file("agent"));
	EXPECT_EQ(0, SEND(ACQUIRE(CORELEND_UAPI_VERSION)));
	EXPECT_EQ(0, SEND(BARE(SAMPLE)));
}

TEST_F(holder, every_command_needs_sys_admin)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	ASSERT_EQ(0, syscall(SYS_capget, &header, sets));
	sets[0].effective &= ~CAP_TO_MASK(CAP_SYS_ADMIN);
	ASSERT_EQ(0, syscall(SYS_capset, &header, sets));
	for (int command = CORELEND_COMMAND_ACQUIRE; command < CORELEND_COMMAND_COUNT; command++)
		EXPECT_REFUSAL(-EPERM, "CAP_SYS_ADMIN",
			       kernel_netlink_message(&self->netlink, command));
}

TEST_F(holder, a_user_namespace_grants_nothing)
{
	pid_t child = fork();
	int status;

	if (!child)
		_exit(unshare(CLONE_NEWUSER) ? 0 : -SEND(BARE(SAMPLE)));
	ASSERT_EQ(child, waitpid(child, &status, 0));
	EXPECT_EQ(EPERM, WEXITSTATUS(status));
}

TEST_F(holder, attach_checks_the_process)
{
	struct platform_client client = self->subject.client;

	EXPECT_REFUSAL(-EINVAL, "missing", ABOUT(ATTACH, self->pid));
	client.pid = 0;
	EXPECT_REFUSAL(-ERANGE, "number", ATTACH(&client));
	client.pid = getpid();
	EXPECT_REFUSAL(-ESRCH, "pidfd", ATTACH(&client));
	client.pidfd = STDOUT_FILENO;
	EXPECT_REFUSAL(-ESRCH, "pidfd", ATTACH(&client));
	client.pid = KTHREADD_PID;
	client.pidfd = syscall(SYS_pidfd_open, KTHREADD_PID, 0);
	EXPECT_REFUSAL(-EINVAL, "kernel thread", ATTACH(&client));
	client = self->subject.client;
	client.uid = -1;
	EXPECT_REFUSAL(-EINVAL, "user", ATTACH(&client));

	EXPECT_REFUSAL(-ENOENT, "not a client", ABOUT(RELEASE, self->pid));
	EXPECT_EQ(0, SEND(ATTACH(&self->subject.client)));
	EXPECT_REFUSAL(-EEXIST, "already", ATTACH(&self->subject.client));
	EXPECT_EQ(0, SEND(ABOUT(RELEASE, self->pid)));
	EXPECT_STREQ("ENOENT", client_file(&self->subject, "reason"));
}

TEST_F(holder, attach_checks_the_channel)
{
	struct corelend_channel *channel = self->subject.client.channel;
	struct platform_client client = self->subject.client;
	static struct corelend_channel unshared;

	client.channel = NULL;
	EXPECT_REFUSAL(-EFAULT, "shared mapping", ATTACH(&client));
	client.channel = &unshared;
	EXPECT_REFUSAL(-EFAULT, "shared mapping", ATTACH(&client));
	client.channel = (void *)&channel->header.version;
	EXPECT_REFUSAL(-EFAULT, "pinned", ATTACH(&client));

	client.channel = channel;
	channel->header.version++;
	EXPECT_REFUSAL(-EPROTO, "version", ATTACH(&client));
	channel->header.version--;
	ASSERT_EQ(0, munmap(channel->slots, CORELEND_PAGE_SIZE));
	EXPECT_REFUSAL(-EFAULT, "pinned", ATTACH(&client));
}

TEST_F(holder, a_bad_decision_changes_nothing)
{
	const struct corelend_decision_page *page = &self->subject.client.channel->decision_page;
	char reason[CORELEND_REASON_SIZE + 1] = { 0 };
	uint32_t sequence;

	EXPECT_REFUSAL(-ENOENT, "not a client", DECIDE(THREADS, 1, "early"));
	ASSERT_EQ(0, SEND(ATTACH(&self->subject.client)));
	sequence = page->sequence;

	EXPECT_REFUSAL(-ERANGE, "range", DECIDE(BACKEND, CORELEND_BACKEND_COUNT, "bad"));
	EXPECT_REFUSAL(-ERANGE, "range", DECIDE(BUDGET, CORELEND_MAX_BUDGET + 1, "bad"));
	EXPECT_REFUSAL(-ERANGE, "range", DECIDE(CAPACITY, CORELEND_CAPACITY_COUNT, "bad"));
	EXPECT_REFUSAL(-ERANGE, "range", DECIDE(PLACEMENT, CORELEND_PLACEMENT_COUNT, "bad"));
	EXPECT_REFUSAL(-ERANGE, "range", DECIDE(WORKERS, CORELEND_MAX_CPUS + 1, "bad"));
	EXPECT_REFUSAL(-ERANGE, "range", DECIDE(DISPATCH, UINT32_MAX, "bad"));
	EXPECT_REFUSAL(-EINVAL, "Unknown attribute", DECIDE(COUNT, 0, "bad"));
	EXPECT_REFUSAL(-EINVAL, "Unsupported attribute",
		       with_u32(DECIDE(THREADS, 1, "bad"), CORELEND_ATTRIBUTE_TID, 1));
	EXPECT_REFUSAL(-EINVAL, "Unsupported attribute", ABOUT(SAMPLE, self->pid));

	EXPECT_REFUSAL(-EINVAL, "does not exist", with_cpus(DECIDE(WORKERS, 1, "bad"), 1ULL << 63));
	EXPECT_REFUSAL(-EINVAL, "more CPUs", with_cpus(DECIDE(WORKERS, 1, "bad"), 0x3));
	EXPECT_REFUSAL(-ERANGE, "range",
		       with_u32(DECIDE(WORKERS, 1, "bad"), CORELEND_ATTRIBUTE_CPUS, 1));

	EXPECT_REFUSAL(-EINVAL, "missing", DECIDE(THREADS, 1, NULL));
	EXPECT_REFUSAL(-EINVAL, "one line", DECIDE(THREADS, 1, ""));
	EXPECT_REFUSAL(-EINVAL, "one line", DECIDE(THREADS, 1, "two\nlines"));
	memset(reason, 'x', CORELEND_REASON_SIZE);
	EXPECT_REFUSAL(-EINVAL, "policy", DECIDE(THREADS, 1, reason));
	EXPECT_EQ(sequence, page->sequence);

	EXPECT_EQ(0, SEND(DECIDE(THREADS, 1, reason + 1)));
	EXPECT_STREQ(reason + 1, client_file(&self->subject, "reason"));
	EXPECT_EQ(0, SEND(DECIDE(THREADS, 1, "3\u00d7 faster")));
	EXPECT_EQ(sequence + 4, page->sequence);
}

TEST_F(holder, narrow_only_narrows_the_clients_threads)
{
	pid_t thread = subject_order(&self->subject, ORDER_START_THREAD);
	pid_t child = subject_order(&self->subject, ORDER_START_CHILD);
	unsigned long everything = mask_of(self->pid);

	ASSERT_EQ(0, SEND(ATTACH(&self->subject.client)));
	EXPECT_EQ(0, SEND(NARROW(thread, 0x6)));
	EXPECT_EQ(0x6, mask_of(thread));
	EXPECT_EQ(0, SEND(NARROW(thread, 0xd)));
	EXPECT_EQ(0x4, mask_of(thread));
	EXPECT_REFUSAL(-EINVAL, "none of those", NARROW(thread, 0x3));
	EXPECT_EQ(0x4, mask_of(thread));

	EXPECT_REFUSAL(-ESRCH, "no such thread", NARROW(child, 0x1));
	EXPECT_REFUSAL(-ESRCH, "no such thread", NARROW(getpid(), 0x1));
	EXPECT_REFUSAL(-ESRCH, "no such thread", NARROW(KTHREADD_PID, 0x1));
	subject_order(&self->subject, ORDER_EXEC);
	EXPECT_REFUSAL(-ESRCH, "no such thread", NARROW(self->pid, 0x1));
	EXPECT_EQ(everything, mask_of(self->pid));
}

TEST_F(holder, exec_before_attach_is_noticed)
{
	subject_order(&self->subject, ORDER_EXEC);
	ASSERT_EQ(0, SEND(ATTACH(&self->subject.client)));
	EXPECT_REFUSAL(-ESRCH, "no such thread", NARROW(self->pid, 0x1));
	EXPECT_EQ(0, SEND(DECIDE(THREADS, 1, "late")));
	EXPECT_NE(NULL, strstr(client_file(&self->subject, "reason"), "not steered"));
}

TEST_F(holder, rmmod_withdraws_decisions)
{
	const struct corelend_decision_page *page = &self->subject.client.channel->decision_page;

	ASSERT_EQ(0, SEND(ATTACH(&self->subject.client)));
	ASSERT_EQ(0, SEND(DECIDE(THREADS, 1, "for now")));
	ASSERT_EQ(0, module_unload());
	EXPECT_EQ(0, page->decision.knobs.threads);
	EXPECT_EQ(0, page->expiry_ns);
	EXPECT_STREQ("ENOENT", module_file("agent"));
	ASSERT_EQ(0, module_load(""));
}

TEST_HARNESS_MAIN
