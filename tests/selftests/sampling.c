// SPDX-License-Identifier: GPL-2.0
/* What reaches the agent through the maps, from honest channels and from others. */
#include <corelend/netlink.h>
#include <sched.h>
#include <stddef.h>

#include "tests/selftests/attached.h"

#define KTHREADD_PID 2
#define ALL_EVENTS ((1 << CORELEND_HARDWARE_COUNT) - 1)

TEST_F(attached, counters_reach_the_maps_and_leave_with_the_client)
{
	pid_t thread = test_process_request(&self->process, REQUEST_START_THREAD);
	struct corelend_counts counts = { .commits = 1, .hardware_aborts = 2 };
	struct corelend_task_key key = { CLIENT->pid, 2 };
	struct corelend_decision_record record;
	struct corelend_task_sample pinned;
	uint64_t before_ns = now_ns();

	test_process_claim(&self->process, 2, thread, 0);
	CLIENT->channel->slots[2].counts = counts;
	EXPECT_EQ(0, PLATFORM(read_tasks, CLIENT, self->tasks));
	ASSERT_EQ(3, sample_tasks(self, CLIENT));
	EXPECT_EQ(0, self->tasks[1].tid);
	EXPECT_EQ(thread, self->tasks[2].tid);
	EXPECT_EQ(0, memcmp(&counts, &self->tasks[2].counts, sizeof(counts)));
	EXPECT_GE(self->tasks[2].time_ns, before_ns);
	EXPECT_LE(self->tasks[2].time_ns, now_ns());
	/* The emulated CPU has no RTM. */
	EXPECT_EQ(0, self->tasks[2].hardware.available);
	ASSERT_EQ(0, map_look_up("tasks", &key, &pinned));
	EXPECT_EQ(0, memcmp(&pinned, &self->tasks[2], sizeof(pinned)));

	ASSERT_EQ(0, PLATFORM(apply, CLIENT, &tuned, "a trial"));
	ASSERT_EQ(0, map_look_up("decisions", &CLIENT->pid, &record));
	EXPECT_EQ(0, memcmp(&tuned, &record.decision, sizeof(tuned)));
	EXPECT_STREQ("a trial", record.reason);

	PLATFORM(release, CLIENT);
	EXPECT_TRUE(withdrawn(&self->process));
	EXPECT_EQ(-ENOENT, map_look_up("tasks", &key, &pinned));
	EXPECT_EQ(-ENOENT, map_look_up("decisions", &CLIENT->pid, &record));
}

TEST_F(attached, the_scheduler_says_where_and_how_long_a_task_ran)
{
	const struct corelend_cpus last_cpu = { { 1 << 3 } };
	struct corelend_task_sample before;

	test_process_claim(&self->process, 1, CLIENT->pid, 0);
	ASSERT_EQ(2, sample_tasks(self, CLIENT));
	before = self->tasks[1];
	ASSERT_EQ(0, PLATFORM(narrow, CLIENT, CLIENT->pid, &last_cpu));
	/* A task that wakes on an idle CPU may not wait at all, so it has to share this one. */
	ASSERT_EQ(0, sched_setaffinity(0, sizeof(last_cpu), (const cpu_set_t *)&last_cpu));
	do {
		test_process_request(&self->process, REQUEST_TOUCH_PAGES);
		ASSERT_EQ(2, sample_tasks(self, CLIENT));
	} while (self->tasks[1].run_ns == before.run_ns ||
		 self->tasks[1].wait_ns == before.wait_ns);
	EXPECT_EQ(3, self->tasks[1].cpu);
	EXPECT_GT(self->tasks[1].run_ns, before.run_ns);
	EXPECT_GT(self->tasks[1].wait_ns, before.wait_ns);
}

TEST_F(attached, idle_time_grows_on_online_cpus)
{
	const char *second_cpu = "/sys/devices/system/cpu/cpu1/online";
	int count = sysconf(_SC_NPROCESSORS_ONLN), last = count - 1;
	uint64_t idle_ns;

	ASSERT_EQ(count, PLATFORM(sample, self->cpus));
	idle_ns = self->cpus[last].idle_ns;
	while (self->cpus[last].idle_ns == idle_ns) {
		usleep(1000);
		ASSERT_EQ(count, PLATFORM(sample, self->cpus));
	}
	EXPECT_GT(self->cpus[last].idle_ns, idle_ns);
	EXPECT_LT(self->cpus[last].idle_ns, self->cpus[last].time_ns);

	ASSERT_TRUE(write_file(second_cpu, "0"));
	EXPECT_EQ(count, PLATFORM(sample, self->cpus));
	EXPECT_EQ(0, self->cpus[1].time_ns);
	ASSERT_TRUE(write_file(second_cpu, "1"));
}

TEST_F(attached, a_slot_names_only_the_clients_tasks)
{
	pid_t thread = test_process_request(&self->process, REQUEST_START_THREAD);
	pid_t child = test_process_request(&self->process, REQUEST_START_CHILD);
	const struct {
		pid_t tid;
		uint32_t flags;
		bool genuine;
	} claims[] = {
		{ thread, 0, true },
		{ child, CORELEND_TASK_WORKER, true },
		{ child, ~0U, true },
		{ thread, CORELEND_TASK_WORKER, false },
		{ child, 0, false },
		{ getpid(), 0, false },
		{ getpid(), CORELEND_TASK_WORKER, false },
		{ KTHREADD_PID, 0, false },
		{ -1, 0, false },
	};

	for (size_t slot = 0; slot < ARRAY_SIZE(claims); slot++)
		test_process_claim(&self->process, slot, claims[slot].tid, claims[slot].flags);
	ASSERT_EQ(ARRAY_SIZE(claims), sample_tasks(self, CLIENT));
	for (size_t slot = 0; slot < ARRAY_SIZE(claims); slot++) {
		bool genuine = claims[slot].genuine;

		EXPECT_EQ(genuine ? claims[slot].tid : 0, self->tasks[slot].tid);
		EXPECT_EQ(genuine ? claims[slot].flags & CORELEND_TASK_WORKER : 0,
			  self->tasks[slot].flags);
	}
}

TEST_F(attached, a_slot_is_read_in_the_clients_namespace)
{
	struct test_process contained;

	test_process_start(&contained, CLONE_NEWPID);
	test_process_claim(&contained, 1, 1, 0);
	test_process_claim(&contained, 2, contained.client.pid, 0);
	ASSERT_EQ(0, PLATFORM(attach, &contained.client));
	EXPECT_EQ(3, sample_tasks(self, &contained.client));
	EXPECT_EQ(contained.client.pid, self->tasks[1].tid);
	EXPECT_EQ(0, self->tasks[2].tid);
	EXPECT_EQ(1, PLATFORM(read_tasks, CLIENT, self->tasks));
	test_process_end(&contained);
}

TEST_F(attached, a_corrupt_channel_harms_nothing)
{
	struct corelend_task_key key = { CLIENT->pid, CORELEND_SLOTS - 1 };

	memset(CLIENT->channel, 0xff, sizeof(*CLIENT->channel));
	EXPECT_EQ(CORELEND_SLOTS, sample_tasks(self, CLIENT));
	EXPECT_EQ(0, PLATFORM(apply, CLIENT, &tuned, "a trial"));
	EXPECT_TRUE(page_holds(&self->process, &tuned));

	ASSERT_EQ(0, madvise(CLIENT->channel, sizeof(*CLIENT->channel), MADV_REMOVE));
	EXPECT_EQ(CORELEND_SLOTS, sample_tasks(self, CLIENT));
	PLATFORM(release, CLIENT);
	EXPECT_EQ(-ENOENT, map_look_up("tasks", &key, self->tasks));
}

TEST_F(attached, slots_are_pinned_as_they_come_into_use)
{
	struct corelend_channel *channel = CLIENT->channel;

	EXPECT_EQ(3, pinned_pages());
	for (unsigned int slot = 0; slot < CORELEND_SLOTS; slot++)
		memset(&channel->slots[slot].counts, slot % 251, sizeof(struct corelend_counts));
	channel->header.slots_used = CORELEND_SLOTS;
	ASSERT_EQ(CORELEND_SLOTS, sample_tasks(self, CLIENT));
	EXPECT_EQ(sizeof(struct corelend_channel_base) / CORELEND_PAGE_SIZE, pinned_pages());
	/* Some of them lie across two pages. */
	for (unsigned int slot = 0; slot < CORELEND_SLOTS; slot++)
		ASSERT_EQ(0, memcmp(&channel->slots[slot].counts, &self->tasks[slot].counts,
				    sizeof(struct corelend_counts)));
}

TEST_F(attached, only_the_channels_own_pages_are_pinned)
{
	ASSERT_NE(MAP_FAILED,
		  mmap(CLIENT->channel->slots, sizeof(CLIENT->channel->slots),
		       PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
	CLIENT->channel->header.slots_used = CORELEND_SLOTS;
	EXPECT_EQ(-ENOSPC, sample_tasks(self, CLIENT));
	EXPECT_EQ(3, pinned_pages());
}

/* Random bytes seldom name a task, so some slots get numbers that do. */
static _Noreturn void scribble(struct corelend_channel *channel, pid_t latest_pid)
{
	for (;;) {
		struct corelend_slot *slot = &channel->slots[random_below(64)];

		fill_randomly(slot, sizeof(*slot));
		slot->tid = random_below(2) ? latest_pid - random_below(8) : random_below(32);
		fill_randomly(&channel->decision_page, 2 * sizeof(struct corelend_decision));
		channel->header.slots_used = random_below(random_below(8) ? 64 : UINT32_MAX);
		if (!random_below(64))
			usleep(1);
	}
}

TEST_F_TIMEOUT(attached, a_client_that_writes_garbage_affects_only_itself, STRESS_SECONDS)
{
	unsigned int rounds = stress_count(20, 200), own_tasks = 0;
	struct test_process vandal;
	pid_t scribbler;

	ASSERT_EQ(0, count_page_faults(self));
	test_process_claim(&self->process, 1, CLIENT->pid, 0);
	test_process_start(&vandal, 0);
	ASSERT_EQ(0, PLATFORM(attach, &vandal.client));
	scribbler = fork();
	if (!scribbler) {
		close_range(STDERR_FILENO + 1, ~0U, 0);
		scribble(vandal.client.channel, getpid());
	}
	for (unsigned int round = 0; round < rounds || !own_tasks; round++) {
		int count = sample_tasks(self, &vandal.client);

		EXPECT_LT(0, count);
		for (int slot = 0; slot < count; slot++) {
			EXPECT_TRUE(!self->tasks[slot].tid ||
				    (pid_t)self->tasks[slot].tid == vandal.client.pid);
			own_tasks += !!self->tasks[slot].tid;
		}
		EXPECT_EQ(0, PLATFORM(apply, &vandal.client, &in_hardware, "a trial"));
		EXPECT_STREQ("htm", client_file(&vandal, "backend"));
		EXPECT_STREQ("0-3", client_file(&vandal, "cpus"));
		EXPECT_EQ(2, PLATFORM(read_tasks, CLIENT, self->tasks));
		EXPECT_EQ(CLIENT->pid, self->tasks[1].tid);
		EXPECT_EQ(round ? round - 1 : 0, self->tasks[1].counts.commits);
		CLIENT->channel->slots[1].counts.commits = round;
	}
	kill(scribbler, SIGKILL);
	waitpid(scribbler, NULL, 0);
	PLATFORM(release, &vandal.client);
	EXPECT_EQ(2, map_entries("tasks"));
	test_process_end(&vandal);
}

/* Each client has an owner of its own, and wants every slot. */
TEST_F_TIMEOUT(attached, full_maps_lose_no_client, STRESS_SECONDS)
{
	struct corelend_decision_record record;
	struct platform_client client = *CLIENT;
	pid_t last = CLIENT->pid + CORELEND_MAX_CLIENTS - 1;

	CLIENT->channel->header.slots_used = CORELEND_SLOTS;
	client.pidfd = -1;
	while (client.pid++ < last) {
		client.owner = ++client.uid;
		ASSERT_EQ(0, PLATFORM(attach, &client));
	}
	EXPECT_EQ(-ENOSPC, PLATFORM(attach, &client));
	EXPECT_NE(NULL, strstr(self->platform.error, "cannot take more than"));

	EXPECT_EQ(CORELEND_SLOTS, sample_tasks(self, CLIENT));
	/* The last free entry is never granted. */
	EXPECT_EQ(CORELEND_MAX_TASKS - 1, map_entries("tasks"));
	EXPECT_EQ(CORELEND_MAX_CLIENTS, map_entries("decisions"));
	client.pid = last;
	EXPECT_EQ(-ENOSPC, PLATFORM(read_tasks, &client, self->tasks));
	EXPECT_EQ(0, map_look_up("tasks", &(struct corelend_task_key){ last, 0 }, self->tasks));
	ASSERT_EQ(0, PLATFORM(apply, CLIENT, &tuned, "among many"));
	ASSERT_EQ(0, map_look_up("decisions", &CLIENT->pid, &record));
	EXPECT_EQ(0, memcmp(&tuned, &record.decision, sizeof(tuned)));

	for (; client.pid >= CLIENT->pid; client.pid--)
		PLATFORM(release, &client);
	EXPECT_EQ(0, map_entries("tasks"));
	EXPECT_EQ(0, map_entries("decisions"));
}

TEST_F(attached, one_user_cannot_fill_the_map)
{
	struct platform_client greedy = *CLIENT, other;

	CLIENT->channel->header.slots_used = CORELEND_SLOTS;
	greedy.pidfd = -1;
	for (int count = 0; count < CORELEND_MAX_TASKS / CORELEND_SLOTS; count++) {
		greedy.pid++;
		/* As with subordinate IDs. */
		greedy.uid += 2;
		ASSERT_EQ(0, PLATFORM(attach, &greedy));
	}
	EXPECT_EQ(CORELEND_SLOTS, sample_tasks(self, CLIENT));
	EXPECT_EQ(-ENOSPC, PLATFORM(read_tasks, &greedy, self->tasks));

	other = greedy;
	other.pid++;
	other.uid = other.owner = STRANGER_UID;
	ASSERT_EQ(0, PLATFORM(attach, &other));
	EXPECT_EQ(CORELEND_SLOTS, sample_tasks(self, &other));

	for (other.pid = CLIENT->pid; other.pid < greedy.pid; other.pid++)
		PLATFORM(release, &other);
	EXPECT_EQ(CORELEND_SLOTS, sample_tasks(self, &greedy));
}

TEST_F(attached, counts_outlast_the_process)
{
	test_process_claim(&self->process, 1, CLIENT->pid, 0);
	CLIENT->channel->slots[1].counts.commits = 42;
	test_process_end(&self->process);
	/* As it was attached, then with the pidfd of a process that is gone, then with none. */
	for (int round = 0; round < 3; round++) {
		ASSERT_EQ(2, sample_tasks(self, CLIENT));
		EXPECT_EQ(0, self->tasks[1].tid);
		EXPECT_EQ(42, self->tasks[1].counts.commits);
		PLATFORM(release, CLIENT);
		if (round)
			CLIENT->pidfd = -1;
		ASSERT_EQ(0, PLATFORM(attach, CLIENT));
	}
}

TEST_F(attached, exec_ends_tuning)
{
	test_process_claim(&self->process, 1, CLIENT->pid, 0);
	ASSERT_EQ(0, PLATFORM(apply, CLIENT, &tuned, "a trial"));
	test_process_request(&self->process, REQUEST_EXEC);
	ASSERT_EQ(2, sample_tasks(self, CLIENT));
	EXPECT_EQ(0, self->tasks[1].tid);
	EXPECT_TRUE(withdrawn(&self->process));
	EXPECT_EQ(0, PLATFORM(apply, CLIENT, &tuned, "too late"));
	EXPECT_TRUE(withdrawn(&self->process));
}

TEST_F(attached, perf_counts_each_thread_under_a_hardware_back_end)
{
	const struct corelend_hardware_counts *busy = &self->tasks[1].hardware;

	ASSERT_EQ(0, count_page_faults(self));
	test_process_claim(&self->process, 1, CLIENT->pid, 0);
	test_process_claim(&self->process, 2,
			   test_process_request(&self->process, REQUEST_START_THREAD), 0);
	ASSERT_EQ(3, sample_tasks(self, CLIENT));
	EXPECT_EQ(0, busy->available);
	ASSERT_EQ(0, PLATFORM(apply, CLIENT, &in_hardware, "a trial"));
	ASSERT_EQ(3, sample_tasks(self, CLIENT));

	test_process_request(&self->process, REQUEST_TOUCH_PAGES);
	ASSERT_EQ(3, sample_tasks(self, CLIENT));
	EXPECT_EQ(ALL_EVENTS, busy->available);
	EXPECT_GE(busy->starts, PAGES_TO_TOUCH);
	EXPECT_LT(busy->starts, 2 * PAGES_TO_TOUCH);
	EXPECT_GE(busy->commits, PAGES_TO_TOUCH);
	EXPECT_GE(busy->conflict_aborts, PAGES_TO_TOUCH);
	EXPECT_GE(busy->capacity_aborts, PAGES_TO_TOUCH);
	EXPECT_EQ(ALL_EVENTS, self->tasks[2].hardware.available);
	EXPECT_LT(self->tasks[2].hardware.starts, PAGES_TO_TOUCH);

	/* The events go with the back end, and start afresh when it returns. */
	ASSERT_EQ(0, PLATFORM(apply, CLIENT, &tuned, "another"));
	ASSERT_EQ(3, sample_tasks(self, CLIENT));
	EXPECT_EQ(0, busy->available);
	ASSERT_EQ(0, PLATFORM(apply, CLIENT, &in_hardware, "again"));
	ASSERT_EQ(3, sample_tasks(self, CLIENT));
	EXPECT_EQ(ALL_EVENTS, busy->available);
	EXPECT_LT(busy->starts, PAGES_TO_TOUCH);

	test_process_end(&self->process);
	ASSERT_EQ(3, sample_tasks(self, CLIENT));
	EXPECT_EQ(0, busy->available);
}

TEST_F(attached, a_client_has_events_for_no_more_threads_than_slots)
{
	ASSERT_EQ(0, count_page_faults(self));
	for (int threads = 1; threads <= 3; threads++) {
		test_process_claim(&self->process, 1,
				   test_process_request(&self->process, REQUEST_START_THREAD), 0);
		ASSERT_EQ(0, PLATFORM(apply, CLIENT, &in_hardware, "a trial"));
		ASSERT_EQ(2, sample_tasks(self, CLIENT));
		EXPECT_EQ(threads <= 2 ? ALL_EVENTS : 0, self->tasks[1].hardware.available);
	}
}

TEST_HARNESS_MAIN
