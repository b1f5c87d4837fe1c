// SPDX-License-Identifier: MIT
#include "tools/corelend/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/process.h"
#include "tools/corelend/commands.h"

/* How often a stopped program is looked at: no delay that a person would mind. */
#define STOPPED_POLL_US 100000

void child_prepare(void)
{
	int placeholder;

	do
		placeholder = open("/", O_PATH | O_CLOEXEC);
	while (placeholder >= 0 && placeholder <= STDERR_FILENO);
	if (placeholder >= 0)
		close(placeholder);
}

static int check_executable(const char *path)
{
	struct stat status;

	if (stat(path, &status))
		return errno;
	if (S_ISDIR(status.st_mode))
		return EISDIR;
	return eaccess(path, X_OK) ? errno : 0;
}

static int search_path(const char *name, char path[PATH_MAX])
{
	const char *directories = getenv("PATH") ?: "/bin:/usr/bin";

	for (int result = ENOENT;; directories++) {
		int length = strcspn(directories, ":"), error;

		snprintf(path, PATH_MAX, "%.*s/%s", length ?: 1, length ? directories : ".", name);
		error = check_executable(path);
		if (!error)
			return 0;
		if (error == EACCES && !access(path, F_OK))
			result = error;
		directories += length;
		if (!*directories)
			return result;
	}
}

static int complain_of_program(const char *name, int error)
{
	if (error == ENOENT && !strchr(name, '/'))
		complain("cannot run '%s': no such program on PATH; give its path, as in ./%s",
			 name, name);
	else if (error == EACCES)
		complain("cannot run '%s': %s; see that it is executable (chmod +x)", name,
			 strerror(error));
	else if (error == ENOENT && !access(name, F_OK))
		complain("cannot run '%s': its interpreter is missing; see its #! line", name);
	else
		complain("cannot run '%s': %s; check the path", name, strerror(error));
	return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

int child_find(const char *name, char path[PATH_MAX])
{
	int error;

	if (strchr(name, '/')) {
		snprintf(path, PATH_MAX, "%s", name);
		error = check_executable(name);
	} else {
		error = search_path(name, path);
	}
	return error ? complain_of_program(name, error) : 0;
}

static void close_all_but(const int *kept, size_t kept_count)
{
	unsigned int from = 0;

	for (;;) {
		unsigned int next = from <= STDERR_FILENO ? STDERR_FILENO : ~0U;

		for (size_t index = 0; index < kept_count; index++)
			if (kept[index] >= (int)from && (unsigned int)kept[index] < next)
				next = kept[index];
		if (next > from)
			close_range(from, next - 1, 0);
		if (next == ~0U)
			return;
		from = next + 1;
	}
}

static void deliver_to_self(int number)
{
	sigset_t only;

	sigemptyset(&only);
	sigaddset(&only, number);
	raise(number);
	sigprocmask(SIG_UNBLOCK, &only, NULL);
	sigprocmask(SIG_BLOCK, &only, NULL);
}

static void pass_on(pid_t child, const siginfo_t *signal)
{
	int number = signal->si_signo;
	/* The terminal signals the whole foreground group; only a hangup goes to the leader alone. */
	bool has_it = signal->si_code == SI_KERNEL && getpgid(child) == getpgrp() &&
		      (number == SIGINT || number == SIGQUIT || number == SIGTSTP ||
		       number == SIGTTIN || number == SIGTTOU || number == SIGWINCH ||
		       ((number == SIGHUP || number == SIGCONT) && getsid(0) != getpid()));
	/* What the program sends to its group, or to its parent, is not for it to get again. */
	bool sent_it = signal->si_code <= 0 && signal->si_pid == child;

	if (!has_it && !sent_it) {
		if (signal->si_code == SI_QUEUE)
			sigqueue(child, number, signal->si_value);
		else
			kill(child, number);
	}
}

static bool is_stopped(pid_t pid)
{
	char text[64];
	const char *name_end;

	if (!read_text(text, sizeof(text), "/proc/%d/stat", pid))
		return false;
	name_end = strrchr(text, ')');
	return name_end && !strncasecmp(name_end, ") T", 3);
}

/* Someone may continue or kill the program alone, which a stopped parent would never see. */
static _Noreturn void wake_with(pid_t child, pid_t parent)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	while (getppid() == parent) {
		usleep(STOPPED_POLL_US);
		if (!is_stopped(child))
			kill(parent, SIGCONT);
	}
	_exit(EXIT_SUCCESS);
}

/* The shell learns from us that a job has stopped. Only the program can say whether it does. */
static void stop_with(pid_t child, int number)
{
	pid_t self = getpid(), waker = fork();
	sigset_t resumption;
	siginfo_t cause;

	if (!waker)
		wake_with(child, self);
	signal(number, SIG_DFL);
	/* Stopping would discard a SIGCONT that has come already. */
	if (!sigpending(&resumption) && !sigismember(&resumption, SIGCONT))
		deliver_to_self(number);
	if (waker > 0 && !kill(waker, SIGKILL))
		waitpid(waker, NULL, 0);
	sigemptyset(&resumption);
	sigaddset(&resumption, SIGCONT);
	if (sigtimedwait(&resumption, &cause, &(struct timespec){ 0 }) > 0 && cause.si_pid != waker)
		pass_on(child, &cause);
}

static int await(pid_t child, const sigset_t *signals)
{
	for (;;) {
		siginfo_t signal;
		pid_t ended;
		int status;

		if (sigwaitinfo(signals, &signal) < 0)
			continue;
		if (signal.si_signo != SIGCHLD || signal.si_code <= 0)
			pass_on(child, &signal);
		/* As the first process of a container we also inherit orphans. */
		while ((ended = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0) {
			if (ended != child)
				continue;
			if (!WIFSTOPPED(status))
				return status;
			stop_with(child, WSTOPSIG(status));
		}
	}
}

int child_run(const char *path, char **argv, const int *kept, size_t kept_count)
{
	sigset_t everything, original;
	pid_t parent = getpid(), child;
	sighandler_t child_action;

	sigfillset(&everything);
	sigprocmask(SIG_SETMASK, &everything, &original);
	/* Ignoring SIGCHLD would throw the program's status away. */
	child_action = signal(SIGCHLD, SIG_DFL);
	child = fork();
	if (child < 0) {
		complain("cannot start '%s': %s", argv[0], strerror(errno));
		return W_EXITCODE(EXIT_CANNOT_RUN, 0);
	}
	if (!child) {
		/* The one signal that cannot be passed on by hand. */
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		if (getppid() != parent)
			raise(SIGKILL);
		signal(SIGCHLD, child_action);
		sigprocmask(SIG_SETMASK, &original, NULL);
		execvp(path, argv);
		_exit(complain_of_program(path, errno));
	}
	close_all_but(kept, kept_count);
	return await(child, &everything);
}

void child_mirror(int wait_status)
{
	if (WIFSIGNALED(wait_status)) {
		/* A core of ours would overwrite the program's. */
		prctl(PR_SET_DUMPABLE, 0);
		signal(WTERMSIG(wait_status), SIG_DFL);
		deliver_to_self(WTERMSIG(wait_status));
		_exit(128 + WTERMSIG(wait_status));
	}
	_exit(WEXITSTATUS(wait_status));
}
