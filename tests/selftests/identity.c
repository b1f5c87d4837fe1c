// SPDX-License-Identifier: GPL-2.0
/* Nothing but the program that was attached is sampled or tuned, whatever takes its number. */
#include <sched.h>
#include <sys/syscall.h>

#include "tests/selftests/attached.h"

/* More than the module searches. */
#define MANY_MAPPINGS 1500

static const struct corelend_cpus first_cpu = { { 1 } };

/* The heir even maps the channel, since the test forks it. */
TEST_F(attached, a_reused_number_is_not_the_client)
{
	unsigned long everything = mask_of(0);
	struct test_process heir;
	char last[16];

	test_process_claim(&self->process, 1, CLIENT->pid, 0);
	ASSERT_EQ(0, PLATFORM(apply, CLIENT, &tuned, "a trial"));
	test_process_end(&self->process);
	snprintf(last, sizeof(last), "%d", CLIENT->pid - 1);
	/* A kernel thread may get there first. */
	do {
		ASSERT_TRUE(write_file("/proc/sys/kernel/ns_last_pid", last));
		test_process_start(&heir, 0);
	} while (heir.client.pid != CLIENT->pid && (test_process_end(&heir), true));

	ASSERT_EQ(2, sample_tasks(self, CLIENT));
	EXPECT_EQ(0, self->tasks[1].tid);
	EXPECT_TRUE(withdrawn(&self->process));
	EXPECT_EQ(-ESRCH, PLATFORM(narrow, CLIENT, CLIENT->pid, &first_cpu));
	EXPECT_EQ(everything, mask_of(heir.client.pid));
	EXPECT_STREQ("", client_file(&self->process, "cpus"));

	PLATFORM(release, CLIENT);
	EXPECT_EQ(-ESRCH, PLATFORM(attach, CLIENT));
	EXPECT_EQ(0, PLATFORM(attach, &heir.client));
	EXPECT_EQ(0, PLATFORM(narrow, &heir.client, heir.client.pid, &first_cpu));
	test_process_end(&heir);
}

TEST_F(attached, a_forked_child_is_not_its_parent)
{
	pid_t child = test_process_request(&self->process, REQUEST_START_CHILD);

	test_process_claim(&self->process, 1, child, 0);
	ASSERT_EQ(0, PLATFORM(apply, CLIENT, &tuned, "a trial"));
	ASSERT_EQ(2, sample_tasks(self, CLIENT));
	EXPECT_EQ(0, self->tasks[1].tid);
	EXPECT_EQ(-ESRCH, PLATFORM(narrow, CLIENT, child, &first_cpu));
	EXPECT_TRUE(page_holds(&self->process, &tuned));
}

TEST_F(attached, a_setuid_program_is_neither_counted_nor_tuned)
{
	unsigned long everything = mask_of(0);

	ASSERT_EQ(0, count_page_faults(self));
	test_process_claim(&self->process, 1, CLIENT->pid, 0);
	ASSERT_EQ(0, PLATFORM(apply, CLIENT, &in_hardware, "a trial"));
	ASSERT_EQ(2, sample_tasks(self, CLIENT));
	ASSERT_NE(0, self->tasks[1].hardware.available);

	/* NOLINTNEXTLINE(cert-env33-c) */
	ASSERT_EQ(0, system("install --mode=4755 /bin/sh " SETUID_SHELL));
	EXPECT_EQ(0,
		  memcmp("root",
			 &(pid_t){ test_process_request(&self->process, REQUEST_EXEC_SETUID) }, 4));
	unlink(SETUID_SHELL);
	/* Even before a sample has told the module of it. */
	EXPECT_EQ(-ESRCH, PLATFORM(narrow, CLIENT, CLIENT->pid, &first_cpu));
	EXPECT_EQ(everything, mask_of(CLIENT->pid));
	EXPECT_STREQ("", client_file(&self->process, "cpus"));
	ASSERT_EQ(2, sample_tasks(self, CLIENT));
	EXPECT_EQ(0, self->tasks[1].tid);
	EXPECT_EQ(0, self->tasks[1].hardware.available);
	EXPECT_TRUE(withdrawn(&self->process));
}

TEST_F(attached, a_program_outlives_its_main_thread)
{
	pid_t thread = test_process_request(&self->process, REQUEST_START_THREAD);

	test_process_claim(&self->process, 1, CLIENT->pid, 0);
	test_process_claim(&self->process, 2, thread, 0);
	ASSERT_EQ(0, PLATFORM(apply, CLIENT, &tuned, "a trial"));
	test_process_request(&self->process, REQUEST_END_MAIN_THREAD);
	do {
		ASSERT_EQ(3, sample_tasks(self, CLIENT));
	} while (self->tasks[1].tid);
	EXPECT_EQ(thread, self->tasks[2].tid);
	EXPECT_TRUE(page_holds(&self->process, &tuned));

	PLATFORM(release, CLIENT);
	ASSERT_EQ(0, PLATFORM(attach, CLIENT));
	EXPECT_EQ(0, PLATFORM(narrow, CLIENT, thread, &first_cpu));
}

/* The search for a client's mapping is short, and later ones do not hide it. */
TEST_F(attached, a_program_with_many_children_that_map_its_channel_is_tuned)
{
	for (int count = 0; count < MANY_MAPPINGS; count++)
		ASSERT_NE(MAP_FAILED,
			  mremap(CLIENT->channel, 0, CORELEND_PAGE_SIZE, MREMAP_MAYMOVE));
	PLATFORM(release, CLIENT);
	ASSERT_EQ(0, PLATFORM(attach, CLIENT));
	EXPECT_EQ(0, PLATFORM(narrow, CLIENT, CLIENT->pid, &first_cpu));
}

static bool steers_by_its_own_numbers(FIXTURE_DATA(attached) * self)
{
	pid_t outsider = CLIENT->pid;

	test_process_start(&self->process, 0);
	test_process_claim(&self->process, 1, CLIENT->pid, 0);
	return CLIENT->pid == 2 && !platform_open_kernel(&self->platform) &&
	       !PLATFORM(attach, CLIENT) && sample_tasks(self, CLIENT) == 2 &&
	       self->tasks[1].tid == 2 && !strcmp("1", module_file("agent")) &&
	       PLATFORM(narrow, CLIENT, outsider, &first_cpu) == -ESRCH &&
	       !PLATFORM(narrow, CLIENT, 2, &first_cpu) && mask_of(2) == 1;
}

TEST_F(attached, an_agent_in_a_namespace_uses_its_numbers)
{
	pid_t agent;
	int status;

	PLATFORM(close);
	agent = syscall(SYS_clone, CLONE_NEWPID | SIGCHLD, NULL, NULL, NULL, 0);
	if (!agent)
		_exit(!steers_by_its_own_numbers(self));
	ASSERT_EQ(agent, waitpid(agent, &status, 0));
	EXPECT_EQ(0, status);
}

TEST_HARNESS_MAIN
