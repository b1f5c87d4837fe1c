// SPDX-License-Identifier: GPL-2.0
/* No decision outlives the agent's attention, and the next agent starts afresh. */
#include <signal.h>

#include "tests/selftests/attached.h"

#define LEASE_NS (CORELEND_LEASE_MS * 1000000ULL)
#define POLL_US 10000

static uint64_t expiry_of(const struct test_process *process)
{
	return __atomic_load_n(&process->client.channel->decision_page.expiry_ns, __ATOMIC_RELAXED);
}

TEST_F(attached, closing_withdraws_and_forgets)
{
	const struct corelend_decision_page *page = &CLIENT->channel->decision_page;
	struct platform second;
	uint32_t sequence;

	ASSERT_EQ(0, PLATFORM(apply, CLIENT, &tuned, "a trial"));
	EXPECT_TRUE(page_holds(&self->process, &tuned));
	EXPECT_EQ(-EBUSY, platform_open_kernel(&second));
	EXPECT_EQ(0, access(CORELEND_MAP_DIRECTORY "/tasks", F_OK));
	EXPECT_GT(pinned_pages(), 0);
	EXPECT_EQ(-EWOULDBLOCK, module_unload());

	PLATFORM(close);
	EXPECT_TRUE(withdrawn(&self->process));
	EXPECT_STREQ("none", module_file("agent"));
	EXPECT_STREQ("ENOENT", client_file(&self->process, "reason"));
	EXPECT_NE(0, access(CORELEND_MAP_DIRECTORY, F_OK));

	/* A program that saw a sequence from one agent must not see it again from the next. */
	sequence = page->sequence;
	ASSERT_EQ(0, platform_open_kernel(&self->platform));
	ASSERT_EQ(0, PLATFORM(attach, CLIENT));
	ASSERT_EQ(0, PLATFORM(apply, CLIENT, &tuned, "taken over"));
	EXPECT_GT(page->sequence, sequence);
}

TEST_F(attached, a_killed_agent_leaves_empty_maps)
{
	struct corelend_task_key key = { CLIENT->pid, 0 };
	struct corelend_decision_record record;
	pid_t agent;
	int status;

	PLATFORM(close);
	agent = fork();
	if (!agent) {
		if (!platform_open_kernel(&self->platform) && !PLATFORM(attach, CLIENT) &&
		    !PLATFORM(apply, CLIENT, &tuned, "a trial") && PLATFORM(sample, self->cpus) > 0)
			raise(SIGKILL);
		_exit(1);
	}
	ASSERT_EQ(agent, waitpid(agent, &status, 0));
	ASSERT_TRUE(WIFSIGNALED(status));

	EXPECT_TRUE(withdrawn(&self->process));
	EXPECT_STREQ("none", module_file("agent"));
	EXPECT_EQ(-ENOENT, map_look_up("decisions", &CLIENT->pid, &record));
	EXPECT_EQ(-ENOENT, map_look_up("tasks", &key, self->tasks));

	ASSERT_EQ(0, platform_open_kernel(&self->platform));
	ASSERT_EQ(0, PLATFORM(attach, CLIENT));
	EXPECT_EQ(0, map_look_up("decisions", &CLIENT->pid, &record));
}

TEST_F(attached, a_stall_withdraws_and_is_reported_once)
{
	struct corelend_decision_record record;
	uint64_t before_ns, expiry_ns;

	ASSERT_EQ(0, PLATFORM(apply, CLIENT, &tuned, "a trial"));
	before_ns = now_ns();
	ASSERT_LT(0, PLATFORM(sample, self->cpus));
	expiry_ns = expiry_of(&self->process);
	EXPECT_GE(expiry_ns, before_ns + LEASE_NS);
	EXPECT_LE(expiry_ns, now_ns() + LEASE_NS);

	while (expiry_of(&self->process))
		usleep(POLL_US);
	EXPECT_GE(now_ns(), expiry_ns);
	EXPECT_EQ(-ETIME, PLATFORM(sample, self->cpus));
	EXPECT_TRUE(withdrawn(&self->process));
	ASSERT_EQ(0, map_look_up("decisions", &CLIENT->pid, &record));
	EXPECT_EQ(0, record.decision.knobs.threads);
	EXPECT_STREQ("withdrawn: the agent stalled", record.reason);

	EXPECT_LT(0, PLATFORM(sample, self->cpus));
	EXPECT_EQ(0, PLATFORM(apply, CLIENT, &tuned, "again"));
	EXPECT_TRUE(page_holds(&self->process, &tuned));
	EXPECT_GT(expiry_of(&self->process), expiry_ns);
}

TEST_F(attached, a_stall_is_not_blamed_for_a_later_client)
{
	ASSERT_EQ(0, PLATFORM(apply, CLIENT, &tuned, "a trial"));
	while (expiry_of(&self->process))
		usleep(POLL_US);
	PLATFORM(release, CLIENT);
	ASSERT_EQ(0, PLATFORM(attach, CLIENT));
	EXPECT_LT(0, PLATFORM(sample, self->cpus));
}

TEST_F(attached, a_stall_releases_the_perf_events)
{
	ASSERT_EQ(0, count_page_faults(self));
	test_process_claim(&self->process, 1, CLIENT->pid, 0);
	ASSERT_EQ(0, PLATFORM(apply, CLIENT, &in_hardware, "a trial"));
	ASSERT_EQ(2, sample_tasks(self, CLIENT));
	test_process_request(&self->process, REQUEST_TOUCH_PAGES);
	while (expiry_of(&self->process))
		usleep(POLL_US);
	/* No sample comes between the two decisions, so events that were kept would count on. */
	ASSERT_EQ(0, PLATFORM(apply, CLIENT, &in_hardware, "again"));
	ASSERT_EQ(2, sample_tasks(self, CLIENT));
	EXPECT_NE(0, self->tasks[1].hardware.available);
	EXPECT_LT(self->tasks[1].hardware.starts, PAGES_TO_TOUCH);
}

TEST_F(attached, silence_without_clients_is_no_stall)
{
	uint64_t expiry_ns;

	ASSERT_LT(0, PLATFORM(sample, self->cpus));
	expiry_ns = expiry_of(&self->process);
	PLATFORM(release, CLIENT);
	/* A timer of this length may be a quarter of a second late. */
	while (now_ns() < expiry_ns + LEASE_NS / 4)
		usleep(POLL_US);
	EXPECT_LT(0, PLATFORM(sample, self->cpus));
}

/* A test of suspend that goes as far as to freeze every task, and waits there. */
TEST_F(attached, a_suspend_is_no_stall)
{
	uint64_t before_ns;

	ASSERT_TRUE(write_file("/sys/power/pm_test", "freezer"));
	ASSERT_TRUE(write_file("/sys/module/suspend/parameters/pm_test_delay", "3"));
	ASSERT_LT(0, PLATFORM(sample, self->cpus));
	ASSERT_EQ(0, PLATFORM(apply, CLIENT, &tuned, "a trial"));
	before_ns = now_ns();
	ASSERT_TRUE(write_file("/sys/power/state", "freeze"));
	EXPECT_GT(now_ns() - before_ns, LEASE_NS);

	EXPECT_TRUE(page_holds(&self->process, &tuned));
	EXPECT_GT(expiry_of(&self->process), now_ns());
	EXPECT_LT(0, PLATFORM(sample, self->cpus));
	/* A stall after it is one again. */
	while (expiry_of(&self->process))
		usleep(POLL_US);
	EXPECT_EQ(-ETIME, PLATFORM(sample, self->cpus));
}

TEST_HARNESS_MAIN
