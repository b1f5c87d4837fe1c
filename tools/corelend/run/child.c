// SPDX-License-Identifier: MIT
#include "tools/corelend/run/child.h"

#include <corelend/socket.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/process.h"
#include "common/units.h"
#include "tools/corelend/commands.h"
#include "tools/corelend/run/error_stream.h"
#include "tools/corelend/run/group_signal.h"

/* How often a stopped program is looked at: no delay that a person would mind. */
#define STOPPED_POLL_US 100000

/* The program, and what stands beside it while it runs. */
struct child {
	pid_t pid;
	struct group_listener listener;
	struct error_stream error_stream;
};

/* What the caller left us, and the program is to have. */
static struct {
	sighandler_t broken_pipe, file_too_large, child_ended;
	sigset_t blocked;
} inherited;

void child_prepare(void)
{
	int placeholder;

	sigprocmask(SIG_SETMASK, NULL, &inherited.blocked);
	inherited.broken_pipe = signal(SIGPIPE, SIG_IGN);
	inherited.file_too_large = signal(SIGXFSZ, SIG_IGN);
	/* Ignoring SIGCHLD would throw the program's status away. */
	inherited.child_ended = signal(SIGCHLD, SIG_DFL);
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

void child_exec(const char *path, char **argv)
{
	const char *ptracer = getenv(CORELEND_ENV_PTRACER);

	/* The loader hook does this too, but a static program has none. */
	if (ptracer)
		prctl(PR_SET_PTRACER, strtol(ptracer, NULL, 10));
	signal(SIGPIPE, inherited.broken_pipe);
	signal(SIGXFSZ, inherited.file_too_large);
	signal(SIGCHLD, inherited.child_ended);
	sigprocmask(SIG_SETMASK, &inherited.blocked, NULL);
	execvp(path, argv);
	_exit(complain_of_program(path, errno));
}

static void block_signals(sigset_t *everything)
{
	sigfillset(everything);
	sigprocmask(SIG_SETMASK, everything, NULL);
}

/*
 * A record lock that the caller took before exec is ours and not the program's, and closing any
 * descriptor of its file would release it. F_GETLK would not show us our own.
 */
static bool is_locked(int descriptor)
{
	struct flock lock = { .l_type = F_WRLCK };

	return !fcntl(descriptor, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;
}

/* Returns the lowest of @next and those @descriptors that are not below @from. */
static unsigned int lowest_from(unsigned int from, unsigned int next, const int *descriptors,
				size_t count)
{
	for (size_t index = 0; index < count; index++)
		if (descriptors[index] >= (int)from && (unsigned int)descriptors[index] < next)
			next = descriptors[index];
	return next;
}

/* Spares stderr, locked files and one @other too. */
static void close_all_but(const int *kept, size_t kept_count, int other)
{
	const int own[] = { is_locked(STDIN_FILENO) ? STDIN_FILENO : -1, STDERR_FILENO, other };
	struct pid_list locked = process_own_descriptors();
	unsigned int from = 0, next;

	for (size_t index = 0; index < locked.count; index++)
		if (!is_locked(locked.pids[index]))
			locked.pids[index] = -1;
	do {
		next = lowest_from(from, ~0U, own, ARRAY_SIZE(own));
		next = lowest_from(from, next, kept, kept_count);
		next = lowest_from(from, next, locked.pids, locked.count);
		if (next > from)
			close_range(from, next - 1, 0);
		from = next + 1;
	} while (next != ~0U);
	free(locked.pids);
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

static bool is_stop(int number)
{
	return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

/* A stop and SIGCONT cancel each other, in the listener as anywhere, and the later one stands. */
static bool is_overtaken(int number)
{
	sigset_t pending;

	sigpending(&pending);
	if (number == SIGCONT)
		return sigismember(&pending, SIGTSTP) || sigismember(&pending, SIGTTIN) ||
		       sigismember(&pending, SIGTTOU);
	return is_stop(number) && sigismember(&pending, SIGCONT);
}

static void send_like(pid_t target, const siginfo_t *signal)
{
	if (signal->si_code == SI_QUEUE)
		sigqueue(target, signal->si_signo, signal->si_value);
	else
		kill(target, signal->si_signo);
}

/* A sender that has been reaped or orphaned can no longer be traced to the program. */
static bool is_from_program(const struct child *child, const siginfo_t *signal)
{
	struct task_status status = { .parent = signal->si_pid };

	if (signal->si_code > 0)
		return false;
	while (status.parent != child->pid)
		if (status.parent <= 1 ||
		    !process_task_status(status.parent, status.parent, &status))
			return false;
	return signal->si_pid == child->pid || process_numbers_agree();
}

static void pass_on(struct child *child, const siginfo_t *signal)
{
	/* First, since the sender may be about to end. */
	bool from_program = is_from_program(child, signal);
	enum recipients recipients = group_listener_ask(&child->listener, signal, from_program);
	pid_t parent = getppid();

	if (is_overtaken(signal->si_signo))
		return;
	if (from_program) {
		/* What the program sends to its parent is meant for ours. */
		if (recipients == RECIPIENTS_ONLY_US && parent)
			send_like(parent, signal);
	} else if (recipients != RECIPIENTS_ALL || getpgid(child->pid) != getpgrp()) {
		send_like(child->pid, signal);
	}
}

/* Once the program has ended: its last signals may still be pending here. */
static void pass_on_the_rest(struct child *child, const sigset_t *signals)
{
	siginfo_t signal;

	while (sigtimedwait(signals, &signal, &(struct timespec){ 0 }) > 0)
		if (signal.si_code <= 0 && signal.si_pid == child->pid)
			pass_on(child, &signal);
}

static bool is_stopped(pid_t pid)
{
	struct task_status status;

	return process_task_status(pid, pid, &status) &&
	       (status.state == 'T' || status.state == 't');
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
static void stop_with(struct child *child, int number)
{
	pid_t self = getpid(), waker = fork();
	sigset_t resumption;
	siginfo_t cause;

	if (!waker)
		wake_with(child->pid, self);
	signal(number, SIG_DFL);
	/* Stopping would discard a SIGCONT that has come already. */
	if (!sigpending(&resumption) && !sigismember(&resumption, SIGCONT))
		deliver_to_self(number);
	if (waker > 0 && !kill(waker, SIGKILL))
		waitpid(waker, NULL, 0);
	if (take_pending_signal(SIGCONT, 0, &cause) && cause.si_pid != waker)
		pass_on(child, &cause);
}

static int await(struct child *child, const sigset_t *signals)
{
	for (;;) {
		siginfo_t signal;
		pid_t ended;
		int status;

		if (sigtimedwait(signals, &signal, error_stream_period(&child->error_stream)) < 0) {
			error_stream_check(&child->error_stream, child->pid);
			continue;
		}
		if (signal.si_signo != SIGCHLD || signal.si_code <= 0)
			pass_on(child, &signal);
		/* As the first process of a container we also inherit orphans. */
		while ((ended = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0) {
			if (ended == child->listener.pid && !WIFSTOPPED(status))
				child->listener.pid = 0;
			if (ended != child->pid)
				continue;
			if (!WIFSTOPPED(status))
				return status;
			stop_with(child, WSTOPSIG(status));
		}
	}
}

static int start(struct child *child, const char *path, char **argv)
{
	int error = group_listener_prepare(&child->listener);
	pid_t parent = getpid();

	if (error)
		return error;
	child->pid = fork();
	if (!child->pid) {
		/* The one signal that cannot be passed on by hand. */
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		if (getppid() != parent)
			raise(SIGKILL);
		group_listener_await(&child->listener);
		child_exec(path, argv);
	}
	if (child->pid < 0)
		return -errno;
	error = group_listener_start(&child->listener, argv);
	if (error) {
		waitpid(child->pid, NULL, 0);
		take_pending_signal(SIGCHLD, 0, NULL);
	}
	return error;
}

int child_run(const char *path, char **argv, const int *kept, size_t kept_count)
{
	struct child child;
	sigset_t everything;
	int status;

	block_signals(&everything);
	status = start(&child, path, argv);
	if (status)
		return status;
	close_all_but(kept, kept_count, child.listener.ends[0]);
	error_stream_watch(&child.error_stream);
	status = await(&child, &everything);
	pass_on_the_rest(&child, &everything);
	group_listener_stop(&child.listener);
	error_stream_recover(&child.error_stream);
	return status;
}

int fork_detached(void)
{
	pid_t between = fork(), detached;
	int status;

	if (between < 0)
		return -errno;
	if (!between) {
		detached = fork();
		if (!detached)
			return 0;
		_exit(detached < 0 ? errno : 0);
	}
	waitpid(between, &status, 0);
	/* If the caller has it blocked, it would stay pending through an exec. */
	take_pending_signal(SIGCHLD, 0, NULL);
	return WIFEXITED(status) ? -WEXITSTATUS(status) ?: 1 : -EINTR;
}

int child_exec_observed(const char *path, char **argv, const int *kept, size_t kept_count)
{
	pid_t program = getpid();
	struct pollfd ended = { .fd = pidfd_open(program, 0), .events = POLLIN };
	struct error_stream error_stream;
	sigset_t everything;
	int result;

	if (ended.fd < 0)
		return -errno;
	block_signals(&everything);
	result = fork_detached();
	if (result < 0)
		return result;
	if (result)
		child_exec(path, argv);
	close_all_but(kept, kept_count, ended.fd);
	error_stream_watch(&error_stream);
	while (ppoll(&ended, 1, error_stream_period(&error_stream), NULL) <= 0)
		error_stream_check(&error_stream, program);
	error_stream_recover(&error_stream);
	return 0;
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
