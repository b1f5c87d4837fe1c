// SPDX-License-Identifier: MIT
/* corelend explain: a client's decisions in plain words, and what became of its loops and calls. */
#include <stdlib.h>

#include "tools/corelend/commands.h"
#include "tools/corelend/explain/annotate.h"
#include "tools/corelend/explain/decisions.h"
#include "tools/corelend/explain/last_run.h"
#include "tools/corelend/explain/timeline.h"
#include "tools/corelend/run/loop_summary.h"
#include "tools/corelend/run/summary.h"
#include "tools/corelend/util/agent_client.h"
#include "tools/corelend/util/format.h"
#include "tools/corelend/util/json_get.h"
#include "tools/corelend/util/options.h"
#include "tools/corelend/util/style.h"

/* Below this, the runtime's own work leaves little to gain. */
#define SHORT_CALL_US 20

static const char usage[] =
	"Usage: corelend explain [--report FILE] [--json | --svg] [PID]\n"
	"\n"
	"Shows the recent decisions for a program, and the measurements behind them. For each\n"
	"loop that was found, and each function passed to corelend_call(), it shows how much\n"
	"time was saved and why attempts to run it ahead failed. Without a PID, it explains the\n"
	"last program that you ran with \"corelend run\".\n"
	"\n"
	"  --report FILE  explain the run that wrote this report\n"
	"  --json         print JSON, in the form of a report\n"
	"  --svg          draw a timeline of the program's speed and the decisions\n"
	"\n"
	"Example: corelend run -- ./program && corelend explain --svg >timeline.svg\n";

struct request {
	const char *report_path;
	pid_t pid;
	bool as_json, as_svg;
};

static void print_function(const json_t *function)
{
	double saved_ms = get_real(function, "saved_ms"), call_us = get_real(function, "call_us");
	const json_t *finding;
	size_t index;

	putchar('\n');
	style_fold(
		printf("  "),
		"%s: %lld calls seen, of %.0f us each; %lld dispatched, %lld committed; %.1f ms %s",
		get_text(function, "name"), get_integer(function, "calls"), call_us,
		get_integer(function, "dispatched"), get_integer(function, "committed"),
		saved_ms < 0 ? -saved_ms : saved_ms, saved_ms < 0 ? "lost" : "saved");
	json_array_foreach(json_object_get(function, "findings"), index, finding) {
		printf("  %7lld %s: %s\n", get_integer(finding, "attempts"),
		       is_discarded(finding) ? "discarded" : "failed", get_text(finding, "cause"));
		if (*get_text(finding, "hint"))
			style_fold(printf("            hint: "), "%s", get_text(finding, "hint"));
	}
	if (call_us > 0 && call_us < SHORT_CALL_US && saved_ms <= 0)
		printf("            hint: give each call %d us of work or more\n", SHORT_CALL_US);
}

static void print_loop(const json_t *loop)
{
	double saved_ms = get_real(loop, "saved_ms");
	char name[LOOP_NAME_SIZE];

	putchar('\n');
	style_fold(printf("  "), "Loop in %s, at depth %lld: %s of the time", loop_name(loop, name),
		   get_integer(loop, "depth"), format_share(get_real(loop, "share")).text);
	if (get_integer(loop, "jobs"))
		style_fold(printf("    "),
			   "%lld of %lld jobs and %lld of %lld iterations committed; %s %s (%s)",
			   get_integer(loop, "committed_jobs"), get_integer(loop, "jobs"),
			   get_integer(loop, "committed"), get_integer(loop, "dispatched"),
			   format_duration(fabs(saved_ms)).text, saved_ms < 0 ? "lost" : "saved",
			   format_gain(get_real(loop, "gain")).text);
	style_fold(printf("    "), "%s.", get_text(loop, "reason"));
}

static void print_client(const json_t *client)
{
	const json_t *speculation = json_object_get(client, "speculation"), *function, *loop;
	size_t index;

	style_print(STYLE_HEADING, "%s (%lld)", get_text(client, "name"),
		    get_integer(client, "pid"));
	printf(": %s\n", summary_reason(client));
	if (*get_text(client, "trouble"))
		printf("  Error: %s\n", get_text(client, "trouble"));
	if (*get_text(speculation, "obstacle"))
		printf("  %s ran serially when %s.\n",
		       get_integer(speculation, "calls") ? "Calls" : "Loops",
		       get_text(speculation, "obstacle"));
	if (*get_text(client, "advice"))
		style_fold(printf("  Hint: "), "%s", get_text(client, "advice"));
	explain_decisions(client);
	json_array_foreach(json_object_get(speculation, "functions"), index, function)
		print_function(function);
	json_array_foreach(json_object_get(speculation, "loops"), index, loop)
		print_loop(loop);
}

static void print_report(const json_t *report, const char *which)
{
	const json_t *clients = json_object_get(report, "clients"), *client;
	size_t index;

	if (*get_text(report, "error"))
		printf("Tuning stopped before the end of %s run: %s\n", which,
		       get_text(report, "error"));
	else if (!json_array_size(clients))
		printf("Nothing was tuned in %s run: no process ran %s.\n", which,
		       SUMMARY_WAYS_TO_JOIN);
	json_array_foreach(clients, index, client) {
		if (index)
			putchar('\n');
		print_client(client);
	}
}

/* Drops every other client, and the report itself if that leaves none. */
static json_t *keep_process(json_t *report, pid_t pid)
{
	json_t *kept = json_array(), *client;
	size_t index;

	json_array_foreach(json_object_get(report, "clients"), index, client)
		if (get_integer(client, "pid") == pid)
			json_array_append(kept, client);
	json_decref(report);
	if (json_array_size(kept))
		return json_pack("{s:o}", "clients", kept);
	json_decref(kept);
	return NULL;
}

/* A running client, or else one of the last run. Returns NULL after complaining. */
static json_t *fetch_client(pid_t pid)
{
	struct agent_client connection = { .socket = -1 };
	json_t *report = agent_client_get_process(&connection, pid);

	if (!report) {
		complain("%s", connection.error);
		return NULL;
	}
	annotate_clients(report);
	report = keep_process(report, pid);
	if (!report && last_run_exists())
		report = keep_process(last_run_load(), pid);
	if (!report)
		complain(
			"process %d is not being tuned, or belongs to another user: start it with corelend run, or have root use corelend attach",
			pid);
	return report;
}

static json_t *fetch(const struct request *request)
{
	json_t *report;

	if (!request->report_path)
		return request->pid ? fetch_client(request->pid) : last_run_load();
	report = report_load(request->report_path);
	if (!report || !request->pid)
		return report;
	report = keep_process(report, request->pid);
	if (!report)
		complain("process %d is not in %s", request->pid, request->report_path);
	return report;
}

static bool handle_option(void *context, int option, const char *name, char *text)
{
	struct request *request = context;

	if (option == 'r')
		request->report_path = text;
	request->as_json |= option == 'j';
	request->as_svg |= option == 's';
	return true;
}

static int parse(int argc, char **argv, struct request *request)
{
	static const struct option options[] = {
		{ "report", required_argument, NULL, 'r' },
		{ "json", no_argument, NULL, 'j' },
		{ "svg", no_argument, NULL, 's' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	static const struct command_syntax syntax = { usage, options, NULL, handle_option };
	int status = parse_options(argc, argv, &syntax, request);

	if (status != OPTIONS_ACCEPTED)
		return status;
	if (request->as_json && request->as_svg) {
		complain("give --json or --svg, not both");
		return EXIT_USAGE;
	}
	if (optind == argc)
		return OPTIONS_ACCEPTED;
	request->pid = parse_pid(argv[optind]);
	if (!request->pid || optind + 1 < argc) {
		complain(
			"explain takes one PID, not '%s': to explain a report, put its file after --report",
			argv[argc - 1]);
		return EXIT_USAGE;
	}
	return OPTIONS_ACCEPTED;
}

static bool has_history(const json_t *report)
{
	const json_t *clients = json_object_get(report, "clients");

	if (json_object_get(json_array_get(clients, 0), "history"))
		return true;
	complain("there is nothing to draw: %s", json_array_size(clients) ?
							 "the report has no history" :
							 "no process of that run was tuned");
	return false;
}

int command_explain(int argc, char **argv)
{
	struct request request = { 0 };
	int status = parse(argc, argv, &request);
	json_t *report;

	if (status != OPTIONS_ACCEPTED)
		return status;
	report = fetch(&request);
	status = !report || (request.as_svg && !has_history(report)) ? EXIT_FAILURE : EXIT_SUCCESS;
	if (!status && request.as_json)
		print_json(report);
	else if (!status && request.as_svg)
		timeline_print(report, stdout);
	else if (!status)
		print_report(report, request.report_path ? "that" : "the last");
	json_decref(report);
	return status;
}
