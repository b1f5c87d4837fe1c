// SPDX-License-Identifier: MIT
/* corelend-agent: starts the loop on one platform or the other, and unwinds it. */
#include <corelend/socket.h>
#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sysexits.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "agent/controllers/table.h"
#include "agent/ipc/server.h"
#include "agent/loop.h"
#include "agent/named/named.h"
#include "agent/service/configuration_file.h"
#include "agent/service/lifetime.h"
#include "agent/service/service.h"
#include "agent/sources/waiting.h"
#include "common/process.h"
#include "common/protocol.h"
#include "common/socket_directory.h"
#include "common/version.h"

#define EXIT_USAGE 2

static const char usage[] =
	"Usage: corelend-agent [OPTION]...\n"
	"\n"
	"Tunes every program on the machine that uses corelend, and those that root names with\n"
	"\"corelend attach\", through the corelend module.\n"
	"Run it as root. When it ends, every program gets its own settings back.\n"
	"SIGHUP makes it read its file again.\n"
	"\n"
	"  --all           tune every ordinary process, as if root had named it\n"
	"  --config FILE   read FILE in place of " CONFIGURATION_SYSTEM_PATH "\n"
	"  --dry-run       observe and advise, and change nothing\n"
	"  --check         only check the file\n"
	"  --show          only print the settings that result from the file\n"
	"  --json          the same, as JSON\n"
	"  --restore       only give back the affinity masks that a killed agent left narrowed\n"
	"  --local SOCKET  serve one user, without the module, on the listening socket that is\n"
	"                  standard input; \"corelend run\" does this when no system agent runs\n"
	"  --help, --version\n"
	"\n"
	"Example: modprobe corelend && corelend-agent --dry-run\n";

static struct agent agent;
static struct server server;
static struct service service = { .agent = &agent, .system = true };
static const char *socket_path = CORELEND_SYSTEM_SOCKET;

/* The module lets only one agent get this far, so a socket that is already there is stale. */
static int listen_for_everyone(void)
{
	mode_t previous = umask(0);
	int listener;

	if (mkdir(CORELEND_SYSTEM_DIRECTORY, 0755) && errno != EEXIST)
		listener = -errno;
	else
		listener = protocol_listen(socket_path);
	umask(previous);
	return listener;
}

static int serve(bool local)
{
	int listener = local ? STDIN_FILENO : listen_for_everyone();
	int result = listener < 0 ? listener : server_start(&server, &agent, listener);

	if (result < 0) {
		log_at(LOG_ERR, "cannot listen on %s: %s", socket_path, strerror(-result));
		return EXIT_FAILURE;
	}
	if (local)
		result = lifetime_end_when_unused(&server, socket_path);
	else
		log_at(LOG_NOTICE, "%s the programs that join at %s",
		       agent.configuration.dry_run ? "dry run: observing" : "tuning", socket_path);
	if (!local) {
		waiting_scan(agent.event);
		result = named_start(&agent);
	}
	if (result >= 0)
		result = service_start(&service);
	if (result >= 0)
		result = sd_event_loop(agent.event);
	if (result < 0)
		log_at(LOG_ERR, "the event loop failed: %s", strerror(-result));
	service_stop(&service);
	named_stop();
	if (!local)
		unlink(socket_path);
	server_stop(&server);
	/* After a signal; an agent that was unused has removed its socket already. */
	if (local && !access(socket_path, F_OK))
		socket_directory_tidy(socket_path);
	return result ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* Jansson would read /dev/urandom for its first object, which soon after boot can take seconds. */
static void seed_json(void)
{
	uint32_t seed = 0;

	if (getrandom(&seed, sizeof(seed), GRND_INSECURE) > 0)
		json_object_seed(seed);
}

static int run_agent(bool local)
{
	const char *obstacle = process_proc_obstacle();
	sigset_t hangup;
	int result;

	if (local && sd_is_socket_unix(STDIN_FILENO, SOCK_SEQPACKET, 1, socket_path, 0) <= 0) {
		log_at(LOG_ERR,
		       "--local needs its socket as standard input: let \"corelend run\" start it");
		return EXIT_USAGE;
	}
	if (obstacle) {
		log_at(LOG_ERR, "%s", obstacle);
		return EXIT_FAILURE;
	}
	lifetime_set_limits(local);
	seed_json();
	/* A reload that comes early must wait, and not end the agent. */
	sigemptyset(&hangup);
	sigaddset(&hangup, SIGHUP);
	sigprocmask(SIG_BLOCK, &hangup, NULL);
	result = (local ? platform_open_local : platform_open_kernel)(&agent.platform);
	if (result) {
		log_at(LOG_ERR, "%s", agent.platform.error);
		return EXIT_FAILURE;
	}
	if (!local)
		snprintf(agent.store.path, sizeof(agent.store.path), "%s", STORE_SYSTEM_PATH);
	else if (!store_user_path(agent.store.path))
		agent.store.path[0] = '\0';
	agent.store.batched = !local;
	agent.watchdog = (struct watchdog){ .socket_path = socket_path, .local = local };
	journal_recover(socket_path);
	result = loop_start(&agent, controller_table) ?:
							lifetime_handle_signals(agent.event, local);
	if (result < 0)
		log_at(LOG_ERR, "cannot set up the event loop: %s", strerror(-result));
	result = result < 0 ? EXIT_FAILURE : serve(local);
	loop_stop(&agent);
	return result;
}

/* An array has a line for each of its values. */
static void show_setting(const char *name, const json_t *value)
{
	const json_t *item;
	size_t index;

	if (!json_array_size(value))
		printf("%s =%s%s\n", name, json_string_length(value) ? " " : "",
		       json_string_value(value) ?: "");
	json_array_foreach(value, index, item)
		show_setting(name, item);
}

static int show_settings(bool as_json)
{
	json_t *sections = configuration_file_to_json(&agent.configuration), *section, *value;
	const char *heading, *name;

	if (as_json) {
		json_dumpf(sections, stdout, JSON_INDENT(2));
		putchar('\n');
	} else {
		json_object_foreach(sections, heading, section) {
			printf("[%s]\n", heading);
			json_object_foreach(section, name, value)
				show_setting(name, value);
		}
	}
	json_decref(sections);
	if (!fflush(stdout))
		return EXIT_SUCCESS;
	log_at(LOG_ERR, "cannot write the output: %s", strerror(errno));
	return EXIT_FAILURE;
}

static int refuse_argument(const char *argument, bool lacks_value)
{
	log_at(LOG_ERR, "%s '%s': see corelend-agent --help",
	       lacks_value ? "a value must follow" : "cannot use the argument", argument);
	return EXIT_USAGE;
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "config", required_argument, NULL, 'f' },
		{ "dry-run", no_argument, NULL, 'n' },
		{ "check", no_argument, NULL, 'c' },
		{ "show", no_argument, NULL, 's' },
		{ "json", no_argument, NULL, 'j' },
		{ "restore", no_argument, NULL, 'r' },
		{ "local", required_argument, NULL, 'l' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{ "all", no_argument, NULL, 'a' },
		{ 0 },
	};
	bool check = false, show = false, as_json = false, restore = false;

	for (int option, current = optind;
	     (option = getopt_long(argc, argv, "+:h", options, NULL)) != -1; current = optind) {
		switch (option) {
		case 'f':
			service.path = optarg;
			break;
		case 'n':
			service.dry_run = true;
			break;
		case 'a':
			service.all = true;
			break;
		case 'c':
			check = true;
			break;
		case 's':
			show = true;
			break;
		case 'j':
			as_json = true;
			break;
		case 'r':
			restore = true;
			break;
		case 'l':
			service.system = false;
			socket_path = optarg;
			break;
		case 'h':
			return fputs(usage, stdout) < 0;
		case 'V':
			return puts("corelend-agent " CORELEND_VERSION) < 0;
		default:
			return refuse_argument(argv[current], option == ':');
		}
	}
	if (optind < argc)
		return refuse_argument(argv[optind], false);
	if (restore) {
		journal_recover(socket_path);
		return EXIT_SUCCESS;
	}
	if (!service_configure(&service))
		return EX_CONFIG;
	if (show || as_json)
		return show_settings(as_json);
	return check ? EXIT_SUCCESS : run_agent(!service.system);
}
