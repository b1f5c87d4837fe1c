// SPDX-License-Identifier: MIT
/* Places the test's own process, through the local platform. */
#include "agent/placement/placement.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/watchdog/watchdog.h"
#include "common/units.h"
#include "tests/unit/agent/cpu_lists.h"
#include "common/clock.h"

static struct platform platform;
static struct watchdog watchdog;
static struct corelend_cpus own, first, second;
static pid_t child;

static int start(void **state)
{
	return cpus_get_affinity(0, &own) || platform_open_local(&platform);
}

static int stop(void **state)
{
	if (child > 0 && !kill(child, SIGKILL))
		waitpid(child, NULL, 0);
	child = 0;
	watchdog_stop(&watchdog);
	platform.operations->close(&platform);
	return cpus_set_affinity(0, &own);
}

static void choose_two_cpus(void)
{
	need_two_cpus();
	cpus_add(&first, cpus_next(&own, 0));
	cpus_add(&second, cpus_next(&own, cpus_next(&own, 0) + 1));
}

static void place(const struct corelend_cpus *cpus, const struct corelend_task_sample *task)
{
	const struct platform_client self = { .pid = getpid() };
	const struct plan plan = { .cpus = *cpus, .count = 1 };

	assert_int_equal(watchdog_ensure(&watchdog), 0);
	assert_int_equal(placement_apply(watchdog.journal, &platform, &self, &plan, task, !!task),
			 0);
}

static void start_child(const struct corelend_cpus *cpus)
{
	child = fork();
	if (!child)
		_exit(pause());
	assert_int_equal(cpus_set_affinity(child, cpus), 0);
}

static void assert_mask(pid_t pid, const struct corelend_cpus *expected)
{
	struct corelend_cpus mask;

	assert_int_equal(cpus_get_affinity(pid, &mask), 0);
	assert_true(cpus_equal(&mask, expected));
}

static void a_task_born_while_its_parent_moves_gets_its_own_mask_back(void **state)
{
	choose_two_cpus();
	place(&first, NULL);
	place(&second, NULL);
	assert_mask(0, &second);
	start_child(&first);
	placement_withdraw(watchdog.journal, getpid());
	assert_mask(0, &own);
	assert_mask(child, &own);
}

static void a_worker_stays_pinned(void **state)
{
	choose_two_cpus();
	place(&first, NULL);
	start_child(&first);
	place(&first,
	      &(struct corelend_task_sample){ .tid = child, .flags = CORELEND_TASK_WORKER });
	assert_mask(child, &first);
	place(&first, NULL);
	assert_mask(child, &own);
}

static rlim_t lock_limit(pid_t pid)
{
	struct rlimit limit;

	assert_int_equal(prlimit(pid, RLIMIT_LOCKS, NULL, &limit), 0);
	return limit.rlim_cur;
}

/* The test is a subreaper, so that it can end the orphan. That tells the journal nothing. */
static pid_t start_orphan(void)
{
	pid_t orphan = 0, parent;
	int ends[2];

	assert_int_equal(pipe(ends) || prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
	parent = fork();
	if (!parent) {
		setsid();
		orphan = fork();
		_exit(orphan ? write(ends[1], &orphan, sizeof(orphan)) < 0 : pause());
	}
	assert_int_equal(read(ends[0], &orphan, sizeof(orphan)), sizeof(orphan));
	waitpid(parent, NULL, 0);
	close(ends[0]);
	close(ends[1]);
	return orphan;
}

static void an_orphan_is_restored_and_a_bystander_with_its_mask_is_not(void **state)
{
	rlim_t limit = lock_limit(0);
	struct corelend_cpus mask;
	rlim_t orphans_limit;
	pid_t orphan;

	choose_two_cpus();
	start_child(&first);
	place(&first, NULL);
	orphan = start_orphan();
	assert_mask(orphan, &first);
	placement_withdraw(watchdog.journal, getpid());
	cpus_get_affinity(orphan, &mask);
	orphans_limit = lock_limit(orphan);
	kill(orphan, SIGKILL);
	waitpid(orphan, NULL, 0);
	assert_true(cpus_equal(&mask, &own));
	assert_true(orphans_limit == limit && lock_limit(0) == limit);
	assert_mask(child, &first);
}

static void a_process_that_cannot_be_restored_does_not_stop_the_rest(void **state)
{
	struct plan plan = { .count = 1 };
	struct platform_client other = { 0 };
	struct journal_record *record;

	choose_two_cpus();
	start_child(&own);
	other.pid = child;
	plan.cpus = first;
	assert_int_equal(watchdog_ensure(&watchdog), 0);
	assert_int_equal(placement_apply(watchdog.journal, &platform, &other, &plan, NULL, 0), 0);
	place(&first, NULL);
	record = journal_find(watchdog.journal, child);
	/* The kernel refuses a mask with no CPU that exists. */
	journal_entry(record, child)->own = cpu_set("1023");
	watchdog_stop(&watchdog);
	assert_mask(child, &first);
	assert_mask(0, &own);
}

static void a_reused_number_is_left_alone(void **state)
{
	struct journal_record *record;

	choose_two_cpus();
	start_child(&first);
	place(&first, NULL);
	record = journal_find(watchdog.journal, getpid());
	record->pid = record->tids[0] = child;
	journal_restore_all(watchdog.journal);
	assert_mask(child, &first);
}

static void the_journals_file_outlasts_both_the_agent_and_the_watchdog(void **state)
{
	char directory[] = P_tmpdir "/corelend-test-XXXXXX", path[sizeof(directory) + 16];

	choose_two_cpus();
	assert_non_null(mkdtemp(directory));
	snprintf(path, sizeof(path), "%s/agent.sock", directory);
	watchdog.socket_path = path;
	watchdog.local = true;
	place(&first, NULL);
	kill(watchdog.pid, SIGKILL);
	waitpid(watchdog.pid, NULL, 0);
	close(watchdog.control_fd);
	journal_destroy(watchdog.journal);
	watchdog = (struct watchdog){ 0 };
	assert_mask(0, &first);
	journal_recover(path);
	assert_mask(0, &own);
	assert_int_equal(rmdir(directory), 0);
}

/* Or a stall in the first round after a rest would pass for more of that rest. */
static void the_watchdog_sees_the_agent_alive_before_a_mask_moves(void **state)
{
	uint64_t before_ns = monotonic_ns();

	choose_two_cpus();
	place(&first, NULL);
	assert_true(watchdog.journal->heartbeat_ns >= before_ns);
}

/* As for a named program, no client is registered. The test stalls by sending no heartbeat. */
static void a_watchdog_that_has_rested_still_notices_a_stall(void **state)
{
	uint64_t deadline_ns;
	struct corelend_cpus mask;

	choose_two_cpus();
	for (int stall = 0; stall < 2; stall++) {
		place(&first, NULL);
		assert_mask(0, &first);
		deadline_ns = monotonic_ns() + 20 * SECOND;
		do
			usleep(10000);
		while (!cpus_get_affinity(0, &mask) && !cpus_equal(&mask, &own) &&
		       monotonic_ns() < deadline_ns);
		assert_mask(0, &own);
		/* It rests from its next check on. */
		sleep(1);
		placement_withdraw(watchdog.journal, getpid());
	}
}

/* As before Linux 5.9, and under the seccomp profiles of that time. */
static bool lose_close_range(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_close_range, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	return !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
	       !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		      &(struct sock_fprog){ ARRAY_SIZE(filter), filter });
}

/* With the agent's end of the control socket it would never see the agent go. */
static bool watchdog_drops_descriptors(void)
{
	const int patience_ms = 20000;
	bool dropped;
	int ends[2];

	if (pipe(ends) || watchdog_ensure(&watchdog))
		return false;
	close(ends[1]);
	dropped = poll(&(struct pollfd){ .fd = ends[0] }, 1, patience_ms) > 0;
	kill(watchdog.pid, SIGKILL);
	waitpid(watchdog.pid, NULL, 0);
	return dropped;
}

static void the_watchdog_drops_the_agents_descriptors_on_an_old_kernel(void **state)
{
	pid_t agent = fork();
	int status;

	if (!agent)
		_exit(!lose_close_range() || !watchdog_drops_descriptors());
	assert_int_equal(waitpid(agent, &status, 0), agent);
	assert_int_equal(status, 0);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)
	const struct CMUnitTest tests[] = {
		TEST(a_task_born_while_its_parent_moves_gets_its_own_mask_back),
		TEST(a_worker_stays_pinned),
		TEST(an_orphan_is_restored_and_a_bystander_with_its_mask_is_not),
		TEST(a_process_that_cannot_be_restored_does_not_stop_the_rest),
		TEST(a_reused_number_is_left_alone),
		TEST(the_journals_file_outlasts_both_the_agent_and_the_watchdog),
		TEST(the_watchdog_sees_the_agent_alive_before_a_mask_moves),
		TEST(a_watchdog_that_has_rested_still_notices_a_stall),
		TEST(the_watchdog_drops_the_agents_descriptors_on_an_old_kernel),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
