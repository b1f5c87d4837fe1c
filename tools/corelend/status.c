// SPDX-License-Identifier: MIT
/* corelend status: the agent, and what it has decided for each of the user's programs. */
#include <stdlib.h>

#include "tools/corelend/commands.h"
#include "tools/corelend/run/summary.h"
#include "tools/corelend/util/agent_client.h"
#include "tools/corelend/util/busy.h"
#include "tools/corelend/util/format.h"
#include "tools/corelend/util/json_get.h"
#include "tools/corelend/util/options.h"
#include "tools/corelend/util/style.h"

static const char usage[] =
	"Usage: corelend status [--json]\n"
	"\n"
	"Shows the programs that are being tuned, with the settings of each and the reason\n"
	"for them. With the system agent it also shows every process that is starved,\n"
	"throttled or spinning. You see your own programs, and root sees everyone's.\n"
	"\n"
	"  --json  print everything that the agent reports, in a stable form for scripts\n"
	"\n"
	"Example: corelend status --json | jq '.clients[].reason'\n";

static void print_client(const json_t *client)
{
	const json_t *tm = json_object_get(client, "tm");
	const json_t *speculation = json_object_get(client, "speculation");
	const json_t *openmp = json_object_get(client, "openmp");
	const char *knob;
	json_t *value;

	style_print(STYLE_HEADING, "\nclient:");
	printf(" %lld (%s)", get_integer(client, "pid"), get_text(client, "name"));
	if (json_object_size(json_object_get(client, "knobs")))
		printf("\n  knobs:");
	json_object_foreach(json_object_get(client, "knobs"), knob, value)
		printf(" %s=%s", knob, json_string_value(value));
	putchar('\n');
	style_fold(printf("  reason: "), "%s", get_text(client, "reason"));
	if (json_is_true(json_object_get(client, "bound")))
		printf("  cpu limit: %lld CPU%s\n", get_integer(client, "share"),
		       plural(get_integer(client, "share")));
	if (summary_gain(client))
		printf("  gain: %s\n", format_gain(summary_gain(client)).text);
	if (*get_text(client, "advice"))
		style_fold(printf("  hint: "), "%s", get_text(client, "advice"));
	if (*get_text(client, "trouble"))
		printf("  error: %s\n", get_text(client, "trouble"));
	if (get_integer(tm, "commits"))
		printf("  transactions: %lld committed, %lld aborted, by %lld threads\n",
		       get_integer(tm, "commits"), get_integer(tm, "aborts"),
		       get_integer(client, "threads"));
	if (get_integer(client, "progress"))
		printf("  progress: %lld\n", get_integer(client, "progress"));
	if (get_integer(openmp, "regions"))
		printf("  regions: %lld run, %lld resized\n", get_integer(openmp, "regions"),
		       get_integer(openmp, "resized_regions"));
	if (get_integer(speculation, "calls"))
		printf("  calls: %lld made, %lld dispatched, %lld committed\n",
		       get_integer(speculation, "calls"), get_integer(speculation, "dispatched"),
		       get_integer(speculation, "committed"));
	if (json_array_size(json_object_get(speculation, "loops")))
		printf("  loops: %zu found; %lld iterations dispatched, %lld committed\n",
		       json_array_size(json_object_get(speculation, "loops")),
		       get_integer(speculation, "dispatched"),
		       get_integer(speculation, "committed"));
}

static void print_process(const json_t *process)
{
	style_print(STYLE_HEADING, "\nprocess:");
	printf(" %lld (%s)\n", get_integer(process, "pid"), get_text(process, "name"));
	busy_print(process);
}

static void print_status(const json_t *status)
{
	const json_t *agent = json_object_get(status, "agent");
	const json_t *clients = json_object_get(status, "clients");
	const json_t *busy = json_object_get(status, "busy");
	const json_t *client, *process;
	size_t index;

	style_print(STYLE_HEADING, "agent:");
	if (!json_is_object(agent)) {
		puts(" none; \"corelend run -- PROG\" starts one, which exits with the last run");
		return;
	}
	printf(" %lld (%s%s)\n", get_integer(agent, "pid"), get_text(agent, "platform"),
	       json_is_true(json_object_get(agent, "dry_run")) ? ", dry run" : "");
	if (json_is_string(json_object_get(status, "idle_cpus")))
		printf("  idle cpus: %s\n",
		       *get_text(status, "idle_cpus") ? get_text(status, "idle_cpus") : "none");
	printf("  clients: %zu\n", json_array_size(clients));
	if (json_is_array(busy))
		printf("  busy processes: %zu\n", json_array_size(busy));
	json_array_foreach(clients, index, client)
		print_client(client);
	json_array_foreach(busy, index, process)
		if (json_array_size(json_object_get(process, "states")))
			print_process(process);
}

int command_status(int argc, char **argv)
{
	bool as_json;
	int exit_status = parse_json_option(argc, argv, usage, &as_json);
	struct agent_client connection = { .socket = -1 };
	json_t *status;

	if (exit_status != OPTIONS_ACCEPTED)
		return exit_status;
	status = agent_client_get_status(&connection);
	if (!status) {
		complain("%s", connection.error);
		return EXIT_FAILURE;
	}
	if (as_json)
		print_json(status);
	else
		print_status(status);
	json_decref(status);
	return EXIT_SUCCESS;
}
