// SPDX-License-Identifier: MIT
/* corelend-agent: starts the loop on one platform or the other, and unwinds it. */
#include <corelend/socket.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "agent/server.h"
#include "agent/units.h"
#include "agent/version.h"
#include "agent/wire.h"

#define EXIT_USAGE 2

/* How soon an unused local agent tries again to leave, when its directory is locked. */
#define LEAVING_PERIOD (100 * MILLISECOND)

static const char usage[] =
	"Usage: corelend-agent\n"
	"\n"
	"Tunes every program on the machine that uses corelend, through the corelend module.\n"
	"Run it as root. When it ends, every program gets its own settings back.\n"
	"\n"
	"  --dry-run       observe and advise, and change nothing\n"
	"  --local SOCKET  serve one user, without the module, on the listening socket that is\n"
	"                  standard input; \"corelend run\" does this when no system agent runs\n"
	"  --help, --version\n"
	"\n"
	"Example: insmod corelend.ko && corelend-agent\n";

static struct agent agent;
static struct server server;
static const char *socket_path = CORELEND_SYSTEM_SOCKET;

static bool is_unused(void)
{
	return TAILQ_EMPTY(&agent.clients) && TAILQ_EMPTY(&server.connections);
}

/* "corelend run" connects under a lock on the directory, so nobody arrives as the agent leaves. */
static int leave_if_unused(sd_event_source *source, void *context)
{
	char *directory_path;
	int directory;

	if (!is_unused())
		return 0;
	directory_path = strdup(socket_path);
	directory = open(dirname(directory_path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	free(directory_path);
	if (directory >= 0 && flock(directory, LOCK_EX | LOCK_NB)) {
		close(directory);
		agent_hasten(&agent, LEAVING_PERIOD);
		return 0;
	}
	server_admit(&server);
	if (is_unused()) {
		/* From here on a connection is refused, and a new agent takes over the path. */
		shutdown(server.listener, SHUT_RD);
		unlink(socket_path);
		sd_event_exit(agent.event, EXIT_SUCCESS);
	}
	if (directory >= 0)
		close(directory);
	return 0;
}

/* The module lets only one agent get this far, so a socket that is already there is stale. */
static int listen_for_everyone(void)
{
	mode_t previous = umask(0);
	int listener;

	if (mkdir(CORELEND_SYSTEM_DIRECTORY, 0755) && errno != EEXIST)
		listener = -errno;
	else
		listener = wire_listen(socket_path);
	umask(previous);
	return listener;
}

static int prepare_process(void)
{
	static const int endings[] = { SIGTERM, SIGINT, SIGHUP };
	struct rlimit files;
	sigset_t blocked;
	int error = 0;

	/* Each client and each run takes a descriptor. */
	if (!getrlimit(RLIMIT_NOFILE, &files))
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&blocked);
	for (size_t index = 0; index < ARRAY_SIZE(endings) && error >= 0; index++) {
		sigaddset(&blocked, endings[index]);
		sigprocmask(SIG_BLOCK, &blocked, NULL);
		error = sd_event_add_signal(agent.event, NULL, endings[index], NULL, NULL);
	}
	return error;
}

static int serve(bool local)
{
	int listener = local ? STDIN_FILENO : listen_for_everyone();
	int result = listener < 0 ? listener : server_start(&server, &agent, listener);

	if (result < 0) {
		agent_log("cannot listen on %s: %s", socket_path, strerror(-result));
		return EXIT_FAILURE;
	}
	if (local)
		result = sd_event_add_post(agent.event, NULL, leave_if_unused, NULL);
	else
		agent_log("tuning the programs that join at %s", socket_path);
	sd_notify(0, "READY=1");
	if (result >= 0)
		result = sd_event_loop(agent.event);
	if (result < 0)
		agent_log("the event loop failed: %s", strerror(-result));
	if (!local)
		unlink(socket_path);
	server_stop(&server);
	return result ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int run_agent(bool local)
{
	int result = (local ? platform_open_local : platform_open_kernel)(&agent.platform);

	if (result) {
		agent_log("%s", agent.platform.error);
		return EXIT_FAILURE;
	}
	if (!local)
		snprintf(agent.memory.path, sizeof(agent.memory.path), "%s", STORE_SYSTEM_PATH);
	else if (!store_user_path(agent.memory.path))
		agent.memory.path[0] = '\0';
	agent.memory.batched = !local;
	result = agent_start(&agent) ?: prepare_process();
	if (result < 0)
		agent_log("cannot set up the event loop: %s", strerror(-result));
	result = result < 0 ? EXIT_FAILURE : serve(local);
	agent_stop(&agent);
	return result;
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "local", required_argument, NULL, 'l' },
		{ "dry-run", no_argument, NULL, 'n' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{ 0 },
	};
	bool local = false;
	int option;

	opterr = 0;
	while ((option = getopt_long(argc, argv, "+h", options, NULL)) == 'l' || option == 'n') {
		if (option == 'n') {
			agent.configuration.dry_run = true;
			continue;
		}
		local = true;
		socket_path = optarg;
	}
	if (option == 'h' || option == 'V') {
		fputs(option == 'h' ? usage : "corelend-agent " CORELEND_VERSION "\n", stdout);
		return EXIT_SUCCESS;
	}
	if (option != -1 || optind < argc) {
		agent_log("cannot use the argument '%s': see corelend-agent --help",
			  argv[option == -1 ? optind : optind - 1]);
		return EXIT_USAGE;
	}
	if (local && sd_is_socket_unix(STDIN_FILENO, SOCK_SEQPACKET, 1, socket_path, 0) <= 0) {
		agent_log(
			"--local needs its socket as standard input: let \"corelend run\" start it");
		return EXIT_USAGE;
	}
	return run_agent(local);
}
