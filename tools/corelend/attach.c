// SPDX-License-Identifier: MIT
/* corelend attach and corelend detach: root names running programs to the system agent. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/cgroup.h"
#include "common/knobs.h"
#include "common/names.h"
#include "common/process.h"
#include "common/protocol.h"
#include "tools/corelend/commands.h"
#include "tools/corelend/util/agent_client.h"
#include "tools/corelend/util/json_get.h"
#include "tools/corelend/util/options.h"

#define NAME_OPTIONS                                                    \
	"  PID              that process and its descendants\n"         \
	"  --unit NAME      the processes of a systemd unit or slice\n" \
	"  --cgroup PATH    the processes in that cgroup and beneath it\n"

static const char attach_usage[] =
	"Usage: corelend attach [--set KEY=VALUE]... (PID | --unit NAME | --cgroup PATH)...\n"
	"       corelend attach --list\n"
	"\n"
	"Has the system agent tune programs that are already running, and those that start\n"
	"there later. Programs that spin then take turns on the cores. It needs root, and\n"
	"lasts until \"corelend detach\" or until the agent exits.\n"
	"\n" NAME_OPTIONS "  --set KEY=VALUE  gang=auto|off, or placement=none|compact|spread\n"
	"  --list           show what is named\n"
	"\n"
	"Example: corelend attach --unit solver.service\n";

static const char detach_usage[] =
	"Usage: corelend detach (PID | --unit NAME | --cgroup PATH)...\n"
	"\n"
	"Undoes \"corelend attach\". The programs run on with their own settings.\n"
	"\n" NAME_OPTIONS "\n"
	"Example: corelend detach --unit solver.service\n";

/**
 * struct naming_command - the command line
 * @settings: from --set
 * @lists: --list was given
 * @count: how many of @names are in use
 * @names: room for one in each argument
 */
struct naming_command {
	struct corelend_settings settings;
	bool lists;
	size_t count;
	struct corelend_name *names;
};

static bool add_name(struct naming_command *command, enum corelend_name_kind kind, const char *text)
{
	const char *wanted = name_parse(&command->names[command->count++], kind, text);

	if (wanted)
		complain("cannot use '%s': give %s", text, wanted);
	return !wanted;
}

static bool set_knob(struct corelend_settings *settings, const char *assignment)
{
	char error[256];

	if (!settings_parse(settings, assignment, error, sizeof(error)))
		complain("%s", error);
	else if (!settings_suit_name(settings))
		complain(
			"%s needs \"corelend run\": attach takes gang, and placement=none, compact or spread",
			assignment);
	else
		return true;
	return false;
}

static bool handle_option(void *request, int option, const char *name, char *text)
{
	struct naming_command *command = request;

	if (option == 's')
		return set_knob(&command->settings, text);
	if (option != 'l')
		return add_name(command, option == 'u' ? CORELEND_NAME_UNIT : CORELEND_NAME_CGROUP,
				text);
	command->lists = true;
	return true;
}

/* Returns the reply, or complains and returns NULL. */
static json_t *ask_system_agent(struct corelend_name_request request)
{
	struct agent_client connection = { .socket = protocol_connect(CORELEND_SYSTEM_SOCKET),
					   .path = CORELEND_SYSTEM_SOCKET };
	json_t *reply;

	if (connection.socket == -ENOENT || connection.socket == -ECONNREFUSED) {
		complain(
			"the system agent is not running: start it with \"systemctl start corelend-agent\", or start the program with \"corelend run\"");
		return NULL;
	}
	if (connection.socket < 0) {
		complain("cannot connect to the agent at %s: %s", connection.path,
			 strerror(-connection.socket));
		return NULL;
	}
	request.head.version = CORELEND_UAPI_VERSION;
	protocol_send(connection.socket, &request, sizeof(request), -1);
	reply = agent_client_receive(&connection);
	if (!reply)
		complain("%s", connection.error);
	close(connection.socket);
	return reply;
}

static int list_names(void)
{
	json_t *reply = ask_system_agent(
		(struct corelend_name_request){ .head.kind = CORELEND_REQUEST_NAMES });
	const json_t *name;
	size_t index;

	if (!reply)
		return EXIT_FAILURE;
	json_array_foreach(json_object_get(reply, "names"), index, name)
		printf("%s%s%s%s\n", get_text(name, "name"), *get_text(name, "knobs") ? "  " : "",
		       get_text(name, "knobs"),
		       json_is_true(json_object_get(name, "configured")) ?
			       "  (from the agent's settings)" :
			       "");
	json_decref(reply);
	return EXIT_SUCCESS;
}

static bool has_processes(const struct corelend_name *name)
{
	struct pid_list processes = process_list();
	char membership[CGROUP_MEMBERSHIP_SIZE];
	bool found = false;

	for (size_t index = 0; index < processes.count && !found; index++)
		found = read_text(membership, sizeof(membership), "/proc/%d/cgroup",
				  processes.pids[index]) &&
			name_depth(name, membership);
	free(processes.pids);
	return found;
}

/* A unit or a cgroup may be named before it starts, but an empty one is often a slip. */
static bool send_name(enum corelend_request_kind kind, const struct corelend_name *name,
		      const struct corelend_settings *settings)
{
	json_t *reply = ask_system_agent((struct corelend_name_request){
		.head = { .kind = kind, .settings = *settings }, .name = *name });
	char label[NAME_LABEL_SIZE];

	if (!reply)
		return false;
	json_decref(reply);
	if (kind == CORELEND_REQUEST_ATTACH && name->kind != CORELEND_NAME_PROCESS &&
	    !has_processes(name))
		complain("%s is named, but has no process now: check the spelling if it should",
			 name_label(name, label));
	return true;
}

static int carry_out(int argc, char **argv, const struct command_syntax *syntax,
		     enum corelend_request_kind kind, struct naming_command *command)
{
	int status = parse_options(argc, argv, syntax, command);

	if (status != OPTIONS_ACCEPTED)
		return status;
	while (optind < argc)
		if (!add_name(command, CORELEND_NAME_PROCESS, argv[optind++]))
			return EXIT_USAGE;
	if (command->lists && (command->count || command->settings.fixed))
		return complain_of_usage(argv[0], "--list takes nothing else");
	if (command->lists)
		return list_names();
	if (!command->count)
		return complain_of_usage(argv[0], "give a PID, --unit NAME or --cgroup PATH");
	status = EXIT_SUCCESS;
	for (size_t index = 0; index < command->count; index++)
		if (!send_name(kind, &command->names[index], &command->settings))
			status = EXIT_FAILURE;
	return status;
}

static int run_command(int argc, char **argv, enum corelend_request_kind kind)
{
	static const struct option options[] = {
		{ "set", required_argument, NULL, 's' },
		{ "list", no_argument, NULL, 'l' },
		{ "unit", required_argument, NULL, 'u' },
		{ "cgroup", required_argument, NULL, 'c' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	bool attaches = kind == CORELEND_REQUEST_ATTACH;
	const struct command_syntax syntax = {
		.usage = attaches ? attach_usage : detach_usage,
		.options = attaches ? options : options + 2, /* those two are attach's alone */
		.handle = handle_option,
	};
	struct naming_command command = { .names = calloc(argc, sizeof(*command.names)) };
	int status = EXIT_FAILURE;

	if (command.names)
		status = carry_out(argc, argv, &syntax, kind, &command);
	else
		complain("out of memory");
	free(command.names);
	return status;
}

int command_attach(int argc, char **argv)
{
	return run_command(argc, argv, CORELEND_REQUEST_ATTACH);
}

int command_detach(int argc, char **argv)
{
	return run_command(argc, argv, CORELEND_REQUEST_DETACH);
}
