// SPDX-License-Identifier: MIT
/*
 * Discovery and the loops controller. The processes are real and asleep, their clocks and the CPUs'
 * are modelled, and the test plays the runner by writing to its page.
 */
#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "agent/controllers/loops/loops.h"
#include "agent/controllers/loops/state.h"
#include "agent/report/report.h"
#include "common/clock.h"
#include "common/cpus.h"
#include "common/knobs.h"
#include "tests/unit/agent/local_agent.h"

/* Long enough for several scans, in a test that nothing happens. */
#define WHILE (80 * MILLISECOND)

#define await(condition)                                                           \
	for (uint64_t end_ns = monotonic_ns() + 10 * SECOND; !(condition); step()) \
	assert_true(monotonic_ns() < end_ns)

/* Each of the program's rates is in CPUs. */
static struct model {
	pid_t program, runner;
	unsigned int home, spare, runnable, spawns;
	double main_rate, others_rate, system_share, runner_rate, foreign_rate;
	double main_ns, others_ns, runner_ns, spare_idle_ns;
	uint64_t now_ns;
} model;

static struct platform_operations modelled_platform;
static int run;

static void advance(void)
{
	uint64_t elapsed_ns = monotonic_ns() - model.now_ns;

	model.now_ns += elapsed_ns;
	model.main_ns += model.main_rate * elapsed_ns;
	model.others_ns += model.others_rate * elapsed_ns;
	model.runner_ns += model.runner_rate * elapsed_ns;
	model.spare_idle_ns += fmax(1 - model.runner_rate - model.foreign_rate, 0) * elapsed_ns;
}

static pid_t start_sleeper(void)
{
	pid_t pid = fork();

	if (!pid) {
		closefrom(0);
		_exit(prctl(PR_SET_PDEATHSIG, SIGKILL) || pause());
	}
	assert_true(pid > 0);
	return pid;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
uint64_t __wrap_process_cpu_ns(pid_t pid);
struct task_schedule __wrap_process_schedule(pid_t pid);
struct process_times __wrap_process_times(pid_t pid);
bool __wrap_process_task_status(pid_t pid, pid_t tid, struct task_status *status);
unsigned int __wrap_process_runnable(void);
char *__wrap_process_status_value(pid_t pid, const char *key);
int __wrap_posix_spawn(pid_t *pid);

uint64_t __wrap_process_cpu_ns(pid_t pid)
{
	if (pid == model.program)
		return model.main_ns + model.others_ns;
	if (pid == model.runner)
		return model.runner_ns;
	/* The top of the run must have run for its children to be listed. */
	return pid == getpid() ? model.now_ns >> 10 : 0;
}

struct task_schedule __wrap_process_schedule(pid_t pid)
{
	return (struct task_schedule){ .run_ns = pid == model.program ? model.main_ns : 0 };
}

struct process_times __wrap_process_times(pid_t pid)
{
	return (struct process_times){ model.main_ns * (1 - model.system_share),
				       model.main_ns * model.system_share };
}

bool __wrap_process_task_status(pid_t pid, pid_t tid, struct task_status *status)
{
	*status = (struct task_status){ .cpu = model.home };
	return true;
}

unsigned int __wrap_process_runnable(void)
{
	return model.runnable;
}

char *__wrap_process_status_value(pid_t pid, const char *key)
{
	assert_string_equal(key, "State");
	return strdup(pid == model.program ? "R (running)" : "S (sleeping)");
}

int __wrap_posix_spawn(pid_t *pid)
{
	*pid = model.runner = start_sleeper();
	model.spawns++;
	model.runner_ns = 0;
	return 0;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static int sample_cpus(struct platform *platform, struct corelend_cpu_sample *cpus)
{
	advance();
	cpus[model.home] = (struct corelend_cpu_sample){ .time_ns = model.now_ns };
	cpus[model.spare] = (struct corelend_cpu_sample){ .time_ns = model.now_ns,
							  .idle_ns = model.spare_idle_ns };
	return model.spare + 1;
}

static void step(void)
{
	advance();
	assert_true(sd_event_run(agent.event, MILLISECOND / MICROSECOND) >= 0);
}

static void pass(uint64_t time_ns)
{
	uint64_t until_ns = monotonic_ns() + time_ns;

	await(monotonic_ns() > until_ns);
}

static int start_model(void **state)
{
	struct corelend_cpus own;

	if (start(state) || cpus_get_affinity(0, &own))
		return -1;
	model = (struct model){
		.home = cpus_next(&own, 0), .runnable = 2, .main_rate = 1, .now_ns = monotonic_ns()
	};
	model.spare = cpus_next(&own, model.home + 1);
	modelled_platform = *agent.platform.operations;
	modelled_platform.sample = sample_cpus;
	agent.platform.operations = &modelled_platform;
	/* The two CPUs may be siblings on this machine. */
	agent.topology_work.sent = agent.topology_work.pending = true;
	return 0;
}

static void open_run(const char *setting)
{
	struct corelend_request request = { .version = CORELEND_UAPI_VERSION,
					    .kind = CORELEND_REQUEST_OPEN_RUN,
					    .run = TOKEN };
	char error[256];

	need_two_cpus();
	assert_true(settings_parse(&request.settings, "gang=off", error, sizeof(error)));
	assert_true(!setting || settings_parse(&request.settings, setting, error, sizeof(error)));
	model.program = model.program ?: start_sleeper();
	run = protocol_connect(path);
	assert_int_equal(protocol_send(run, &request, sizeof(request), -1), 0);
	await(!LIST_EMPTY(&server.sessions));
}

static void close_run(void)
{
	if (run)
		close(run);
	await(LIST_EMPTY(&server.sessions));
	run = 0;
}

static void end_program(void)
{
	if (model.program && !kill(model.program, SIGKILL))
		waitpid(model.program, NULL, 0);
	model.program = 0;
}

static int stop_model(void **state)
{
	close_run();
	end_program();
	await(!agent.client_count && (!model.runner || kill(model.runner, 0)));
	return stop(state);
}

static struct loops_state *loops(void)
{
	return state_of(TAILQ_FIRST(&agent.clients), &loops_controller);
}

static struct loops_page *await_runner(void)
{
	await(agent.client_count && loops()->runner);
	return loops()->runner->page;
}

static json_t *fetch_report(void)
{
	json_t *report;

	ask(run, CORELEND_REQUEST_REPORT, 0, -1);
	await(recv(run, &(char){ 0 }, 1, MSG_PEEK | MSG_DONTWAIT) >= 0);
	assert_int_equal(protocol_receive_json(run, 0, &report), 0);
	return report;
}

static size_t count_shown(void)
{
	json_t *status = status_to_json(&agent, geteuid());
	size_t count = json_array_size(json_object_get(status, "clients"));

	json_decref(status);
	return count;
}

static void a_process_that_computes_gets_a_runner_and_stays_hidden(void **state)
{
	const struct loops_page *page;
	json_t *report;

	open_run("placement=compact");
	page = await_runner();
	assert_true(model.main_ns > 20 * MILLISECOND);
	assert_int_equal(cpus_count(&page->lent), 1);
	assert_true(cpus_has(&page->lent, model.spare));
	assert_true(page->expiry_ns > model.now_ns);
	await(page->has_policy);
	assert_false(loops()->client->placed_ns);
	assert_int_equal(count_shown(), 0);
	end_program();
	report = fetch_report();
	assert_int_equal(json_integer_value(json_object_get(report, "processes")), 0);
	assert_int_equal(json_array_size(json_object_get(report, "clients")), 0);
	json_decref(report);
}

static void settings_rule_it_out(void **state)
{
	static const char *const settings[] = { "loops=off", "dispatch=never", "workers=0", NULL };

	for (size_t index = 0; index < ARRAY_SIZE(settings); index++) {
		agent.configuration.dry_run = !settings[index];
		open_run(settings[index]);
		pass(WHILE);
		assert_int_equal(agent.client_count, 0);
		close_run();
	}
}

static void only_a_lone_thread_in_user_mode_beside_an_idle_cpu_is_found(void **state)
{
	model.system_share = 0.9;
	open_run(NULL);
	pass(WHILE);
	model.system_share = 0;
	model.runnable = CORELEND_MAX_CPUS + 1;
	pass(WHILE);
	model.others_rate = 1;
	pass(WHILE);
	model.runnable = 2;
	pass(WHILE);
	assert_int_equal(agent.client_count, 0);
	model.others_rate = 0;
	await_runner();
}

static void the_loan_outlasts_its_runners_work_but_not_that_of_others(void **state)
{
	struct loops_page *page;

	open_run(NULL);
	page = await_runner();
	model.runner_rate = 1;
	for (uint64_t until_ns = model.now_ns + 2 * WHILE; model.now_ns < until_ns; step())
		assert_true(cpus_has(&page->lent, model.spare));
	model.runner_rate = 0;
	model.foreign_rate = 1;
	/* It runs as much as the other work does, but is no child of the runner. */
	page->workers[0] = model.program;
	await(!cpus_count(&page->lent));
	assert_false(loops()->usage.helpers[0].is_ours);
	model.foreign_rate = 0;
	await(cpus_count(&page->lent));
	page->wanted_workers = 0;
	await(!cpus_count(&page->lent));
	page->wanted_workers = 1;
	await(cpus_count(&page->lent));
	model.others_rate = 1;
	await(!cpus_count(&page->lent));
	assert_int_equal(model.spawns, 1);
}

static void record(struct loops_page *page)
{
	page->records[0] = (struct loop_record){ .function = "price\033",
						 .source = "price.c:14",
						 .cause = "sum",
						 .outcome = LOOP_MEMORY,
						 .jobs = 2,
						 .dispatched = 30 };
	memset(&page->records[1], 0xff, sizeof(page->records) - sizeof(*page->records));
	page->record_count = page->obstacle = UINT32_MAX;
	page->dispatched = 30;
}

static void a_runner_that_dies_is_replaced_twice_and_its_findings_add_up(void **state)
{
	const char *function, *reason, *obstacle;
	int processes, dispatched, jobs, pid;
	json_t *report;

	open_run("dispatch=always");
	for (unsigned int spawns = 1; spawns <= 3; spawns++) {
		await(model.spawns == spawns);
		record(await_runner());
		assert_int_equal(kill(model.runner, SIGKILL), 0);
	}
	await(!loops()->runner);
	pass(2 * WHILE);
	assert_int_equal(model.spawns, 3);
	assert_int_equal(agent.arbiter.loans, 0);
	assert_int_equal(count_shown(), 1);
	report = fetch_report();
	assert_int_equal(
		json_unpack(report, "{s:i, s:{s:i, s:[{s:i, s:s, s:s, s:i}!]}, s:[{s:{s:s}}]}",
			    "processes", &processes, "speculation", "dispatched", &dispatched,
			    "loops", "pid", &pid, "function", &function, "reason", &reason, "jobs",
			    &jobs, "clients", "speculation", "obstacle", &obstacle),
		0);
	assert_int_equal(processes, 1);
	assert_int_equal(dispatched, 90);
	assert_int_equal(pid, model.program);
	assert_int_equal(jobs, 6);
	assert_string_equal(function, "price\\x1b");
	assert_string_equal(reason, "Each iteration depends on the one before, through `sum`");
	assert_string_equal(obstacle, "corelend-loops was ended by signal 9");
	json_decref(report);
}

static void closing_the_run_ends_the_runner_and_the_next_has_its_policy(void **state)
{
	const struct loop_values learnt = { .key = 7, .options[2] = { 0.5F, 3 } };
	struct loops_page *page;
	siginfo_t ended;

	open_run(NULL);
	await_runner()->policy.loops[0] = learnt;
	close_run();
	while (agent.client_count)
		loop_run_round(&agent);
	assert_int_equal(waitid(P_PID, model.runner, &ended, WEXITED | WNOWAIT), 0);
	assert_int_equal(ended.si_status, SIGTERM);
	open_run(NULL);
	page = await_runner();
	await(page->has_policy);
	assert_int_equal(page->stored_policy.loops[0].key, learnt.key);
	assert_memory_equal(page->stored_policy.loops[0].options, learnt.options,
			    sizeof(learnt.options));
}

/* The time is all the kernel's, as when a program first touches its arrays. That rules out others. */
static bool finds_new_program(void)
{
	close_run();
	end_program();
	await(!agent.client_count);
	model.system_share = 1;
	advance();
	model.main_ns = 0;
	open_run(NULL);
	pass(WHILE);
	return agent.client_count;
}

static void a_program_that_has_gained_early_is_found_at_once(void **state)
{
	const struct loop_values learnt = { 7, LOOP_IS_EARLY, .options[2] = { 0.5F, 3 } };

	assert_false(finds_new_program());
	model.system_share = 0;
	await_runner()->policy.loops[0] = learnt;
	await(finds_new_program());
}

static void no_core_is_wanted_before_a_program_starts_its_threads(void **state)
{
	struct cpu_demand early = { .prelude = true }, later = { 0 };

	open_run(NULL);
	await_runner()->wanted_workers = 1;
	loops_controller.demand(loops(), &early, monotonic_ns());
	loops_controller.demand(loops(), &later, monotonic_ns());
	assert_int_equal(early.workers, 0);
	assert_int_equal(later.workers, 1);
}

static void a_program_that_makes_calls_loses_its_runner(void **state)
{
	struct client *client;

	open_run(NULL);
	await_runner();
	client = TAILQ_FIRST(&agent.clients);
	client->view.totals.calls = 1;
	loops_controller.observe(loops(), NULL, monotonic_ns());
	assert_null(loops()->runner);
	assert_false(loops()->active);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, start_model, stop_model)
	const struct CMUnitTest tests[] = {
		TEST(a_process_that_computes_gets_a_runner_and_stays_hidden),
		TEST(settings_rule_it_out),
		TEST(only_a_lone_thread_in_user_mode_beside_an_idle_cpu_is_found),
		TEST(the_loan_outlasts_its_runners_work_but_not_that_of_others),
		TEST(a_runner_that_dies_is_replaced_twice_and_its_findings_add_up),
		TEST(closing_the_run_ends_the_runner_and_the_next_has_its_policy),
		TEST(a_program_that_has_gained_early_is_found_at_once),
		TEST(no_core_is_wanted_before_a_program_starts_its_threads),
		TEST(a_program_that_makes_calls_loses_its_runner),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
