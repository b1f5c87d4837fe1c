// SPDX-License-Identifier: GPL-2.0
/* What /sys/kernel/corelend shows, and to whom. */
#include <dirent.h>
#include <limits.h>
#include <sched.h>

#include "tests/selftests/attached.h"

#define EXPECT_FILE(name, text) EXPECT_STREQ(text, client_file(&self->process, name))

TEST_F(attached, files_follow_the_client)
{
	struct corelend_slot *slots = CLIENT->channel->slots;
	pid_t thread = test_process_request(&self->process, REQUEST_START_THREAD);
	pid_t worker = test_process_request(&self->process, REQUEST_START_CHILD);

	EXPECT_EQ(getpid(), strtol(module_file("agent"), NULL, 10));
	EXPECT_FILE("backend", "tinystm");
	EXPECT_FILE("threads", "1");
	EXPECT_FILE("cpus", "0-3");
	EXPECT_FILE("lent_cpus", "");
	EXPECT_FILE("commits", "0");
	EXPECT_FILE("reason", "untuned: the agent has not decided yet");

	test_process_claim(&self->process, 1, CLIENT->pid, 0);
	test_process_claim(&self->process, 2, thread, 0);
	test_process_claim(&self->process, 3, worker, CORELEND_TASK_WORKER);
	slots[0].counts = (struct corelend_counts){ 1, 2, 3, 4, 5, 6, 7, .site_commits = { 0 } };
	slots[2].counts = (struct corelend_counts){ 10, 20, 30, 40,
						    50, 60, 70, .site_commits = { 0 } };
	slots[2].counts.hardware_aborts = 9;
	EXPECT_FILE("threads", "2");
	EXPECT_FILE("commits", "11");
	EXPECT_FILE("aborts", "22");
	EXPECT_FILE("hardware_aborts", "9");
	EXPECT_FILE("progress", "44");
	EXPECT_FILE("calls", "55");
	EXPECT_FILE("calls_dispatched", "66");
	EXPECT_FILE("calls_committed", "77");

	ASSERT_EQ(0, PLATFORM(apply, CLIENT, &tuned, "a trial"));
	ASSERT_EQ(0, PLATFORM(narrow, CLIENT, CLIENT->pid, &(struct corelend_cpus){ { 0x1 } }));
	ASSERT_EQ(0, PLATFORM(narrow, CLIENT, thread, &(struct corelend_cpus){ { 0x4 } }));
	EXPECT_FILE("backend", "norec");
	EXPECT_FILE("budget", "5");
	EXPECT_FILE("capacity", "halve");
	EXPECT_FILE("threads", "3");
	EXPECT_FILE("placement", "spread");
	EXPECT_FILE("workers", "2");
	EXPECT_FILE("dispatch", "never");
	EXPECT_FILE("cpus", "0,2");
	EXPECT_FILE("lent_cpus", "1,3");
	EXPECT_FILE("reason", "a trial");
}

TEST_F(attached, only_the_owner_and_root_read_a_client)
{
	const struct dirent *entry;
	char path[PATH_MAX];
	DIR *directory;
	int files = 0;

	snprintf(path, sizeof(path), "/sys/kernel/corelend/clients/%d", CLIENT->pid);
	directory = opendir(path);
	ASSERT_NE(NULL, directory);
	while (directory && (entry = readdir(directory))) {
		if (entry->d_type != DT_REG)
			continue;
		files++;
		ASSERT_EQ(0, seteuid(OWNER_UID));
		EXPECT_STRNE("EACCES", client_file(&self->process, entry->d_name));
		ASSERT_EQ(0, seteuid(0) || seteuid(STRANGER_UID));
		EXPECT_FILE(entry->d_name, "EACCES");
		ASSERT_EQ(0, seteuid(0));
	}
	EXPECT_GT(files, 0);
	if (directory)
		closedir(directory);

	ASSERT_EQ(0, seteuid(STRANGER_UID));
	EXPECT_EQ(getpid(), strtol(module_file("agent"), NULL, 10));
	EXPECT_NE(0, eaccess(CORELEND_MAP_DIRECTORY "/tasks", R_OK));
	ASSERT_EQ(0, seteuid(0));
}

TEST(idle_cpus_leaves_out_a_busy_one)
{
	cpu_set_t third;
	pid_t spinner;

	ASSERT_EQ(0, module_load(""));
	spinner = fork();
	if (!spinner)
		for (;;)
			;
	CPU_ZERO(&third);
	CPU_SET(2, &third);
	EXPECT_EQ(0, sched_setaffinity(spinner, sizeof(third), &third));
	/* The harness fails a test that never ends. */
	while (strcmp("0-1,3", module_file("idle_cpus")))
		;
	kill(spinner, SIGKILL);
	waitpid(spinner, NULL, 0);
	while (strcmp("0-3", module_file("idle_cpus")))
		;
	EXPECT_EQ(0, module_unload());
}

TEST_HARNESS_MAIN
