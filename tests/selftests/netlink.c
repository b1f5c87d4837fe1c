// SPDX-License-Identifier: GPL-2.0
/* The commands of <corelend/netlink.h>, message by message, and above all their refusals. */
#include <linux/capability.h>
#include <linux/genetlink.h>
#include <sched.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "tests/selftests/lease_fixture.h"

#define KTHREADD_PID 2

/* A refusal has the errno, and text from the kernel in place of the errno's own. */
#define EXPECT_REFUSAL(error, text, message)                              \
	do {                                                              \
		EXPECT_EQ(error, SEND(message));                          \
		EXPECT_STREQ(text, excerpt(self->netlink.refusal, text)); \
	} while (0)

/* Returns @part if @whole has it, so that a failed comparison shows @whole. */
static const char *excerpt(const char *whole, const char *part)
{
	return strstr(whole, part) ? part : whole;
}

TEST_F(lease, only_the_holder_commands)
{
	struct kernel_netlink first = self->netlink;

	ASSERT_EQ(0, kernel_netlink_open(&self->netlink));
	EXPECT_REFUSAL(-EBUSY, "another agent", ACQUIRE(CORELEND_UAPI_VERSION));
	EXPECT_REFUSAL(-ENOLCK, "lease", BARE(SAMPLE));
	EXPECT_REFUSAL(-ENOLCK, "lease", ATTACH(&self->process.client));

	kernel_netlink_close(&first);
	EXPECT_REFUSAL(-EPROTO, "only version", ACQUIRE(CORELEND_UAPI_VERSION + 1));
	EXPECT_REFUSAL(-EINVAL, "missing", BARE(ACQUIRE));
	EXPECT_STREQ("none", module_file("agent"));
	EXPECT_EQ(0, SEND(ACQUIRE(CORELEND_UAPI_VERSION)));
	EXPECT_EQ(0, SEND(BARE(SAMPLE)));
}

static int drop_capability(int capability)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	if (syscall(SYS_capget, &header, sets))
		return -errno;
	sets[CAP_TO_INDEX(capability)].effective &= ~CAP_TO_MASK(capability);
	return syscall(SYS_capset, &header, sets) ? -errno : 0;
}

TEST_F(lease, nothing_is_narrowed_that_could_not_be_widened)
{
	ASSERT_EQ(0, SEND(ATTACH(&self->process.client)));
	ASSERT_EQ(0, drop_capability(CAP_SYS_NICE));
	EXPECT_REFUSAL(-EPERM, "CAP_SYS_NICE", NARROW(self->pid, 0x1));
	EXPECT_EQ(mask_of(0), mask_of(self->pid));
}

TEST_F(lease, every_command_needs_sys_admin)
{
	ASSERT_EQ(0, drop_capability(CAP_SYS_ADMIN));
	for (int command = CORELEND_COMMAND_ACQUIRE; command < CORELEND_COMMAND_COUNT; command++)
		EXPECT_REFUSAL(-EPERM, "CAP_SYS_ADMIN",
			       kernel_netlink_message(&self->netlink, command));
}

TEST_F(lease, a_user_namespace_grants_nothing)
{
	pid_t child = fork();
	int status;

	if (!child)
		_exit(unshare(CLONE_NEWUSER) ? 0 : -SEND(BARE(SAMPLE)));
	ASSERT_EQ(child, waitpid(child, &status, 0));
	EXPECT_EQ(EPERM, WEXITSTATUS(status));
}

TEST_F(lease, attach_checks_the_process)
{
	struct platform_client client = self->process.client;
	struct nl_msg *message;

	EXPECT_REFUSAL(-EINVAL, "missing", ABOUT(ATTACH, self->pid));
	client.pid = 0;
	EXPECT_REFUSAL(-ERANGE, "range", ATTACH(&client));
	client.pid = INT32_MAX;
	EXPECT_REFUSAL(-ERANGE, "range", ATTACH(&client));
	message = BARE(ATTACH);
	nla_put_u64(message, CORELEND_ATTRIBUTE_PID, self->pid);
	EXPECT_REFUSAL(-EINVAL, "length", message);
	client.pid = getpid();
	EXPECT_REFUSAL(-ESRCH, "pidfd", ATTACH(&client));
	client.pidfd = STDOUT_FILENO;
	EXPECT_REFUSAL(-ESRCH, "pidfd", ATTACH(&client));
	client.pid = KTHREADD_PID;
	client.pidfd = syscall(SYS_pidfd_open, KTHREADD_PID, 0);
	EXPECT_REFUSAL(-EINVAL, "kernel thread", ATTACH(&client));
	client = self->process.client;
	client.uid = -1;
	EXPECT_REFUSAL(-EINVAL, "user", ATTACH(&client));
	client = self->process.client;
	client.owner = -1;
	EXPECT_REFUSAL(-EINVAL, "user", ATTACH(&client));

	EXPECT_REFUSAL(-ENOENT, "not a client", ABOUT(RELEASE, self->pid));
	EXPECT_EQ(0, SEND(ATTACH(&self->process.client)));
	EXPECT_REFUSAL(-EEXIST, "already", ATTACH(&self->process.client));
	EXPECT_EQ(0, SEND(ABOUT(RELEASE, self->pid)));
	EXPECT_STREQ("ENOENT", client_file(&self->process, "reason"));
}

TEST_F(lease, attach_checks_the_channel)
{
	struct corelend_channel *channel = self->process.client.channel;
	struct platform_client client = self->process.client;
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

TEST_F(lease, a_channel_needs_only_its_fixed_part)
{
	const size_t fixed = sizeof(struct corelend_channel_base);
	const size_t sizes[] = { fixed, 64 * sizeof(struct corelend_channel) };
	struct platform_client client = self->process.client;

	for (size_t index = 0; index < ARRAY_SIZE(sizes); index++) {
		int memfd = memfd_create("corelend", MFD_CLOEXEC);
		struct corelend_channel_base *channel;

		ASSERT_EQ(0, ftruncate(memfd, sizes[index]));
		channel = mmap(NULL, sizes[index], PROT_READ | PROT_WRITE, MAP_SHARED, memfd, 0);
		ASSERT_NE(MAP_FAILED, channel);
		close(memfd);
		corelend_header_init(&channel->header);
		/* Sections that the module has never heard of, and that are not even there. */
		memset(channel->header.sections, 0xff, sizeof(channel->header.sections));
		channel->header.slots_used = CORELEND_SLOTS;
		channel->slots[CORELEND_SLOTS - 1].counts.commits = 12;

		/* A new process, since only one that maps the channel is tuned. */
		client.pid = fork();
		ASSERT_LE(0, client.pid);
		if (!client.pid) {
			prctl(PR_SET_PDEATHSIG, SIGKILL);
			_exit(pause());
		}
		client.pidfd = syscall(SYS_pidfd_open, client.pid, 0);
		client.channel = (void *)channel;
		EXPECT_EQ(0, SEND(ATTACH(&client)));
		EXPECT_EQ(0, SEND(BARE(SAMPLE)));
		EXPECT_EQ(fixed / CORELEND_PAGE_SIZE, pinned_pages());
		EXPECT_STREQ("12",
			     client_file(&(struct test_process){ .client = client }, "commits"));
		EXPECT_EQ(0, SEND(with_decision(ABOUT(DECIDE, client.pid),
						CORELEND_KNOB_ATTRIBUTE_THREADS, 3, "any size")));
		EXPECT_EQ(3, channel->decision_page.decision.knobs.threads);
		EXPECT_EQ(0, SEND(ABOUT(RELEASE, client.pid)));
		test_process_end(&(struct test_process){ .client = client });
		close(client.pidfd);
		munmap(channel, sizes[index]);
	}
}

TEST_F(lease, knobs_that_the_module_does_not_know_reach_the_page)
{
	const struct corelend_decision_page *page = &self->process.client.channel->decision_page;

	ASSERT_EQ(0, SEND(ATTACH(&self->process.client)));
	for (int knob = CORELEND_KNOB_ATTRIBUTE_COUNT; knob <= CORELEND_MAX_KNOBS; knob++) {
		uint32_t expected[CORELEND_MAX_KNOBS] = { 0 };

		expected[knob - 1] = UINT32_MAX;
		EXPECT_EQ(0,
			  SEND(with_decision(ABOUT(DECIDE, self->pid), knob, UINT32_MAX, "new")));
		EXPECT_EQ(0, memcmp(&page->decision.knobs, expected, sizeof(expected)));
	}
	EXPECT_STREQ("learned", client_file(&self->process, "dispatch"));
	EXPECT_EQ(0, SEND(ABOUT(RELEASE, self->pid)));
	EXPECT_EQ(0, memcmp(&page->decision.knobs, &(struct corelend_knobs){ 0 },
			    sizeof(struct corelend_knobs)));
}

TEST_F(lease, a_bad_decision_changes_nothing)
{
	const struct corelend_decision_page *page = &self->process.client.channel->decision_page;
	char reason[CORELEND_REASON_SIZE + 1] = { 0 };
	uint32_t sequence;

	EXPECT_REFUSAL(-ENOENT, "not a client", DECIDE(THREADS, 1, "early"));
	ASSERT_EQ(0, SEND(ATTACH(&self->process.client)));
	sequence = page->sequence;

	EXPECT_REFUSAL(-ERANGE, "range", DECIDE(BACKEND, CORELEND_BACKEND_COUNT, "bad"));
	EXPECT_REFUSAL(-ERANGE, "range", DECIDE(BUDGET, CORELEND_MAX_BUDGET + 1, "bad"));
	EXPECT_REFUSAL(-ERANGE, "range", DECIDE(CAPACITY, CORELEND_CAPACITY_COUNT, "bad"));
	EXPECT_REFUSAL(-ERANGE, "range", DECIDE(PLACEMENT, CORELEND_PLACEMENT_COUNT, "bad"));
	EXPECT_REFUSAL(-ERANGE, "range", DECIDE(WORKERS, CORELEND_MAX_CPUS + 1, "bad"));
	EXPECT_REFUSAL(-ERANGE, "range", DECIDE(DISPATCH, UINT32_MAX, "bad"));
	EXPECT_REFUSAL(-EINVAL, "Unknown attribute",
		       with_decision(ABOUT(DECIDE, self->pid), CORELEND_MAX_KNOBS + 1, 0, "bad"));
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
	EXPECT_STREQ(reason + 1, client_file(&self->process, "reason"));
	EXPECT_EQ(0, SEND(DECIDE(THREADS, 1, "3\u00d7 faster")));
	EXPECT_EQ(sequence + 4, page->sequence);
}

TEST_F(lease, narrow_only_narrows_the_clients_threads)
{
	pid_t thread = test_process_request(&self->process, REQUEST_START_THREAD);
	pid_t child = test_process_request(&self->process, REQUEST_START_CHILD);
	unsigned long everything = mask_of(self->pid);

	ASSERT_EQ(0, SEND(ATTACH(&self->process.client)));
	EXPECT_EQ(0, SEND(NARROW(thread, 0x6)));
	EXPECT_EQ(0x6, mask_of(thread));
	EXPECT_EQ(0, SEND(NARROW(thread, 0xd)));
	EXPECT_EQ(0x4, mask_of(thread));
	EXPECT_REFUSAL(-EINVAL, "none of those", NARROW(thread, 0x3));
	EXPECT_EQ(0x4, mask_of(thread));

	EXPECT_REFUSAL(-ESRCH, "no such thread", NARROW(child, 0x1));
	EXPECT_REFUSAL(-ESRCH, "no such thread", NARROW(getpid(), 0x1));
	EXPECT_REFUSAL(-ESRCH, "no such thread", NARROW(KTHREADD_PID, 0x1));
	test_process_request(&self->process, REQUEST_EXEC);
	EXPECT_REFUSAL(-ESRCH, "no such thread", NARROW(self->pid, 0x1));
	EXPECT_EQ(everything, mask_of(self->pid));
}

TEST_F(lease, exec_before_attach_is_noticed)
{
	test_process_request(&self->process, REQUEST_EXEC);
	ASSERT_EQ(0, SEND(ATTACH(&self->process.client)));
	EXPECT_REFUSAL(-ESRCH, "no such thread", NARROW(self->pid, 0x1));
	EXPECT_EQ(0, SEND(DECIDE(THREADS, 1, "late")));
	EXPECT_NE(NULL, strstr(client_file(&self->process, "reason"), "not tuned"));
}

TEST_F(lease, rmmod_withdraws_decisions)
{
	const struct corelend_decision_page *page = &self->process.client.channel->decision_page;

	ASSERT_EQ(0, SEND(ATTACH(&self->process.client)));
	ASSERT_EQ(0, SEND(DECIDE(THREADS, 1, "for now")));
	ASSERT_EQ(0, module_unload());
	EXPECT_EQ(0, page->decision.knobs.threads);
	EXPECT_EQ(0, page->expiry_ns);
	EXPECT_STREQ("ENOENT", module_file("agent"));
	ASSERT_EQ(0, module_load(""));
}

static struct nl_msg *any_request(FIXTURE_DATA(lease) * self)
{
	switch (random_below(CORELEND_COMMAND_COUNT + 2)) {
	case CORELEND_COMMAND_ACQUIRE:
		return ACQUIRE(CORELEND_UAPI_VERSION);
	case CORELEND_COMMAND_ATTACH:
		return ATTACH(&self->process.client);
	case CORELEND_COMMAND_SAMPLE:
		return ABOUT(SAMPLE, self->pid);
	case CORELEND_COMMAND_NARROW:
		return NARROW(self->pid, ~0ULL);
	case CORELEND_COMMAND_RELEASE:
		return ABOUT(RELEASE, self->pid);
	default:
		return with_cpus(DECIDE(BACKEND, CORELEND_BACKEND_NOREC, "a trial"), 0);
	}
}

/* Corrupts the attributes. The headers before them are netlink's to check, and not the module's. */
static void corrupt(struct nl_msg *message)
{
	struct nlmsghdr *header = nlmsg_hdr(message);
	uint8_t *attributes = (uint8_t *)nlmsg_data(header) + GENL_HDRLEN, junk[200];
	size_t size = nlmsg_datalen(header) - GENL_HDRLEN;
	/*
	 * Headers and small numbers lie near the start, and a mask of CPUs fills most of the rest.
	 */
	size_t place = random_below(random_below(2) ? size : MIN(size, 40));

	switch (size ? random_below(5) : 0) {
	case 0:
		fill_randomly(junk, sizeof(junk));
		nla_put(message, random_below(CORELEND_ATTRIBUTE_COUNT + 2),
			random_below(2) ? sizeof(uint32_t) : random_below(sizeof(junk)), junk);
		break;
	case 1:
		header->nlmsg_len -= size - place;
		break;
	case 2:
		attributes[place] = random();
		break;
	default:
		attributes[place] ^= 1 << random_below(8);
	}
}

TEST_F_TIMEOUT(lease, malformed_requests_are_refused_with_text_or_are_valid, STRESS_SECONDS)
{
	const struct corelend_decision_page *page = &self->process.client.channel->decision_page;
	unsigned int requests = stress_count(1000, 20000), refusals = 0;
	unsigned long own_mask = mask_of(0);

	for (unsigned int count = 0; count < requests; count++) {
		struct nl_msg *message = any_request(self);
		struct corelend_decision_page before;
		int error = SEND(ATTACH(&self->process.client));

		ASSERT_TRUE(!error || error == -EEXIST);
		/* A stall would change the page too. */
		SEND(BARE(SAMPLE));
		before = *page;
		do
			corrupt(message);
		while (!random_below(3));
		error = SEND(message);
		refusals += !!error;
		if (error) {
			ASSERT_STRNE(strerror(-error), self->netlink.refusal);
			ASSERT_NE(-EBADMSG, error);
			ASSERT_EQ(before.sequence, page->sequence);
		}
		ASSERT_LT(page->decision.knobs.backend, CORELEND_BACKEND_COUNT);
		ASSERT_LE(page->decision.knobs.budget, CORELEND_MAX_BUDGET);
		ASSERT_LT(page->decision.knobs.capacity, CORELEND_CAPACITY_COUNT);
		ASSERT_LT(page->decision.knobs.placement, CORELEND_PLACEMENT_COUNT);
		ASSERT_LT(page->decision.knobs.dispatch, CORELEND_DISPATCH_COUNT);
	}
	EXPECT_GT(refusals, requests / 2);
	EXPECT_LT(refusals, requests);
	EXPECT_EQ(own_mask, mask_of(0));
}

TEST_HARNESS_MAIN
