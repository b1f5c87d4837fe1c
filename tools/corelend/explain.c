// SPDX-License-Identifier: MIT
/* corelend explain: a client's decisions in plain words, and what became of its calls. */
#include <getopt.h>
#include <stdlib.h>

#include "tools/corelend/annotate.h"
#include "tools/corelend/commands.h"
#include "tools/corelend/fields.h"
#include "tools/corelend/last_run.h"
#include "tools/corelend/link.h"

/* Below this, the runtime's own work leaves little to gain. */
#define SHORT_CALL_US 20

static const char usage[] =
	"Usage: corelend explain [--json] [PID]\n"
	"\n"
	"Says what was tried and chosen for a program, and for each function given to corelend_call(),\n"
	"what was saved, why attempts failed and what would mend that. With no PID, it explains the\n"
	"last corelend run.\n"
	"\n"
	"  --json  print the same as in a report\n"
	"\n"
	"Example: corelend run -- ./program && corelend explain\n";

static void print_trials(const json_t *tuning)
{
	const json_t *trial;
	size_t index;

	json_array_foreach(json_object_get(tuning, "trials"), index, trial) {
		if (!index)
			printf("\n  %8s  %-13s %-34s %s\n", "Until", "Trial", "Configuration",
			       "Reading");
		printf("  %6.2f s  %-13s %-34s %.3g %s a second, over %.0f ms\n",
		       real_at(trial, "ended_at_ms") / 1000, text_at(trial, "purpose"),
		       text_at(trial, "configuration"), real_at(trial, "per_second"),
		       text_at(trial, "kpi"), real_at(trial, "milliseconds"));
	}
}

static void print_function(const json_t *function)
{
	double saved_ms = real_at(function, "saved_ms"), call_us = real_at(function, "call_us");
	const json_t *finding;
	size_t index;

	printf("\n  %s: %lld calls seen, of %.0f us each; %lld dispatched, %lld committed; %.1f ms %s\n",
	       text_at(function, "name"), number_at(function, "calls"), call_us,
	       number_at(function, "dispatched"), number_at(function, "committed"),
	       saved_ms < 0 ? -saved_ms : saved_ms, saved_ms < 0 ? "lost" : "saved");
	json_array_foreach(json_object_get(function, "findings"), index, finding) {
		printf("  %7lld failed: %s\n", number_at(finding, "attempts"),
		       text_at(finding, "cause"));
		if (*text_at(finding, "hint"))
			printf("            hint: %s\n", text_at(finding, "hint"));
	}
	if (call_us > 0 && call_us < SHORT_CALL_US && saved_ms <= 0)
		printf("            hint: give each call %d us of work or more\n", SHORT_CALL_US);
}

static void print_client(const json_t *client)
{
	const json_t *speculation = json_object_get(client, "speculation"), *function;
	size_t index;

	printf("%s (%lld): %s\n", text_at(client, "name"), number_at(client, "pid"),
	       *text_at(client, "reason") ? text_at(client, "reason") :
					    "it ended before the agent met it");
	if (*text_at(client, "trouble"))
		printf("  Trouble: %s\n", text_at(client, "trouble"));
	if (*text_at(speculation, "obstacle"))
		printf("  Calls ran serially when %s.\n", text_at(speculation, "obstacle"));
	print_trials(json_object_get(client, "tuning"));
	json_array_foreach(json_object_get(speculation, "functions"), index, function)
		print_function(function);
}

static void print_report(const json_t *report)
{
	const json_t *clients = json_object_get(report, "clients"), *client;
	size_t index;

	if (*text_at(report, "error"))
		printf("The last run was not tuned to its end: %s\n", text_at(report, "error"));
	else if (!json_array_size(clients))
		puts("No process of the last run joined: none ran a transaction or called corelend.");
	json_array_foreach(clients, index, client) {
		if (index)
			putchar('\n');
		print_client(client);
	}
}

/* Returns NULL after complaining. */
static json_t *fetch_client(long long pid)
{
	struct link link = { .socket = -1 };
	json_t *status = link_status(&link), *client, *report = NULL;
	size_t index;

	json_array_foreach(json_object_get(status, "clients"), index, client)
		if (number_at(client, "pid") == pid && !report)
			report = json_pack("{s:[O]}", "clients", client);
	if (!status)
		complain("%s", link.error);
	else if (!report)
		complain("process %lld is no running client of yours: corelend status lists them",
			 pid);
	json_decref(status);
	annotate_clients(report);
	return report;
}

int command_explain(int argc, char **argv)
{
	bool as_json;
	int status = parse_viewing_options(argc, argv, usage, &as_json);
	long long pid = 0;
	json_t *report;
	char *end = "";

	if (status >= 0)
		return status;
	if (optind < argc)
		pid = strtoll(argv[optind], &end, 10);
	if (optind < argc && (*end || pid <= 0 || optind + 1 < argc)) {
		complain("explain takes one process number, not '%s': see corelend explain --help",
			 argv[argc - 1]);
		return EXIT_USAGE;
	}
	report = pid ? fetch_client(pid) : last_run_load();
	if (!report)
		return EXIT_FAILURE;
	if (as_json)
		print_json(report);
	else
		print_report(report);
	json_decref(report);
	return EXIT_SUCCESS;
}
