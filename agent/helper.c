// SPDX-License-Identifier: MIT
#include "agent/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/pidfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/process.h"
#include "common/units.h"

/*
 * Of util-linux. A child that changed its own user before exec could be stopped by that user while
 * it still had the agent's memory and locks.
 */
#define SETPRIV "/usr/bin/setpriv"
#define SETPRIV_ARGUMENTS 4

void *helper_create_page(const char *name, size_t size, int *memfd)
{
	void *page = MAP_FAILED;

	*memfd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (*memfd < 0)
		return NULL;
	if (!ftruncate(*memfd, size) &&
	    !fcntl(*memfd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))
		page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, *memfd, 0);
	if (page == MAP_FAILED) {
		close(*memfd);
		return NULL;
	}
	madvise(page, size, MADV_DONTFORK);
	return page;
}

static int spawn(const struct helper_args *args, pid_t *pid)
{
	char name[NAME_MAX], path[PATH_MAX], uid[32], gid[32], *environment[] = { NULL };
	char *words[SETPRIV_ARGUMENTS + HELPER_ARGUMENTS + 1] = { SETPRIV, uid, gid,
								  "--clear-groups" };
	char **command = words + SETPRIV_ARGUMENTS;
	posix_spawn_file_actions_t actions;
	int error = 0;

	snprintf(name, sizeof(name), "lib/corelend/%s", args->arguments[0]);
	installed_path(path, name);
	memcpy(command, args->arguments, sizeof(args->arguments));
	command[0] = path;
	posix_spawn_file_actions_init(&actions);
	for (size_t index = 0; !error && index < ARRAY_SIZE(args->files); index++)
		error = posix_spawn_file_actions_adddup2(&actions, args->files[index].from,
							 args->files[index].to);
	/* Not only at exec, which may wait for a disk: a dead agent's lease would last until then. */
	error = error ?:
			posix_spawn_file_actions_addclosefrom_np(
				&actions,
				MAX(MAX(args->files[0].to, args->files[1].to), STDERR_FILENO) + 1);
	if (!error && args->user && args->user->uid != geteuid()) {
		snprintf(uid, sizeof(uid), "--reuid=+%u", args->user->uid);
		snprintf(gid, sizeof(gid), "--regid=+%u", args->user->gid);
		command = words;
		/* The agent's log is not for that user to write to. */
		error = posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null",
							 O_WRONLY, 0);
	}
	error = error ?: posix_spawn(pid, command[0], &actions, NULL, command, environment);
	posix_spawn_file_actions_destroy(&actions);
	return error;
}

static int watch(sd_event *event, const struct helper_args *args, pid_t pid,
		 sd_event_source **exit_watch)
{
	int pidfd = pidfd_open(pid, 0), result;

	if (pidfd < 0)
		return errno;
	result = sd_event_add_io(event, exit_watch, pidfd, EPOLLIN | EPOLLET, args->on_exit,
				 args->context);
	if (result >= 0)
		return -sd_event_source_set_io_fd_own(*exit_watch, true);
	close(pidfd);
	return -result;
}

bool helper_reap(pid_t pid, int *status)
{
	return waitpid(pid, status, WNOHANG);
}

int helper_start(sd_event *event, const struct helper_args *args, pid_t *pid,
		 sd_event_source **exit_watch)
{
	pid_t child = 0;
	int error = spawn(args, &child);

	if (error)
		return error;
	error = watch(event, args, child, exit_watch);
	if (!error)
		*pid = child;
	else if (!kill(child, SIGKILL))
		waitpid(child, NULL, 0);
	return error;
}
