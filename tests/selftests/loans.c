// SPDX-License-Identifier: GPL-2.0
/* LEND and PUBLISH. The test is the agent, so no loan ends unless it says so. */
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "tests/selftests/lease_fixture.h"

#define HOME 1
#define LENT 2

/* Several of the module's looks, and several ticks. */
#define SETTLE_US 100000

#define CGROUPS "/sys/fs/cgroup"
#define AGENT_GROUP CGROUPS "/agent"

#define LEND(cpu) with_u32(BARE(LEND), CORELEND_ATTRIBUTE_CPU, cpu)

/* The harness ends a test that waits for too long. */
#define AWAIT(condition)     \
	while (!(condition)) \
	usleep(1000)

/* The program, its worker, a child of its that only looks like one, and somebody else's task. */
enum role {
	PROGRAM,
	WORKER,
	CHILD,
	RIVAL,
	ROLES
};

static volatile pid_t *pids;

static _Noreturn void play(enum role role, int cpu, int policy)
{
	unsigned long mask = 1UL << cpu;

	if (syscall(SYS_sched_setaffinity, 0, sizeof(mask), &mask) ||
	    sched_setscheduler(0, policy, &(struct sched_param){ 0 }))
		_exit(1);
	pids[role] = syscall(SYS_getpid);
	/* Should the test fail, it leaves nothing behind for long. */
	alarm(60);
	for (;;) {
		if (role == PROGRAM)
			pause();
		__builtin_ia32_pause();
	}
}

/* As an orphan, since the agent's own children and grandchildren count as its helpers. */
static void start(enum role role)
{
	pid_t parent = fork();

	if (parent) {
		waitpid(parent, NULL, 0);
		AWAIT(pids[role]);
		return;
	}
	if (fork())
		_exit(0);
	close_range(STDIN_FILENO, ~0U, 0);
	if (role == RIVAL)
		play(RIVAL, LENT, SCHED_OTHER);
	if (!syscall(SYS_clone, 0, NULL, NULL, NULL, 0))
		play(WORKER, LENT, SCHED_IDLE);
	if (!fork())
		play(CHILD, LENT, SCHED_IDLE);
	play(PROGRAM, HOME, SCHED_OTHER);
}

static void end(enum role role)
{
	if (pids[role])
		kill(pids[role], SIGKILL);
	pids[role] = 0;
}

static void end_all(void)
{
	for (enum role role = 0; role < ROLES; role++)
		end(role);
}

/* Returns the result of LEND, once a rival has displaced the worker. */
static int displace(FIXTURE_DATA(lease) * self)
{
	int error;

	pids = mmap(NULL, ROLES * sizeof(*pids), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
		    -1, 0);
	start(PROGRAM);
	AWAIT(pids[WORKER] && pids[CHILD]);
	error = SEND(with_u32(LEND(LENT), CORELEND_ATTRIBUTE_PID, pids[PROGRAM]));
	usleep(SETTLE_US);
	start(RIVAL);
	AWAIT(error || mask_of(pids[WORKER]) == 1 << HOME);
	return error;
}

TEST_F(lease, a_worker_makes_way_for_as_long_as_other_work_is_there)
{
	ASSERT_EQ(0, displace(self));
	usleep(SETTLE_US);
	EXPECT_EQ(1 << HOME, mask_of(pids[WORKER]));
	EXPECT_EQ(1 << LENT, mask_of(pids[CHILD]));
	EXPECT_EQ(1 << LENT, mask_of(pids[RIVAL]));
	kill(pids[RIVAL], SIGSTOP);
	AWAIT(mask_of(pids[WORKER]) == 1 << LENT);
	kill(pids[RIVAL], SIGCONT);
	AWAIT(mask_of(pids[WORKER]) == 1 << HOME);
	end_all();
}

TEST_F(lease, a_worker_stays_away_after_its_loan_until_the_lease_ends)
{
	ASSERT_EQ(0, displace(self));
	EXPECT_EQ(0, SEND(LEND(LENT)));
	end(RIVAL);
	usleep(SETTLE_US);
	EXPECT_EQ(1 << HOME, mask_of(pids[WORKER]));
	kernel_netlink_close(&self->netlink);
	AWAIT(mask_of(pids[WORKER]) == 1 << LENT);
	end_all();
}

/* A loop's worker is the child of a runner, which the agent has started. Returns that. */
static pid_t replace_worker(void)
{
	pid_t runner;

	end(WORKER);
	runner = fork();
	if (!runner && !fork())
		play(WORKER, LENT, SCHED_IDLE);
	if (!runner)
		_exit(wait(NULL) < 0);
	AWAIT(pids[WORKER]);
	return runner;
}

TEST_F(lease, a_worker_of_the_agents_makes_way_too)
{
	pid_t runner;

	ASSERT_EQ(0, displace(self));
	runner = replace_worker();
	AWAIT(mask_of(pids[WORKER]) == 1 << HOME);
	end(RIVAL);
	AWAIT(mask_of(pids[WORKER]) == 1 << LENT);
	end_all();
	EXPECT_EQ(runner, waitpid(runner, NULL, 0));
}

TEST_F_TIMEOUT(lease, a_worker_of_the_agents_stays_in_its_cpuset, STRESS_SECONDS)
{
	pid_t runner;

	ASSERT_EQ(0, mkdir(AGENT_GROUP, 0755));
	ASSERT_TRUE(write_file(CGROUPS "/cgroup.subtree_control", "+cpuset"));
	ASSERT_TRUE(write_file(AGENT_GROUP "/cpuset.cpus", "0,2"));
	ASSERT_EQ(0, displace(self));
	ASSERT_TRUE(write_file(AGENT_GROUP "/cgroup.procs", "0"));
	runner = replace_worker();
	usleep(3 * SETTLE_US);
	EXPECT_EQ(1 << LENT, mask_of(pids[WORKER]));
	end(WORKER);
	EXPECT_EQ(runner, waitpid(runner, NULL, 0));

	ASSERT_TRUE(write_file(AGENT_GROUP "/cpuset.cpus", "0-2"));
	runner = replace_worker();
	AWAIT(mask_of(pids[WORKER]) == 1 << HOME);
	end_all();
	EXPECT_EQ(runner, waitpid(runner, NULL, 0));
	EXPECT_TRUE(write_file(CGROUPS "/cgroup.procs", "0"));
	EXPECT_EQ(0, rmdir(AGENT_GROUP));
	EXPECT_TRUE(write_file(CGROUPS "/cgroup.subtree_control", "-cpuset"));
}

TEST_F(lease, a_mask_that_somebody_else_has_set_is_kept)
{
	const unsigned long chosen = 0x9;

	ASSERT_EQ(0, displace(self));
	usleep(SETTLE_US);
	ASSERT_EQ(0, syscall(SYS_sched_setaffinity, pids[WORKER], sizeof(chosen), &chosen));
	end(RIVAL);
	usleep(SETTLE_US);
	kernel_netlink_close(&self->netlink);
	EXPECT_EQ(chosen, mask_of(pids[WORKER]));
	end_all();
}

static struct nl_msg *with_text(struct nl_msg *message, const char *text)
{
	nla_put_string(message, CORELEND_ATTRIBUTE_TEXT, text);
	return message;
}

TEST_F(lease, bad_loans_and_tables_are_refused)
{
	char text[CORELEND_TASKS_TEXT_SIZE + 1] = { 0 };

	EXPECT_EQ(-EINVAL, SEND(BARE(LEND)));
	EXPECT_EQ(-EINVAL, SEND(LEND(CORELEND_MAX_CPUS - 1)));
	EXPECT_EQ(-ERANGE, SEND(LEND(CORELEND_MAX_CPUS)));
	EXPECT_EQ(-EINVAL, SEND(BARE(PUBLISH)));
	EXPECT_EQ(0, SEND(with_text(BARE(PUBLISH), "a table\n")));
	memset(text, 'x', CORELEND_TASKS_TEXT_SIZE);
	EXPECT_EQ(-EINVAL, SEND(with_text(BARE(PUBLISH), text)));
	EXPECT_STREQ("a table", module_file("tasks"));
	EXPECT_EQ(0, SEND(with_text(BARE(PUBLISH), text + 1)));
}

TEST_HARNESS_MAIN
