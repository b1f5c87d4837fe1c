// SPDX-License-Identifier: MIT
/* What a report or a status may cost the agent, who pays for it, and what it must not leave out. */
#include <errno.h>
#include <signal.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "agent/report/report.h"
#include "agent/join.h"
#include "agent/sources/channel.h"
#include "tests/unit/agent/local_agent.h"
#include "common/clock.h"

/* The description of a client whose channel is bloated is between these. */
#define BLOATED_LEAST (300 << 10)
#define BLOATED_MOST (500 << 10)

#define CROWD (REPLY_BUDGET / BLOATED_LEAST + 2)

/* Every place is in a module whose path is all escapes. */
static void bloat_channel(void)
{
	const struct corelend_place place = { .region = CORELEND_REGION_MODULE };
	struct corelend_functions *record = &channel->speculation.functions;

	memset(record->modules, 1, sizeof(record->modules));
	for (size_t index = 0; index < CORELEND_FUNCTIONS; index++) {
		record->functions[index].place = place;
		for (size_t conflict = 0; conflict < CORELEND_CONFLICTS; conflict++)
			record->functions[index].conflicts[conflict].place = place;
	}
}

static pid_t join_bloated_child(void)
{
	struct join_args join_args = {
		.user = user_find(&agent.users, geteuid()),
		.pid = fork(),
		.group = &session_find(&server.sessions, geteuid(), TOKEN)->group,
		.source = &channel_source,
	};
	int memfd;

	if (!join_args.pid) {
		/* With the watchdog's control socket, it would turn a failure into a hang. */
		closefrom(0);
		_exit(prctl(PR_SET_PDEATHSIG, SIGKILL) || pause());
	}
	memfd = make_channel(sizeof(*channel), SEALS, CORELEND_UAPI_VERSION, 1);
	bloat_channel();
	join_args.source_arg = &(struct channel_args){ .fd = &memfd };
	assert_null(client_join(&agent, &join_args));
	return join_args.pid;
}

static void running_clients_fill_a_reply_only_so_far(void **state)
{
	int run = ask(-1, CORELEND_REQUEST_OPEN_RUN, TOKEN, -1);
	json_t *status, *clients;
	pid_t children[CROWD];

	settle();
	for (size_t index = 0; index < CROWD; index++)
		children[index] = join_bloated_child();
	status = status_to_json(&agent, geteuid());
	clients = json_object_get(status, "clients");
	assert_in_range(json_dumpb(status, NULL, 0, JSON_COMPACT), REPLY_BUDGET,
			REPLY_BUDGET + BLOATED_MOST);
	assert_int_equal(json_array_size(clients), CROWD);
	assert_null(json_object_get(json_array_get(clients, 0), "abridged"));
	assert_true(json_is_true(json_object_get(json_array_get(clients, CROWD - 1), "abridged")));
	json_decref(status);
	assert_reported(run, CROWD, CROWD, "too many are still running");
	for (size_t index = 0; index < CROWD; index++)
		if (!kill(children[index], SIGKILL))
			waitpid(children[index], NULL, 0);
}

static void join_bloated_and_depart(uint64_t token)
{
	join_well(token, 1);
	bloat_channel();
	settle();
	TAILQ_FIRST(&agent.clients)->view.ended = true;
	loop_run_round(&agent);
}

static void a_users_open_runs_share_one_limit(void **state)
{
	const size_t earlier = REPORT_BYTES_PER_USER - BLOATED_MOST;
	int first = ask(-1, CORELEND_REQUEST_OPEN_RUN, TOKEN, -1);
	int second = ask(-1, CORELEND_REQUEST_OPEN_RUN, TOKEN + 1, -1);
	struct user *user = user_find(&agent.users, geteuid());

	user->report_bytes = earlier;
	join_bloated_and_depart(TOKEN);
	join_bloated_and_depart(TOKEN + 1);
	assert_in_range(user->report_bytes, earlier + BLOATED_LEAST, REPORT_BYTES_PER_USER);
	assert_reported(first, 1, 1, "[]");
	assert_reported(second, 1, 1, "have reached their memory limit");
	settle();
	assert_int_equal(user->report_bytes, earlier);
}

static void a_throttled_users_departures_are_only_counted(void **state)
{
	int run = ask(-1, CORELEND_REQUEST_OPEN_RUN, TOKEN, -1);
	struct user *user;

	join_well(TOKEN, 7);
	settle();
	user = user_find(&agent.users, geteuid());
	user_find(&agent.users, STRANGER)->clients = 1;
	user_charge(user, 1000 * SECOND, monotonic_ns());
	TAILQ_FIRST(&agent.clients)->view.ended = true;
	loop_run_round(&agent);
	assert_int_equal(user->report_bytes, 0);
	assert_reported(run, 1, 7, "not listed, since their user has used too much");
}

static void a_round_that_a_user_forces_costs_the_others_nothing(void **state)
{
	int run = ask(connect_as(STRANGER), CORELEND_REQUEST_OPEN_RUN, TOKEN, -1);
	struct client *bystander;
	json_t *report = NULL;
	uint64_t sampled_ns;

	join_well(0, 1);
	settle();
	workqueue_flush(&agent.workqueue);
	bystander = TAILQ_FIRST(&agent.clients);
	bystander->view.user->work = (struct bucket){ 0 };
	bystander->due_ns = 0;
	sampled_ns = bystander->view.sampled_ns;
	sd_event_source_set_enabled(agent.timer, SD_EVENT_OFF);
	ask(run, CORELEND_REQUEST_REPORT, 0, -1);
	while (protocol_receive_json(run, 0, &report) == -ETIMEDOUT)
		sd_event_run(agent.event, UINT64_MAX);
	assert_true(bystander->view.sampled_ns > sampled_ns);
	assert_int_equal(bystander->view.user->work.level_ns, 0);
	json_decref(report);
	close(run);
}

static void assert_unwritable_store_reported(mode_t directory_mode, mode_t file_mode)
{
	char directory[] = P_tmpdir "/corelend-test-XXXXXX", *file = agent.store.path;
	struct store store;
	int run;

	assert_non_null(mkdtemp(directory));
	snprintf(file, sizeof(agent.store.path), "%s/store.db", directory);
	assert_true(store_open(&store, file, true, 0));
	store_close(&store);
	assert_int_equal(chmod(file, file_mode) || chmod(directory, directory_mode), 0);
	/*
	 * Modes do not hold root back. The work queue's thread starts here, and stays a stranger.
	 */
	setfsuid(STRANGER);
	agent_inspect(&agent, monotonic_ns());
	setfsuid(geteuid());
	run = ask(-1, CORELEND_REQUEST_OPEN_RUN, TOKEN, -1);
	join_well(TOKEN, 1);
	assert_reported(run, 1, 1, "store.db cannot be written: Permission denied");
	assert_int_equal(chmod(directory, 0700) || unlink(file) || rmdir(directory), 0);
}

static void a_store_that_cannot_be_written_is_named_before_it_is_due_to_be(void **state)
{
	assert_unwritable_store_reported(0777, 0444);
	assert_int_equal(stop(state) || start(state), 0);
	assert_unwritable_store_reported(0555, 0666);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)
	const struct CMUnitTest tests[] = {
		TEST(running_clients_fill_a_reply_only_so_far),
		TEST(a_users_open_runs_share_one_limit),
		TEST(a_throttled_users_departures_are_only_counted),
		TEST(a_round_that_a_user_forces_costs_the_others_nothing),
		TEST(a_store_that_cannot_be_written_is_named_before_it_is_due_to_be),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
