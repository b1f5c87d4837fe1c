// SPDX-License-Identifier: MIT
/* What the agent makes of the requests on its socket. */
#include <errno.h>
#include <semaphore.h>
#include <sys/prctl.h>

#include "agent/controllers/speculation/speculation.h"
#include "agent/controllers/speculation/state.h"
#include "agent/report/report.h"
#include "common/cpus.h"
#include "common/units.h"
#include "tests/unit/agent/local_agent.h"
#include "common/clock.h"

static void a_client_gets_its_runs_settings_until_the_agent_stops(void **state)
{
	int run = ask(-1, CORELEND_REQUEST_OPEN_RUN, TOKEN, -1);

	join_well(TOKEN, 42);
	settle();
	assert_int_equal(channel->decision_page.decision.knobs.threads, 3);
	assert_true(channel->decision_page.expiry_ns);
	assert_reported(run, 1, 42, "[]");
	assert_int_equal(stop(state) || start(state), 0);
	assert_int_equal(channel->decision_page.decision.knobs.threads, 0);
	assert_int_equal(channel->decision_page.expiry_ns, 0);
}

static void counts_survive_an_exec_and_an_early_end(void **state)
{
	int run = ask(-1, CORELEND_REQUEST_OPEN_RUN, TOKEN, -1);

	join_well(TOKEN, 1);
	settle();
	join_well(TOKEN, 20);
	settle();
	join_well(TOKEN, 300);
	assert_reported(run, 3, 321, "[]");
}

static void unsafe_channels_are_refused_with_a_note(void **state)
{
	int run = ask(-1, CORELEND_REQUEST_OPEN_RUN, TOKEN, -1);

	join(sizeof(*channel), 0, CORELEND_UAPI_VERSION, TOKEN, 1);
	join(sizeof(*channel), SEALS & ~F_SEAL_SEAL, CORELEND_UAPI_VERSION, TOKEN, 1);
	assert_reported(run, 0, 0, "sealed");
	settle();
	run = ask(-1, CORELEND_REQUEST_OPEN_RUN, TOKEN, -1);
	join(sizeof(*channel) / 2, SEALS, CORELEND_UAPI_VERSION, TOKEN, 1);
	assert_reported(run, 0, 0, "size");
	settle();
	run = ask(-1, CORELEND_REQUEST_OPEN_RUN, TOKEN, -1);
	join(sizeof(*channel), SEALS, CORELEND_UAPI_VERSION + 1, TOKEN, 1);
	assert_reported(run, 0, 0, "version");
}

static void a_process_of_an_unknown_run_stays_untuned(void **state)
{
	join_well(TOKEN, 1);
	settle();
	assert_true(TAILQ_EMPTY(&agent.clients));
	assert_int_equal(channel->decision_page.expiry_ns, 0);
}

static void status_shows_a_user_only_its_own_and_names_as_text(void **state)
{
	json_t *own, *other;

	prctl(PR_SET_NAME, "\xc3\xa9\033[2J\n\xff\xc2\x9b");
	join_well(0, 1);
	settle();
	own = status_to_json(&agent, getuid());
	other = status_to_json(&agent, getuid() + 1);
	assert_string_equal(json_string_value(json_object_get(
				    json_array_get(json_object_get(own, "clients"), 0), "name")),
			    "\xc3\xa9\\x1b[2J\\x0a\\xff\\xc2\\x9b");
	assert_int_equal(json_array_size(json_object_get(other, "clients")), 0);
	json_decref(own);
	json_decref(other);
}

static void malformed_packets_are_refused(void **state)
{
	struct seed seed = seeded(6);

	for (int round = 0; round < 200; round++) {
		uint32_t words[2 * sizeof(struct corelend_request) / sizeof(uint32_t)];
		int connection = protocol_connect(path);
		size_t size = below(&seed, 2) ? sizeof(struct corelend_request) :
						1 + below(&seed, sizeof(words));
		json_t *reply;

		for (size_t index = 0; index < sizeof(words) / sizeof(words[0]); index++)
			words[index] = below(&seed, UINT32_MAX);
		words[0] = below(&seed, 4) ? CORELEND_UAPI_VERSION : 0;
		words[1] = (uint32_t[]){ CORELEND_REQUEST_OPEN_RUN, CORELEND_REQUEST_REPORT,
					 99 }[below(&seed, 3)];
		assert_int_equal(
			protocol_send(connection, words, size, round % 2 ? STDIN_FILENO : -1), 0);
		reply = answer(connection);
		assert_true(json_is_string(json_object_get(reply, "error")));
		json_decref(reply);
		close(connection);
	}
	assert_true(TAILQ_EMPTY(&server.connections));
}

static void a_scribbled_channel_harms_nothing(void **state)
{
	struct seed seed = seeded(7);

	join_well(0, 1);
	settle();
	for (int round = 0; round < 50; round++) {
		json_t *status;

		for (size_t word = 0; word < sizeof(*channel) / sizeof(uint32_t); word++)
			((uint32_t *)channel)[word] = below(&seed, 2) ? 0 :
									below(&seed, UINT32_MAX);
		TAILQ_FIRST(&agent.clients)->due_ns = 0;
		loop_run_round(&agent);
		status = status_to_json(&agent, 0);
		assert_int_equal(json_array_size(json_object_get(status, "clients")), 1);
		json_decref(status);
	}
}

/* One CPU, on which nothing happens but the agent's work, and which is never idle. */
static int sample_own_cpu(struct platform *platform, struct corelend_cpu_sample *cpus)
{
	struct timespec used;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	memset(cpus, 0, CORELEND_MAX_CPUS * sizeof(*cpus));
	cpus[sched_getcpu()].time_ns = used.tv_sec * SECOND + used.tv_nsec;
	return sched_getcpu() + 1;
}

static void the_agents_own_work_does_not_make_a_core_wanted(void **state)
{
	static struct platform_operations operations;
	struct corelend_cpus own, here = { 0 };
	unsigned int cpu = sched_getcpu();
	uint64_t start_ns;

	cpus_add(&here, cpu);
	assert_int_equal(cpus_get_affinity(0, &own) || cpus_set_affinity(0, &here), 0);
	operations = *agent.platform.operations;
	operations.sample = sample_own_cpu;
	agent.platform.operations = &operations;
	join_well(0, 1);
	settle();
	loop_run_round(&agent);
	for (start_ns = agent.cpus[cpu].time_ns;
	     agent.cpus[cpu].time_ns - start_ns < 100 * MILLISECOND;)
		loop_run_round(&agent);
	assert_int_equal(cpus_set_affinity(0, &own), 0);
	assert_true(cpus_has(&agent.arbiter.idle, cpu));
}

static void a_runtime_of_another_version_is_named_in_the_report(void **state)
{
	const struct corelend_request request = { .version = 77,
						  .kind = CORELEND_REQUEST_JOIN,
						  .run = TOKEN };
	int run = ask(-1, CORELEND_REQUEST_OPEN_RUN, TOKEN, -1),
	    connection = protocol_connect(path);
	char note[96];

	/* Of another size too, as it well may be. */
	assert_int_equal(protocol_send(connection, &request, sizeof(request) / 2, -1), 0);
	close(connection);
	snprintf(note, sizeof(note), "version 77 of corelend's interface, and the agent version %d",
		 CORELEND_UAPI_VERSION);
	assert_reported(run, 0, 0, note);
}

static void a_program_that_drops_its_channel_is_tuned_no_more(void **state)
{
	join_well(0, 1);
	settle();
	assert_int_equal(agent.client_count, 1);
	munmap(channel, sizeof(*channel));
	TAILQ_FIRST(&agent.clients)->due_ns = TAILQ_FIRST(&agent.clients)->inspected_ns = 0;
	loop_run_round(&agent);
	assert_int_equal(agent.client_count, 0);
}

static int sample_idle_cpus(struct platform *platform, struct corelend_cpu_sample *cpus)
{
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		cpus[cpu].time_ns = cpus[cpu].idle_ns = monotonic_ns();
	return sysconf(_SC_NPROCESSORS_CONF);
}

static void log_option(struct client *client)
{
	channel->speculation.ring.entries[channel->speculation.ring.head++] =
		(struct corelend_experience){ .option = CORELEND_OPTION_DISPATCH,
					      .steps = 1,
					      .saved_ns = 1,
					      .duration_ns = 2 };
	run_round(client);
}

static void await_loan(struct client *client)
{
	const struct speculation_state *speculation = state_of(client, &speculation_controller);

	client->view.settings.knobs.dispatch = CORELEND_DISPATCH_LEARNED;
	while (!cpus_count(&client->decision.lent_cpus)) {
		assert_null(speculation->learner);
		channel->slots[1].counts.calls++;
		run_round(client);
	}
	workqueue_flush(&agent.workqueue);
}

static void a_client_has_a_learner_only_around_its_loans(void **state)
{
	static struct platform_operations operations;
	struct speculation_state *speculation;
	struct client *client;
	json_t *described;

	need_two_cpus();
	operations = *agent.platform.operations;
	operations.sample = sample_idle_cpus;
	agent.platform.operations = &operations;
	join_well(0, 0);
	settle();
	client = TAILQ_FIRST(&agent.clients);
	speculation = state_of(client, &speculation_controller);
	for (int loan = 0; loan < 2; loan++) {
		await_loan(client);
		/* The second comes from the store, with what the first has learnt. */
		assert_int_equal(
			!!speculation->learner->table.values[0][CORELEND_OPTION_DISPATCH].visits,
			loan);
		log_option(client);
		client->view.settings.knobs.dispatch = CORELEND_DISPATCH_NEVER;
		speculation->lent_ns = client->due_ns = 0;
		loop_run_round(&agent);
		assert_null(speculation->learner);
	}
	described = client_to_json(client);
	assert_int_equal(json_integer_value(json_object_get(described, "options_learnt")), 2);
	json_decref(described);
}

static void a_second_agent_cannot_take_the_socket(void **state)
{
	assert_int_equal(protocol_listen(path), -EADDRINUSE);
	join_well(0, 1);
	settle();
	assert_int_equal(agent.client_count, 1);
}

static void another_user_can_neither_see_nor_replace_a_client(void **state)
{
	int connection = connect_as(STRANGER), memfd;
	const struct corelend_channel *own;
	json_t *status;

	join_well(0, 1);
	own = channel;
	status = answer(ask(connection, CORELEND_REQUEST_STATUS, 0, -1));
	assert_int_equal(json_array_size(json_object_get(status, "clients")), 0);
	json_decref(status);
	close(connection);
	assert_refused(ask(connect_as(STRANGER), CORELEND_REQUEST_HAND_OVER, 0, -1), "own user");
	/* To the agent this is a stranger's connection, whose process number is now root's. */
	memfd = make_channel(sizeof(*channel), SEALS, CORELEND_UAPI_VERSION, 1);
	close(ask(connect_as(STRANGER), CORELEND_REQUEST_JOIN, 0, memfd));
	close(memfd);
	settle();
	assert_int_equal(agent.client_count, 1);
	assert_true(own->decision_page.expiry_ns && !channel->decision_page.expiry_ns);
}

static sem_t disk;

static void await_disk(struct work_item *work_item)
{
	sem_wait(&disk);
}

static void do_nothing(struct work_item *work_item)
{
}

static void a_stuck_disk_delays_no_decision_and_loses_no_report(void **state)
{
	static struct work_item stuck = { .run = await_disk, .finish = do_nothing };
	int run = ask(-1, CORELEND_REQUEST_OPEN_RUN, TOKEN, -1);
	json_t *report = NULL;

	sem_init(&disk, 0, 0);
	workqueue_submit(&agent.workqueue, &stuck);
	join_well(TOKEN, 1);
	ask(run, CORELEND_REQUEST_REPORT, 0, -1);
	while (protocol_receive_json(run, 0, &report) == -ETIMEDOUT)
		sd_event_run(agent.event, UINT64_MAX);
	sem_post(&disk);
	assert_int_equal(channel->decision_page.decision.knobs.threads, 3);
	assert_int_equal(json_integer_value(json_object_get(report, "processes")), 1);
	json_decref(report);
	close(run);
}

static int any_descriptor(struct seed *seed)
{
	switch (below(seed, 4)) {
	case 0:
		return open("/dev/null", O_RDONLY);
	case 1:
		return socket(AF_UNIX, SOCK_SEQPACKET, 0);
	default:
		return make_channel(sizeof(*channel) >> !below(seed, 4), below(seed, 4) ? SEALS : 0,
				    CORELEND_UAPI_VERSION + !below(seed, 8), 1);
	}
}

/* Nearly right, so that they get further than random bytes do. The teardown looks for leaks. */
static void mangled_requests_of_every_kind_leave_the_agent_working(void **state)
{
	struct seed seed = seeded(8);
	int connections[4] = { -1, -1, -1, -1 }, run;

	for (int round = 0; round < 400; round++) {
		int *connection = &connections[below(&seed, ARRAY_SIZE(connections))];
		struct corelend_request request = {
			.version = CORELEND_UAPI_VERSION,
			.kind = below(&seed, CORELEND_REQUEST_HAND_OVER + 2),
			.run = below(&seed, 3),
		};
		struct packet packet = { .count = below(&seed, 4) };
		size_t size = below(&seed, 8) ? sizeof(request) : below(&seed, sizeof(request));

		/* Anywhere but in the process number, which must stay nobody's. */
		if (below(&seed, 2))
			((uint8_t *)&request)[below(&seed, offsetof(struct corelend_request,
								    pid))] = below(&seed, 256);
		for (size_t index = 0; index < packet.count; index++)
			packet.descriptors[index] = any_descriptor(&seed);
		if (*connection < 0 || protocol_send_packet(*connection, &request, size, &packet)) {
			if (*connection >= 0)
				close(*connection);
			*connection = protocol_connect(path);
			protocol_send_packet(*connection, &request, size, &packet);
		}
		while (packet.count)
			close(packet.descriptors[--packet.count]);
		if (below(&seed, 2))
			settle();
	}
	for (size_t index = 0; index < ARRAY_SIZE(connections); index++)
		close(connections[index]);
	settle();
	await_closings();
	assert_true(agent.totals.joined && agent.totals.refused);
	run = ask(-1, CORELEND_REQUEST_OPEN_RUN, TOKEN, -1);
	join_well(TOKEN, 42);
	assert_reported(run, 1, 42, "[]");
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)
	const struct CMUnitTest tests[] = {
		TEST(a_client_gets_its_runs_settings_until_the_agent_stops),
		TEST(counts_survive_an_exec_and_an_early_end),
		TEST(unsafe_channels_are_refused_with_a_note),
		TEST(a_process_of_an_unknown_run_stays_untuned),
		TEST(status_shows_a_user_only_its_own_and_names_as_text),
		TEST(malformed_packets_are_refused),
		TEST(a_scribbled_channel_harms_nothing),
		TEST(the_agents_own_work_does_not_make_a_core_wanted),
		TEST(a_runtime_of_another_version_is_named_in_the_report),
		TEST(a_program_that_drops_its_channel_is_tuned_no_more),
		TEST(a_client_has_a_learner_only_around_its_loans),
		TEST(a_second_agent_cannot_take_the_socket),
		TEST(another_user_can_neither_see_nor_replace_a_client),
		TEST(a_stuck_disk_delays_no_decision_and_loses_no_report),
		TEST(mangled_requests_of_every_kind_leave_the_agent_working),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
