// SPDX-License-Identifier: MIT
#include "tools/corelend/util/agent_client.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <poll.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/hash.h"
#include "common/protocol.h"
#include "common/socket_directory.h"
#include "common/store/store.h"
#include "common/units.h"
#include "tools/corelend/run/child.h"
#include "tools/corelend/run/headroom.h"
#include "tools/corelend/util/system.h"

/* An agent that takes longer has lost its lease, and is taken to be stuck. */
#define REPLY_TIMEOUT_MS (2 * CORELEND_LEASE_MS)

/* An agent answers a hang-up within a control interval, unless it is stopped. */
#define HANG_UP_TIMEOUT_MS 500

/* The ptrace_scope at which a process may name its ptracer. */
#define YAMA_RELATIONAL 1

/* A socket's path holds 107 bytes, of which this leaves enough for our own names. */
#define LONGEST_RUNTIME_DIRECTORY 64

/* A socket's name is two hashes of this many digits: of the state directory and of the limits. */
#define HASH_DIGITS 8
#define NAME_END (HASH_DIGITS + strlen(SOCKET_SUFFIX))

__attribute__((format(printf, 3, 4))) static int fail(struct agent_client *connection, int error,
						      const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(connection->error, sizeof(connection->error), format, arguments);
	va_end(arguments);
	return error;
}

/* A state directory has an agent to itself, but may be too long a place for a socket. */
static uint32_t hash_state_directory(void)
{
	char path[PATH_MAX] = "";

	store_user_path(path);
	return hash_text(HASH_START + CORELEND_UAPI_VERSION, path);
}

static void name_limits(struct agent_client *connection, uint32_t limits)
{
	sprintf(strchr(connection->path, '\0') - NAME_END, "%0*" PRIx32 SOCKET_SUFFIX, HASH_DIGITS,
		limits);
}

/* Opens the directory of the user's own agents, and names the socket. */
static int open_local_directory(struct agent_client *connection, bool create)
{
	const char *runtime = getenv("XDG_RUNTIME_DIR");
	char path[LONGEST_RUNTIME_DIRECTORY + 32];
	struct stat status;
	int directory;

	/* After su or sudo the variable may still name the previous user's. */
	if (!runtime || *runtime != '/' || strlen(runtime) > LONGEST_RUNTIME_DIRECTORY ||
	    stat(runtime, &status) || status.st_uid != geteuid())
		runtime = P_tmpdir;
	snprintf(path, sizeof(path), "%s/corelend-%u", runtime, geteuid());
	snprintf(connection->path, sizeof(connection->path), "%s/%0*" PRIx32 "%0*d" SOCKET_SUFFIX,
		 path, HASH_DIGITS, hash_state_directory(), HASH_DIGITS, 0);
	if (create && mkdir(path, 0700) && errno != EEXIST)
		return fail(connection, -errno,
			    "cannot create %s (%s): set XDG_RUNTIME_DIR to a directory of your own",
			    path, strerror(errno));
	directory = socket_directory_open(connection->path);
	if (directory < 0 && errno == ENOENT)
		return fail(connection, -ENOENT, "%s does not exist", path);
	if (directory < 0 && errno != EACCES && errno != ENOTDIR && errno != ELOOP)
		return fail(connection, -errno, "cannot open %s: %s", path, strerror(errno));
	if (directory >= 0 && !fstat(directory, &status) && status.st_uid == geteuid() &&
	    !(status.st_mode & (S_IWGRP | S_IWOTH)))
		return directory;
	if (directory >= 0)
		close(directory);
	return fail(
		connection, -EACCES,
		"%s is not a directory that only you can write to: remove it, or set XDG_RUNTIME_DIR to a private directory",
		path);
}

/* The agent must hold nothing of the user's: no terminal, pipe or working directory. */
static _Noreturn void become_agent(const char *program, const char *path, int listener)
{
	int nothing;

	if (setsid() < 0 || chdir("/") || dup2(listener, STDIN_FILENO) < 0)
		_exit(EXIT_FAILURE);
	close_range(STDIN_FILENO + 1, ~0U, 0);
	nothing = open("/dev/null", O_WRONLY);
	dup2(nothing, STDERR_FILENO);
	/* What is preloaded, such as another BLAS, is meant for the program. */
	unsetenv("LD_PRELOAD");
	unsetenv("NOTIFY_SOCKET");
	execl(program, program, "--local", path, NULL);
	_exit(EXIT_FAILURE);
}

/*
 * As fork_detached(). To those who connect, the peer is whoever last called listen(), so under Yama
 * the child does that again before the next command can connect, and tells this one its PID.
 */
static int fork_agent(struct agent_client *connection, int listener)
{
	int ends[2], result;

	if (process_ptrace_scope() != YAMA_RELATIONAL || pipe2(ends, O_CLOEXEC))
		return fork_detached();
	result = fork_detached();
	if (!result && !listen(listener, SOMAXCONN))
		write_all(ends[1], (const char *)&(pid_t){ getpid() }, sizeof(pid_t));
	close(ends[1]);
	if (result > 0 && read(ends[0], &connection->started, sizeof(pid_t)) != sizeof(pid_t))
		connection->started = 0;
	close(ends[0]);
	return result;
}

/* Listens on the agent's behalf, so that nobody has to wait for it to start. */
static int start_agent(struct agent_client *connection)
{
	const char *no_room = headroom_for_agent();
	char program[PATH_MAX];
	int listener, result;

	if (no_room)
		return fail(connection, -ENOSPC, "cannot start an agent, since %s", no_room);
	installed_path(program, "bin/corelend-agent");
	if (access(program, X_OK))
		return fail(connection, -errno,
			    "cannot run %s (%s): build or install corelend again", program,
			    strerror(errno));
	listener = protocol_listen(connection->path);
	connection->socket = listener < 0 ? listener : protocol_connect(connection->path);
	result = connection->socket < 0 ? connection->socket : fork_agent(connection, listener);
	if (!result)
		become_agent(program, connection->path, listener);
	if (listener >= 0 && result < 0)
		unlink(connection->path);
	if (listener >= 0)
		close(listener);
	if (result < 0)
		return fail(connection, result, "cannot start an agent at %s: %s", connection->path,
			    strerror(-result));
	return 0;
}

static bool is_absent(const struct agent_client *connection)
{
	return connection->socket == -ENOENT || connection->socket == -ECONNREFUSED;
}

/*
 * An agent inherits the limits of the run that starts it. So it serves only runs that have the
 * same, unless it has none. Leaves the path at where this run's own agent would be, if none runs.
 */
static void connect_local(struct agent_client *connection)
{
	uint32_t limits = headroom_limits_hash();

	name_limits(connection, limits);
	connection->socket = protocol_connect(connection->path);
	if (!limits || !is_absent(connection))
		return;
	name_limits(connection, 0);
	connection->socket = protocol_connect(connection->path);
	if (is_absent(connection))
		name_limits(connection, limits);
}

/* A command that only reads can use an agent that has other limits. */
static void connect_any_local(struct agent_client *connection)
{
	glob_t found = { 0 };

	memset(strchr(connection->path, '\0') - NAME_END, '?', HASH_DIGITS);
	glob(connection->path, 0, NULL, &found);
	for (size_t index = 0; index < found.gl_pathc && is_absent(connection); index++) {
		snprintf(connection->path, sizeof(connection->path), "%s", found.gl_pathv[index]);
		connection->socket = protocol_connect(connection->path);
	}
	globfree(&found);
}

int agent_client_open(struct agent_client *connection, bool start)
{
	int directory, error = 0;

	snprintf(connection->path, sizeof(connection->path), "%s", CORELEND_SYSTEM_SOCKET);
	connection->socket = protocol_connect(connection->path);
	connection->local = connection->socket < 0;
	if (!connection->local)
		return 0;
	directory = open_local_directory(connection, start);
	if (directory < 0)
		return directory;
	/* A race costs only tuning, so go on without the lock rather than delay the program. */
	socket_directory_lock(directory);
	connect_local(connection);
	if (is_absent(connection) && !start)
		connect_any_local(connection);
	if (is_absent(connection))
		error = start ? start_agent(connection) :
				fail(connection, -ENOENT, "no agent is running");
	else if (connection->socket < 0)
		error = fail(connection, connection->socket,
			     "cannot connect to the agent at %s: %s", connection->path,
			     strerror(-connection->socket));
	flock(directory, LOCK_UN);
	close(directory);
	return error;
}

pid_t agent_client_ptracer(const struct agent_client *connection)
{
	struct ucred peer = { 0 };

	if (process_ptrace_scope() == YAMA_RELATIONAL)
		getsockopt(connection->socket, SOL_SOCKET, SO_PEERCRED, &peer,
			   &(socklen_t){ sizeof(peer) });
	return connection->started ?: peer.pid;
}

void agent_client_close(struct agent_client *connection, bool answered)
{
	/* An agent that this leaves unused removes its files before it hangs up in turn. */
	if (connection->local && answered && !shutdown(connection->socket, SHUT_WR))
		poll(&(struct pollfd){ .fd = connection->socket }, 1, HANG_UP_TIMEOUT_MS);
	close(connection->socket);
	if (connection->local && !answered)
		socket_directory_tidy(connection->path);
}

void agent_client_send(struct agent_client *connection, struct corelend_request request)
{
	request.version = CORELEND_UAPI_VERSION;
	protocol_send(connection->socket, &request, sizeof(request), -1);
}

json_t *agent_client_receive(struct agent_client *connection)
{
	json_t *reply = NULL;
	int error = protocol_receive_json(connection->socket, REPLY_TIMEOUT_MS, &reply);
	const char *refusal = json_string_value(json_object_get(reply, "error"));

	if (!error && !refusal)
		return reply;
	if (refusal)
		fail(connection, 0, "the agent refused: %s", refusal);
	else if (error == -ETIMEDOUT)
		fail(connection, 0,
		     "the agent at %s does not answer: check whether its process is stopped",
		     connection->path);
	else
		fail(connection, 0, "the agent at %s has exited", connection->path);
	json_decref(reply);
	return NULL;
}

static json_t *ask(struct agent_client *connection, struct corelend_request request)
{
	int error = agent_client_open(connection, false);

	if (error == -ENOENT)
		return json_pack("{s:n, s:n, s:[], s:n}", "agent", "idle_cpus", "clients", "busy");
	if (error)
		return NULL;
	agent_client_send(connection, request);
	return agent_client_receive(connection);
}

json_t *agent_client_get_status(struct agent_client *connection)
{
	return ask(connection, (struct corelend_request){ .kind = CORELEND_REQUEST_STATUS });
}

json_t *agent_client_get_process(struct agent_client *connection, pid_t pid)
{
	return ask(connection,
		   (struct corelend_request){ .kind = CORELEND_REQUEST_CLIENT, .pid = pid });
}
