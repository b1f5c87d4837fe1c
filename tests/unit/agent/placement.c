// SPDX-License-Identifier: MIT
/* Places the test's own process, through the local platform. */
#include "agent/placement/placement.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/unit/agent/cpu_lists.h"

static struct platform platform;
static struct guardian guardian;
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
	guardian_stop(&guardian);
	platform.operations->close(&platform);
	return cpus_set_affinity(0, &own);
}

static void choose_two_cpus(void)
{
	if (cpus_count(&own) < 2) {
		print_message("narrowing needs two CPUs\n");
		skip();
	}
	cpus_add(&first, cpus_next(&own, 0));
	cpus_add(&second, cpus_next(&own, cpus_next(&own, 0) + 1));
}

static void place(const struct corelend_cpus *cpus, const struct corelend_task_sample *task)
{
	const struct platform_client self = { .pid = getpid() };
	const struct plan plan = { .cpus = *cpus, .count = 1 };

	assert_int_equal(placement_apply(&guardian, &platform, &self, &plan, task, !!task), 0);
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
	placement_withdraw(&guardian, getpid());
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

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)
	const struct CMUnitTest tests[] = {
		TEST(a_task_born_while_its_parent_moves_gets_its_own_mask_back),
		TEST(a_worker_stays_pinned),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
