// SPDX-License-Identifier: MIT
/* corelend status: the agent, and what it has decided for each of the user's programs. */
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <unistd.h>

#include "tools/corelend/commands.h"
#include "tools/corelend/link.h"

static const char usage[] =
	"Usage: corelend status [--json]\n"
	"\n"
	"Shows the programs being tuned, with each decision and its reason. Root sees every user's.\n"
	"\n"
	"  --json  print all that the agent reports, in a stable form\n"
	"\n"
	"Example: watch -n 0.5 corelend status\n";

static const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

static long long number_at(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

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

static json_t *fetch_status(struct link *link)
{
	int error = link_open(link, false);

	if (error == -ENOENT)
		return json_pack("{s:n, s:n, s:[]}", "agent", "idle_cpus", "clients");
	if (error)
		return NULL;
	link_send(link, (struct corelend_request){ .kind = CORELEND_REQUEST_STATUS });
	return link_receive(link);
}

int command_status(int argc, char **argv)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	struct link link = { .socket = -1 };
	bool as_json = false;
	json_t *status;
	int option;

	while ((option = getopt_long(argc, argv, ":h", options, NULL)) == 'j')
		as_json = true;
	if (option == 'h')
		return fputs(usage, stdout) < 0;
	if (option != -1)
		return complain_of_option(argv, option);
	if (optind < argc) {
		complain("status takes no argument such as '%s': see corelend status --help",
			 argv[optind]);
		return EXIT_USAGE;
	}
	status = fetch_status(&link);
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
