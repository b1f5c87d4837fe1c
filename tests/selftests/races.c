// SPDX-License-Identifier: GPL-2.0
/* The module comes and goes while clients do, and while others read its files. */
#include <sys/pidfd.h>

#include "tests/selftests/lease_fixture.h"

/* Under emulation: about as long as an exit takes, and as a few clients do. */
#define COMMAND_US 2000
#define CYCLE_US 60000

static bool is_untuned(const struct test_process *process)
{
	const struct corelend_decision_page *page = &process->client.channel->decision_page;

	return !page->decision.knobs.backend && !page->expiry_ns;
}

/* As the agent does it, with the BPF program, which must be gone before the module can go. */
static bool tune_once(struct platform_client *client)
{
	static struct corelend_cpu_sample cpus[CORELEND_MAX_CPUS];
	struct platform platform;
	bool tuned;

	if (platform_open_kernel(&platform))
		return false;
	tuned = !platform.operations->attach(&platform, client) &&
		!platform.operations->apply(&platform, client,
					    &(struct corelend_decision){
						    .knobs.backend = CORELEND_BACKEND_HTM },
					    "a trial") &&
		platform.operations->sample(&platform, cpus) > 0 && map_entries("tasks") == 2;
	platform.operations->close(&platform);
	return tuned;
}

TEST_F_TIMEOUT(lease, loads_and_unloads_leave_nothing_behind, STRESS_SECONDS)
{
	unsigned int cycles = stress_count(30, 200);

	test_process_claim(&self->process, 1, self->pid, 0);
	for (unsigned int cycle = 0; cycle < cycles; cycle++) {
		kernel_netlink_close(&self->netlink);
		ASSERT_EQ(0, module_load(cycle % 2 ? "software_events=1" : ""));
		ASSERT_TRUE(cycle % 5 || tune_once(&self->process.client));
		ASSERT_EQ(0, kernel_netlink_open(&self->netlink));
		ASSERT_EQ(0, SEND(ACQUIRE(CORELEND_UAPI_VERSION)));
		ASSERT_EQ(0, SEND(ATTACH(&self->process.client)));
		ASSERT_EQ(0, SEND(DECIDE(BACKEND, CORELEND_BACKEND_HTM, "a trial")));
		ASSERT_EQ(0, SEND(BARE(SAMPLE)));
		ASSERT_FALSE(is_untuned(&self->process));
		ASSERT_EQ(0, module_unload());
		ASSERT_TRUE(is_untuned(&self->process));
	}
	EXPECT_STREQ("ENOENT", module_file("agent"));
	ASSERT_EQ(0, module_load(""));
}

/* What the racing processes share. */
struct race {
	pid_t latest_client;
	bool leased;
	bool over;
};

static void reload(volatile struct race *race)
{
	while (!race->over) {
		bool leased = race->leased;

		usleep(random_below(CYCLE_US));
		if (!leased)
			continue;
		if (module_load("software_events=1"))
			_exit(1);
		race->leased = false;
	}
}

static void read_files(volatile struct race *race)
{
	static const char *const names[] = { "cpus", "threads", "commits", "reason" };

	while (!race->over) {
		client_file(&(struct test_process){ .client.pid = race->latest_client },
			    names[random_below(ARRAY_SIZE(names))]);
		usleep(random_below(CYCLE_US / 4));
	}
}

static pid_t start_racer(void (*run)(volatile struct race *race), volatile struct race *race)
{
	pid_t racer = fork();

	if (!racer) {
		close_range(STDERR_FILENO + 1, ~0U, 0);
		run(race);
		_exit(0);
	}
	return racer;
}

/* Kills the test process before one of the commands, and does not wait for it to end. */
static int serve_a_dying_client(FIXTURE_DATA(lease) * self, unsigned int *tuned)
{
	struct nl_msg *requests[] = {
		ATTACH(&self->process.client),
		BARE(SAMPLE),
		DECIDE(BACKEND, CORELEND_BACKEND_HTM, "a trial"),
		NARROW(self->pid, 0x3),
		BARE(SAMPLE),
		ABOUT(RELEASE, self->pid),
	};
	size_t fatal = random_below(ARRAY_SIZE(requests));
	bool was_tuned = false;
	int error = 0;

	for (size_t index = 0; index < ARRAY_SIZE(requests); index++) {
		int result;

		if (index == fatal) {
			pidfd_send_signal(self->process.client.pidfd, SIGKILL, NULL, 0);
			if (random_below(2))
				usleep(random_below(COMMAND_US));
		}
		result = SEND(requests[index]);
		was_tuned |= !is_untuned(&self->process);
		if (!error && result != -ESRCH && result != -ETIME)
			error = result;
	}
	*tuned += was_tuned;
	return error;
}

TEST_F_TIMEOUT(lease, attach_races_with_exit_and_rmmod, STRESS_SECONDS)
{
	volatile struct race *race = mmap(NULL, sizeof(*race), PROT_READ | PROT_WRITE,
					  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	unsigned int wanted = stress_count(10, 100), clients = 0, tuned = 0, unloads = 0;
	pid_t racers[] = { start_racer(reload, race), start_racer(read_files, race) };

	race->leased = true;
	/* Until attach, exit and rmmod have each won some of the races. */
	while (unloads < wanted || !tuned || tuned == clients) {
		int error;

		test_process_free(&self->process);
		test_process_start(&self->process, 0);
		race->latest_client = self->pid = self->process.client.pid;
		test_process_claim(&self->process, 1, self->pid, 0);
		error = serve_a_dying_client(self, &tuned);
		clients++;
		/* The family has gone; or it is back under its old number, with no lease. */
		EXPECT_TRUE(!error || error == -ENOENT || error == -ENOLCK);
		if (error == -ENOENT || error == -ENOLCK) {
			unloads++;
			while (race->leased)
				usleep(COMMAND_US);
			kernel_netlink_close(&self->netlink);
			EXPECT_EQ(0, kernel_netlink_open(&self->netlink) ?:
					     SEND(ACQUIRE(CORELEND_UAPI_VERSION)));
			race->leased = true;
		}
		EXPECT_TRUE(is_untuned(&self->process));
	}
	race->over = true;
	for (size_t index = 0; index < ARRAY_SIZE(racers); index++) {
		int status;

		EXPECT_EQ(racers[index], waitpid(racers[index], &status, 0));
		EXPECT_EQ(0, status);
	}
}

TEST_HARNESS_MAIN
