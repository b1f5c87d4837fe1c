// SPDX-License-Identifier: MIT
#include "tools/corelend/link.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/store/store.h"
#include "agent/units.h"
#include "agent/wire.h"
#include "tools/corelend/hash.h"

/* An agent that takes longer has lost its lease, and is taken to be stuck. */
#define REPLY_TIMEOUT_MS (2 * CORELEND_LEASE_MS)

/* The directory's lock is held for a fork. One who keeps it this long is stopped. */
#define LOCK_TIMEOUT_MS 1000

/* A socket's path holds 107 bytes, of which this leaves enough for our own names. */
#define LONGEST_RUNTIME_DIRECTORY 64

__attribute__((format(printf, 3, 4))) static int fail(struct link *link, int error,
						      const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(link->error, sizeof(link->error), format, arguments);
	va_end(arguments);
	return error;
}

void installed_path(char path[PATH_MAX], const char *name)
{
	char self[PATH_MAX] = "";

	/* This program is PREFIX/bin/corelend. */
	snprintf(path, PATH_MAX, "%s/%s",
		 readlink("/proc/self/exe", self, sizeof(self) - 1) > 0 ? dirname(dirname(self)) :
									  "",
		 name);
}

/* A state directory has an agent to itself, but may be too long a place for a socket. */
static uint64_t hash_state_directory(void)
{
	char path[PATH_MAX] = "";

	store_user_path(path);
	return hash_text(HASH_START + CORELEND_UAPI_VERSION, path);
}

/* Opens the directory of the user's own agents, and names the socket. */
static int open_local_directory(struct link *link, bool create)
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
	snprintf(link->path, sizeof(link->path), "%s/%016" PRIx64 ".sock", path,
		 hash_state_directory());
	if (create && mkdir(path, 0700) && errno != EEXIST)
		return fail(link, -errno,
			    "cannot make %s (%s): set XDG_RUNTIME_DIR to a directory of your own",
			    path, strerror(errno));
	directory = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (directory < 0 && errno == ENOENT)
		return fail(link, -ENOENT, "%s has gone", path);
	if (directory >= 0 && !fstat(directory, &status) && status.st_uid == geteuid() &&
	    !(status.st_mode & (S_IWGRP | S_IWOTH)))
		return directory;
	if (directory >= 0)
		close(directory);
	return fail(
		link, -EACCES,
		"%s is not yours alone: remove it, or set XDG_RUNTIME_DIR to a directory that is",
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

/* Listens on the agent's behalf, so that nobody has to wait for it to start. */
static int start_agent(struct link *link)
{
	char program[PATH_MAX];
	int listener, error;
	pid_t child;

	installed_path(program, "bin/corelend-agent");
	if (access(program, X_OK))
		return fail(link, -errno, "cannot run %s (%s): build or install corelend again",
			    program, strerror(errno));
	listener = wire_listen(link->path);
	link->socket = listener < 0 ? listener : wire_connect(link->path);
	child = link->socket < 0 ? -1 : fork();
	if (!child) {
		/* Twice, so that the agent is nobody's child to wait for. */
		if (!fork())
			become_agent(program, link->path, listener);
		_exit(EXIT_SUCCESS);
	}
	error = link->socket < 0 ? link->socket : -errno;
	if (listener >= 0)
		close(listener);
	if (child < 0)
		return fail(link, error, "cannot start an agent at %s: %s", link->path,
			    strerror(-error));
	waitpid(child, NULL, 0);
	return 0;
}

/*
 * Keeps two commands from starting an agent each, and an unused agent from leaving. Either costs
 * only tuning, so going on without the lock is better than holding the program up.
 */
static void lock_directory(int directory)
{
	uint64_t deadline_ns = monotonic_ns() + LOCK_TIMEOUT_MS * MILLISECOND;

	while (flock(directory, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK &&
	       monotonic_ns() < deadline_ns)
		usleep(MILLISECOND / MICROSECOND);
}

int link_open(struct link *link, bool start)
{
	int directory, error = 0;

	snprintf(link->path, sizeof(link->path), "%s", CORELEND_SYSTEM_SOCKET);
	link->socket = wire_connect(link->path);
	if (link->socket >= 0)
		return 0;
	directory = open_local_directory(link, start);
	if (directory < 0)
		return directory;
	lock_directory(directory);
	link->socket = wire_connect(link->path);
	if (link->socket == -ENOENT || link->socket == -ECONNREFUSED)
		error = start ? start_agent(link) : fail(link, -ENOENT, "no agent is running");
	else if (link->socket < 0)
		error = fail(link, link->socket, "cannot reach the agent at %s: %s", link->path,
			     strerror(-link->socket));
	flock(directory, LOCK_UN);
	close(directory);
	return error;
}

void link_send(struct link *link, struct corelend_request request)
{
	request.version = CORELEND_UAPI_VERSION;
	wire_send(link->socket, &request, sizeof(request), -1);
}

json_t *link_receive(struct link *link)
{
	json_t *reply = NULL;
	int error = wire_receive_json(link->socket, REPLY_TIMEOUT_MS, &reply);
	const char *refusal = json_string_value(json_object_get(reply, "error"));

	if (!error && !refusal)
		return reply;
	if (refusal)
		fail(link, 0, "the agent refused: %s", refusal);
	else if (error == -ETIMEDOUT)
		fail(link, 0, "the agent at %s does not answer: see whether it is stopped",
		     link->path);
	else
		fail(link, 0, "the agent at %s has gone", link->path);
	json_decref(reply);
	return NULL;
}

static json_t *ask(struct link *link, struct corelend_request request)
{
	int error = link_open(link, false);

	if (error == -ENOENT)
		return json_pack("{s:n, s:n, s:[]}", "agent", "idle_cpus", "clients");
	if (error)
		return NULL;
	link_send(link, request);
	return link_receive(link);
}

json_t *link_status(struct link *link)
{
	return ask(link, (struct corelend_request){ .kind = CORELEND_REQUEST_STATUS });
}

json_t *link_client(struct link *link, pid_t pid)
{
	return ask(link, (struct corelend_request){ .kind = CORELEND_REQUEST_CLIENT, .pid = pid });
}
