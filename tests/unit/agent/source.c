// SPDX-License-Identifier: MIT
/* A process with no library and no channel is a client, through a source that reads /proc. */
#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "agent/join.h"
#include "agent/report/report.h"
#include "common/cpus.h"
#include "tests/unit/agent/local_agent.h"

static pid_t child;
static struct corelend_decision applied;
static unsigned int detached;

/* It takes the CPU time of the process for its progress. */
static int proc_sample(struct client *client, struct corelend_task_sample *tasks,
		       const char **error)
{
	uint64_t *cpu_ns = client->source_state;

	*cpu_ns = process_cpu_ns(client->view.pid) ?: *cpu_ns;
	tasks[0] = (struct corelend_task_sample){ .tid = client->view.pid,
						  .counts.progress = *cpu_ns };
	return 1;
}

static int proc_apply(struct client *client, const struct corelend_decision *decision,
		      const char *reason, const char **error)
{
	applied = *decision;
	return 0;
}

static void proc_detach(struct client *client)
{
	detached++;
}

static const struct source_ops proc_source = {
	.state_size = sizeof(uint64_t),
	.sample = proc_sample,
	.apply = proc_apply,
	.detach = proc_detach,
};

static struct client *join_plain_process(const struct corelend_settings *settings)
{
	struct join_args args = { .user = agent_user(&agent, geteuid()),
				  .uid = geteuid(),
				  .settings = *settings,
				  .source = &proc_source };
	struct client *client;

	detached = 0;
	child = fork();
	if (!child) {
		closefrom(0);
		_exit(prctl(PR_SET_PDEATHSIG, SIGKILL) || pause());
	}
	assert_true(child > 0);
	args.pid = child;
	assert_null(client_join(&agent, &args));
	client = TAILQ_FIRST(&agent.clients);
	while (!client->view.totals.progress)
		run_round(client);
	return client;
}

static void end_child(void)
{
	if (child > 0 && !kill(child, SIGKILL))
		waitpid(child, NULL, 0);
	child = 0;
}

static int stop_all(void **state)
{
	end_child();
	return stop(state);
}

static void it_is_sampled_decided_for_and_reported_until_it_exits(void **state)
{
	const struct corelend_settings settings = { .fixed = 1 << CORELEND_KNOB_THREADS,
						    .knobs.threads = 3 };
	json_t *report = client_to_json(join_plain_process(&settings));

	assert_int_equal(applied.knobs.threads, 3);
	assert_int_equal(json_integer_value(json_object_get(report, "pid")), child);
	assert_true(json_integer_value(json_object_get(report, "progress")) > 0);
	assert_non_null(
		strstr(json_string_value(json_object_get(report, "reason")), "only one thread"));
	json_decref(report);
	end_child();
	while (agent.client_count)
		assert_true(sd_event_run(agent.event, 10 * SECOND / MICROSECOND) > 0);
	assert_int_equal(detached, 1);
}

static void its_threads_are_placed_and_get_their_masks_back(void **state)
{
	const struct corelend_settings settings = {
		.fixed = 1 << CORELEND_KNOB_THREADS | 1 << CORELEND_KNOB_PLACEMENT,
		.knobs = { .threads = 1, .placement = CORELEND_PLACEMENT_COMPACT },
	};
	struct corelend_cpus own, mask;
	struct client *client;

	need_two_cpus();
	client = join_plain_process(&settings);
	workqueue_flush(&agent.workqueue);
	run_round(client);
	assert_int_equal(cpus_get_affinity(child, &mask), 0);
	assert_int_equal(cpus_count(&mask), 1);
	assert_int_equal(stop(state) || start(state), 0);
	assert_int_equal(cpus_get_affinity(child, &mask) || cpus_get_affinity(0, &own), 0);
	assert_true(cpus_equal(&mask, &own));
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop_all)
	const struct CMUnitTest tests[] = {
		TEST(it_is_sampled_decided_for_and_reported_until_it_exits),
		TEST(its_threads_are_placed_and_get_their_masks_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
