// SPDX-License-Identifier: MIT
/* corelend run: opens a run with an agent, runs the program in it, and fetches the report. */
#include "tools/corelend/run/run.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/knobs.h"
#include "common/units.h"
#include "lib/hook/environment.h"
#include "lib/hook/program.h"
#include "lib/tm/rtm.h"
#include "tools/corelend/commands.h"
#include "tools/corelend/explain/annotate.h"
#include "tools/corelend/explain/last_run.h"
#include "tools/corelend/run/child.h"
#include "tools/corelend/run/elf_check.h"
#include "tools/corelend/run/headroom.h"
#include "tools/corelend/run/report_file.h"
#include "tools/corelend/run/seccomp.h"
#include "tools/corelend/run/service_manager.h"
#include "tools/corelend/run/summary.h"
#include "tools/corelend/util/agent_client.h"
#include "tools/corelend/util/options.h"
#include "tools/corelend/util/system.h"

static const char usage[] =
	"Usage: corelend run [OPTION]... -- PROG [ARGUMENT]...\n"
	"\n"
	"Runs PROG and tunes it, along with the processes that it starts. Its input, output,\n"
	"signals and exit status pass through unchanged. When it exits, a short summary on\n"
	"stderr says which settings were chosen and how much they gained.\n"
	"\n"
	"  --set KEY=VALUE  give one knob a fixed value; the others are still tuned\n"
	"  --report FILE    write what was measured, tried and chosen to FILE, as JSON\n"
	"  --dry-run        measure and advise, but change nothing\n"
	"  -q, --quiet      print no summary; warnings are still printed\n"
	"\n"
	"The knobs are:\n"
	"  backend    the algorithm for transactions: lock, norec, tl2, tinystm, swisstm, htm\n"
	"             or hybrid\n"
	"  budget     how often to try a transaction in hardware, from 1 to 20\n"
	"  capacity   what happens to that budget when a transaction is too large for the\n"
	"             hardware: giveup, decrease or halve\n"
	"  threads    how many threads may run transactions or be in an OpenMP team, or all\n"
	"  placement  how to pin threads to CPUs: none (the default), compact, spread, or auto\n"
	"             to try each\n"
	"  workers    the most idle cores on which to run calls ahead\n"
	"  dispatch   when to run a predicted call ahead: learned (the default), always or never\n"
	"  gang       whether processes that spin take turns on the cores: auto (the default)\n"
	"             or off\n"
	"  resize     whether BLAS and OpenMP may get other thread counts, which can change the\n"
	"             last bits of results: no (the default) or yes\n"
	"  loops      whether to find the program's loops and run them ahead on idle cores: auto\n"
	"             (the default) or off\n"
	"\n"
	"Example: corelend run --set threads=4 --report report.json -- ./program\n";

struct request {
	struct corelend_settings settings;
	const char *report_path;
	int report_file;
	bool quiet;
	char **command;
	char path[PATH_MAX];
};

static bool handle_option(void *context, int option, const char *name, char *text)
{
	struct request *request = context;
	char error[256];

	if (option == 's' && !settings_parse(&request->settings, text, error, sizeof(error))) {
		complain("%s", error);
		return false;
	}
	if (option == 'r')
		request->report_path = text;
	if (option == 'n')
		request->settings.flags |= CORELEND_RUN_DRY;
	request->quiet |= option == 'q';
	return true;
}

/* Returns an exit status, which stands unless there is a command to run. */
static int parse(int argc, char **argv, struct request *request)
{
	static const struct option options[] = {
		{ "set", required_argument, NULL, 's' }, { "report", required_argument, NULL, 'r' },
		{ "dry-run", no_argument, NULL, 'n' },	 { "quiet", no_argument, NULL, 'q' },
		{ "help", no_argument, NULL, 'h' },	 { 0 },
	};
	static const struct command_syntax syntax = { usage, options, "+:hq", handle_option };
	int status = parse_options(argc, argv, &syntax, request);

	if (status != OPTIONS_ACCEPTED)
		return status;
	if (optind == argc) {
		complain("no program to run: give one, as in corelend run -- ./program");
		return EXIT_USAGE;
	}
	if (backend_uses_hardware(request->settings.knobs.backend) && !tm_rtm_usable()) {
		complain(
			"that back end needs Intel's RTM, which is missing, turned off or faulty on this CPU: choose another, such as tinystm");
		return EXIT_USAGE;
	}
	request->command = argv + optind;
	return EXIT_SUCCESS;
}

/* Takes the hook of an outer run out of LD_AUDIT, and keeps the user's own entries. */
static void remove_hook(void)
{
	char *list = strdupa(getenv(HOOK_VARIABLE) ?: "");
	struct hook_entry entry;

	while (hook_entry_find(list, &entry)) {
		hook_entry_remove(list, &entry);
		setenv(HOOK_VARIABLE, list, 1);
	}
}

/* Not by LD_PRELOAD, which would stop any ASan program from starting. */
static void offer_hook(const char *program)
{
	static const char untuned[] = "so transactions and thread pools are not tuned";
	char path[PATH_MAX];

	remove_hook();
	if (program_examine(AT_FDCWD, program) == PROGRAM_FOREIGN)
		return;
	installed_path(path, "lib/corelend" HOOK_FILE);
	if (access(path, R_OK)) {
		complain("cannot read %s (%s), %s: build or install corelend again", path,
			 strerror(errno), untuned);
	} else if (strpbrk(path, ":$")) {
		complain("%s cannot go in LD_AUDIT, %s: move corelend to a path without ':' or '$'",
			 path, untuned);
	} else if (!hook_has_namespace(getenv(TUNABLES_VARIABLE))) {
		complain(
			"GLIBC_TUNABLES leaves no namespace for corelend, %s: set glibc.rtld.nns to %d or less",
			untuned, LOADER_NAMESPACES - 1);
	} else {
		prepend_variable(HOOK_VARIABLE, path);
	}
}

/* Says what is out of reach in the @program, and returns whether anything is. */
static bool report_obstacle(const char *name, const char *program)
{
	const char *obstacle = elf_check_runtime(program) ?: elf_check_loader(program);
	bool has_libgomp = elf_contains_libgomp(program);

	if (elf_gains_privileges(program))
		complain("%s runs untuned: %s", name, obstacle);
	else if (obstacle || has_libgomp)
		complain("only gang scheduling applies to %s: %s%s", name,
			 obstacle ?: "its libgomp is linked statically",
			 has_libgomp ?
				 "; if it has to share the cores, set OMP_WAIT_POLICY=passive" :
				 "");
	return obstacle || has_libgomp;
}

static void open_run(struct agent_client *connection, const struct corelend_settings *settings)
{
	struct corelend_request request = { .kind = CORELEND_REQUEST_OPEN_RUN,
					    .settings = *settings };
	pid_t ptracer = agent_client_ptracer(connection);
	char token[17];

	arc4random_buf(&request.run, sizeof(request.run));
	request.run |= 1;
	agent_client_send(connection, request);
	snprintf(token, sizeof(token), "%" PRIx64, (uint64_t)request.run);
	setenv(CORELEND_ENV_SOCKET, connection->path, 1);
	setenv(CORELEND_ENV_RUN, token, 1);
	snprintf(token, sizeof(token), "%d", ptracer);
	if (ptracer && !settings->knobs.gang && !(settings->flags & CORELEND_RUN_DRY))
		setenv(CORELEND_ENV_PTRACER, token, 1);
	else
		unsetenv(CORELEND_ENV_PTRACER);
	/* These knobs need nothing of a runtime. */
	if (settings->fixed & ~(1U << CORELEND_KNOB_GANG | 1U << CORELEND_KNOB_LOOPS))
		setenv(CORELEND_ENV_AWAIT, "1", 1);
	else
		unsetenv(CORELEND_ENV_AWAIT);
	if (settings->flags & CORELEND_RUN_DRY)
		setenv(CORELEND_ENV_DRY_RUN, "1", 1);
	else
		unsetenv(CORELEND_ENV_DRY_RUN);
}

/* Returns the agent's report, or one that says why there is none. */
static json_t *fetch_report(struct agent_client *connection)
{
	json_t *report, *note;
	size_t index;

	agent_client_send(connection, (struct corelend_request){ .kind = CORELEND_REQUEST_REPORT });
	report = agent_client_receive(connection);
	agent_client_close(connection, report);
	if (!report)
		complain("%s; the program continued with its own settings", connection->error);
	json_array_foreach(json_object_get(report, "notes"), index, note)
		complain("%s", json_string_value(note));
	return report ?: json_pack("{s:s?}", "error", connection->error) ?: json_object();
}

/* False if the report that was asked for cannot be written. */
static bool save_report(const struct request *request, const json_t *report)
{
	last_run_save(report);
	return request->report_file < 0 ||
	       report_file_write(request->report_file, request->report_path, report);
}

/* With no client, a warning may have said why already, and "nothing to tune" would be wrong. */
static bool needs_summary(const json_t *report, bool obstacle, int status)
{
	if (json_array_size(json_object_get(report, "clients")) ||
	    json_array_size(json_object_get(report, "pools")))
		return true;
	return !obstacle && !json_object_get(report, "error") &&
	       !json_array_size(json_object_get(report, "notes")) &&
	       status != W_EXITCODE(EXIT_CANNOT_RUN, 0) && status != W_EXITCODE(EXIT_NOT_FOUND, 0);
}

/* Nothing of corelend stays or is loaded, so the program has all of its limits to itself. */
static _Noreturn void run_untuned(struct request *request, const char *why)
{
	json_t *report = json_pack("{s:s?}", "error", why) ?: json_object();
	int status;

	complain("%s; the program runs untuned", why);
	/* Or it would join the system agent, or the run around this one. */
	setenv(CORELEND_ENV_SOCKET, "", 1);
	if (save_report(request, report))
		child_exec(request->path, request->command);
	/* Only a parent can turn the program's success into the failure that this is. */
	status = child_run(request->path, request->command, NULL, 0);
	if (status < 0)
		child_exec(request->path, request->command);
	child_mirror(status ?: W_EXITCODE(EXIT_OWN_FAILURE, 0));
}

/*
 * As a rule the program is our child, so that the summary and the report are written before
 * our caller goes on. The first process of a container stays too, since it inherits orphans.
 */
static int run_program(struct request *request, const struct agent_client *connection)
{
	const int kept[] = { connection->socket, request->report_file };
	bool in_place = service_manager_knows_our_pid() && getpid() != 1;

	return (in_place ? child_exec_observed : child_run)(request->path, request->command, kept,
							    ARRAY_SIZE(kept));
}

static _Noreturn void run_tuned(struct request *request, struct agent_client *connection)
{
	const char *path = request->path;
	bool obstacle;
	json_t *report;
	int status;

	open_run(connection, &request->settings);
	obstacle = report_obstacle(request->command[0], path);
	if (!seccomp_can_count_filters())
		complain(
			"transactions and OpenMP are not tuned: /proc does not say how many seccomp filters are in force, as before Linux 5.9");
	offer_hook(path);
	status = run_program(request, connection);
	if (status < 0) {
		agent_client_close(connection, true);
		snprintf(connection->error, sizeof(connection->error), "cannot start a process: %s",
			 strerror(-status));
		run_untuned(request, connection->error);
	}
	report = fetch_report(connection);
	annotate_clients(report);
	if (!request->quiet && needs_summary(report, obstacle, status))
		summary_print(report, stderr);
	if (!save_report(request, report) && !status)
		status = W_EXITCODE(EXIT_OWN_FAILURE, 0);
	child_mirror(status);
}

/* Returns why there can be no run, or NULL. */
static const char *connect_to_agent(struct agent_client *connection)
{
	const char *no_room = headroom_for_run();

	if (no_room)
		return no_room;
	if (!seccomp_test_filters())
		return "a seccomp filter forbids system calls that corelend needs";
	return agent_client_open(connection, true) ? connection->error : NULL;
}

const char *run_for_report(const char *path, char **command,
			   const struct corelend_settings *settings, int kept,
			   struct finished_run *finished)
{
	static struct agent_client connection;
	const char *obstacle = connect_to_agent(&connection);

	if (obstacle)
		return obstacle;
	open_run(&connection, settings);
	offer_hook(path);
	finished->began_ns = monotonic_ns();
	finished->status = child_run(path, command, (int[]){ connection.socket, kept }, 2);
	finished->ended_ns = monotonic_ns();
	if (finished->status < 0) {
		agent_client_close(&connection, true);
		return strerror(-finished->status);
	}
	finished->report = fetch_report(&connection);
	return NULL;
}

int command_run(int argc, char **argv)
{
	/* Not on the stack, which the caller may have limited to little. */
	static struct request request = { .report_file = -1 };
	static struct agent_client connection;
	int status = parse(argc, argv, &request);
	const char *obstacle;

	if (!request.command)
		return status;
	child_prepare();
	status = child_find(request.command[0], request.path);
	if (status)
		return status;
	/* Now, and not once the program has run for an hour. */
	if (request.report_path) {
		request.report_file = report_file_open(request.report_path);
		if (request.report_file < 0)
			return EXIT_OWN_FAILURE;
	}
	obstacle = connect_to_agent(&connection);
	if (obstacle)
		run_untuned(&request, obstacle);
	run_tuned(&request, &connection);
}
