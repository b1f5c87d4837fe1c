// SPDX-License-Identifier: MIT
/* A whole local agent in the test's own process, which is also its client. */
#include "agent/server.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "agent/client.h"
#include "agent/cpus.h"
#include "agent/describe.h"
#include "agent/units.h"
#include "agent/wire.h"
#include "tests/unit/unit.h"

#define TOKEN 0x1234
#define SEALS (F_SEAL_SHRINK | F_SEAL_GROW)

static struct agent agent;
static struct server server;
static char path[64];
static struct corelend_channel *channel;
static int descriptors_before;

static int count_descriptors(void)
{
	DIR *directory = opendir("/proc/self/fd");
	int count = 0;

	while (directory && readdir(directory))
		count++;
	return directory && !closedir(directory) ? count : -1;
}

static int start(void **state)
{
	descriptors_before = count_descriptors();
	memset(&agent, 0, sizeof(agent));
	snprintf(path, sizeof(path), P_tmpdir "/corelend-test-%d.sock", getpid());
	agent.guardian.local = true;
	return platform_open_local(&agent.platform) || agent_start(&agent) ||
	       server_start(&server, &agent, wire_listen(path));
}

static int stop(void **state)
{
	const struct user *user;

	server_stop(&server);
	LIST_FOREACH(user, &agent.users, link)
		while (__atomic_load_n(&user->closings, __ATOMIC_ACQUIRE))
			sched_yield();
	agent_stop(&agent);
	return unlink(path) || count_descriptors() != descriptors_before;
}

static void settle(void)
{
	/* A round may be due again by the time that it is over. */
	for (int events = 0; events < 1000 && sd_event_run(agent.event, 0) > 0; events++)
		errands_await(&agent.errands);
}

static int ask(int connection, enum corelend_request_kind kind, uint64_t token, int passed)
{
	const struct corelend_request request = {
		.version = CORELEND_UAPI_VERSION,
		.kind = kind,
		.run = token,
		.settings = { .fixed = 1 << CORELEND_KNOB_THREADS, .knobs.threads = 3 },
	};

	connection = connection < 0 ? wire_connect(path) : connection;
	assert_int_equal(wire_send(connection, &request, sizeof(request), passed), 0);
	return connection;
}

static json_t *answer(int connection)
{
	json_t *reply;

	settle();
	assert_int_equal(wire_receive_json(connection, 0, &reply), 0);
	return reply;
}

static void join(size_t size, int seals, uint32_t version, uint64_t token, uint64_t commits)
{
	int memfd = memfd_create("test", MFD_ALLOW_SEALING);

	assert_int_equal(ftruncate(memfd, size) || fcntl(memfd, F_ADD_SEALS, seals), 0);
	channel = mmap(NULL, sizeof(*channel), PROT_READ | PROT_WRITE, MAP_SHARED, memfd, 0);
	channel->header = (struct corelend_header){ CORELEND_CHANNEL_MAGIC, version, 2, 0 };
	channel->slots[1].counts.commits = commits;
	close(ask(-1, CORELEND_REQUEST_JOIN, token, memfd));
	close(memfd);
}

static void join_well(uint64_t token, uint64_t commits)
{
	join(sizeof(*channel), SEALS, CORELEND_UAPI_VERSION, token, commits);
}

static void assert_reported(int run, json_int_t processes, json_int_t commits, const char *note)
{
	json_t *report = answer(ask(run, CORELEND_REQUEST_REPORT, 0, -1));
	char *notes = json_dumps(json_object_get(report, "notes"), 0);

	assert_int_equal(json_integer_value(json_object_get(report, "processes")), processes);
	assert_int_equal(json_integer_value(
				 json_object_get(json_object_get(report, "tm"), "commits")),
			 commits);
	assert_non_null(strstr(notes, note));
	free(notes);
	json_decref(report);
	close(run);
}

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
	own = describe_agent(&agent, getuid());
	other = describe_agent(&agent, getuid() + 1);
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
		int connection = wire_connect(path);
		size_t size = below(&seed, 2) ? sizeof(struct corelend_request) :
						1 + below(&seed, sizeof(words));
		json_t *reply;

		for (size_t index = 0; index < sizeof(words) / sizeof(words[0]); index++)
			words[index] = below(&seed, UINT32_MAX);
		words[0] = below(&seed, 4) ? CORELEND_UAPI_VERSION : 0;
		words[1] = (uint32_t[]){ CORELEND_REQUEST_OPEN_RUN, CORELEND_REQUEST_REPORT,
					 99 }[below(&seed, 3)];
		assert_int_equal(wire_send(connection, words, size, round % 2 ? STDIN_FILENO : -1),
				 0);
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
		agent_round(&agent);
		status = describe_agent(&agent, 0);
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
	agent_round(&agent);
	for (start_ns = agent.cpus[cpu].time_ns;
	     agent.cpus[cpu].time_ns - start_ns < 100 * MILLISECOND;)
		agent_round(&agent);
	assert_int_equal(cpus_set_affinity(0, &own), 0);
	assert_true(cpus_has(&agent.arbiter.idle, cpu));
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
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
