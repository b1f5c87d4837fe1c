// SPDX-License-Identifier: MIT
/* corelend status: the agent, and what it has decided for each of the user's programs. */
#include <getopt.h>
#include <stdlib.h>
#include <unistd.h>

#include "tools/corelend/commands.h"
#include "tools/corelend/fields.h"
#include "tools/corelend/link.h"

static const char usage[] =
	"Usage: corelend status [--json]\n"
	"\n"
	"Shows the programs being tuned, with each decision and its reason. Root sees every user's.\n"
	"\n"
	"  --json  print all that the agent reports, in a stable form\n"
	"\n"
	"Example: watch -n 0.5 corelend status\n";

static void print_heading(const char *heading)
{
	printf(isatty(STDOUT_FILENO) ? "\033[1m%s\033[0m" : "%s", heading);
}

static void print_client(const json_t *client)
{
	const json_t *tm = json_object_get(client, "tm");
	const json_t *speculation = json_object_get(client, "speculation");
	const char *knob;
	json_t *value;

	print_heading("\nclient:");
	printf(" %lld (%s)\n  knobs:", number_at(client, "pid"), text_at(client, "name"));
	json_object_foreach(json_object_get(client, "knobs"), knob, value)
		printf(" %s=%s", knob, json_string_value(value));
	printf("\n  reason: %s\n", text_at(client, "reason"));
	if (*text_at(client, "trouble"))
		printf("  trouble: %s\n", text_at(client, "trouble"));
	if (number_at(tm, "commits"))
		printf("  transactions: %lld committed, %lld aborted, by %lld threads\n",
		       number_at(tm, "commits"), number_at(tm, "aborts"),
		       number_at(client, "threads"));
	if (number_at(client, "progress"))
		printf("  progress: %lld\n", number_at(client, "progress"));
	if (number_at(speculation, "calls"))
		printf("  calls: %lld made, %lld dispatched, %lld committed\n",
		       number_at(speculation, "calls"), number_at(speculation, "dispatched"),
		       number_at(speculation, "committed"));
}

static void print_status(const json_t *status)
{
	const json_t *agent = json_object_get(status, "agent");
	const json_t *clients = json_object_get(status, "clients");
	const json_t *client;
	size_t index;

	print_heading("agent:");
	if (!json_is_object(agent)) {
		puts(" none; \"corelend run -- PROG\" starts one for as long as it is needed");
		return;
	}
	printf(" %lld (%s)\n", number_at(agent, "pid"), text_at(agent, "platform"));
	if (json_is_string(json_object_get(status, "idle_cpus")))
		printf("  idle cpus: %s\n",
		       *text_at(status, "idle_cpus") ? text_at(status, "idle_cpus") : "none");
	printf("  clients: %zu\n", json_array_size(clients));
	json_array_foreach(clients, index, client)
		print_client(client);
}

int command_status(int argc, char **argv)
{
	bool as_json;
	int exit_status = parse_viewing_options(argc, argv, usage, &as_json);
	struct link link = { .socket = -1 };
	json_t *status;

	if (exit_status >= 0)
		return exit_status;
	if (optind < argc) {
		complain("status takes no argument such as '%s': see corelend status --help",
			 argv[optind]);
		return EXIT_USAGE;
	}
	status = link_status(&link);
	if (!status) {
		complain("%s", link.error);
		return EXIT_FAILURE;
	}
	if (as_json)
		print_json(status);
	else
		print_status(status);
	json_decref(status);
	return EXIT_SUCCESS;
}
