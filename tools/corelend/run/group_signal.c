// SPDX-License-Identifier: MIT
#include "tools/corelend/run/group_signal.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/process.h"
#include "common/units.h"

/* Without "corelend" in it, or a signal sent by that name would pass for one sent to all. */
#define LISTENER_NAME "group-signals"

/* A service manager signals a control group's processes one by one, and may begin with ours. */
#define SENDER_DELAY (20 * MILLISECOND)

/* A listener that takes longer to answer was stopped with the group, and not continued with it. */
#define ANSWER_TIMEOUT_MS 200

struct question {
	int number, code;
	pid_t sender;
	int timeout_ns;
};

bool take_pending_signal(int number, long timeout_ns, siginfo_t *signal)
{
	sigset_t only;

	sigemptyset(&only);
	sigaddset(&only, number);
	return TEMP_FAILURE_RETRY(sigtimedwait(&only, signal,
					       &(struct timespec){ .tv_nsec = timeout_ns })) > 0;
}

int group_listener_prepare(struct group_listener *listener)
{
	*listener = (struct group_listener){ 0 };
	return socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, listener->ends) ? -errno : 0;
}

void group_listener_await(struct group_listener *listener)
{
	char start;

	close(listener->ends[1]);
	if (recv(listener->ends[0], &start, sizeof(start), 0) <= 0)
		_exit(EXIT_FAILURE);
}

static void take_name(char **argv)
{
	char *first = program_invocation_name;

	while (argv[1])
		argv++;
	prctl(PR_SET_NAME, LISTENER_NAME);
	strncpy(first, LISTENER_NAME, strchr(*argv, '\0') - first);
}

static _Noreturn void answer_questions(int line)
{
	struct question question;
	siginfo_t signal;

	dup2(line, STDIN_FILENO);
	closefrom(STDIN_FILENO + 1);
	while (recv(STDIN_FILENO, &question, sizeof(question), 0) > 0) {
		enum recipients answer = RECIPIENTS_ONLY_US;

		/* Another sender's, if it was still pending, has hidden this one. */
		if (take_pending_signal(question.number, question.timeout_ns, &signal))
			answer = signal.si_code == question.code &&
						 signal.si_pid == question.sender ?
					 RECIPIENTS_ALL :
					 RECIPIENTS_UNKNOWN;
		send(STDIN_FILENO, &answer, sizeof(answer), MSG_NOSIGNAL);
	}
	_exit(EXIT_SUCCESS);
}

int group_listener_start(struct group_listener *listener, char **argv)
{
	int error;

	listener->pid = fork();
	if (!listener->pid) {
		take_name(argv);
		answer_questions(listener->ends[1]);
	}
	error = listener->pid < 0 ? -errno : 0;
	if (!error)
		send(listener->ends[1], "", 1, MSG_NOSIGNAL);
	close(listener->ends[1]);
	return error;
}

static enum recipients ask(struct group_listener *listener, const siginfo_t *signal, int timeout_ns)
{
	struct question question = { signal->si_signo, signal->si_code, signal->si_pid,
				     timeout_ns };
	struct pollfd line = { .fd = listener->ends[0], .events = POLLIN };
	enum recipients answer = RECIPIENTS_UNKNOWN;

	if (send(line.fd, &question, sizeof(question), MSG_NOSIGNAL) < 0)
		return answer;
	while (poll(&line, 1, ANSWER_TIMEOUT_MS) <= 0 && listener->pid)
		kill(listener->pid, SIGCONT);
	recv(line.fd, &answer, sizeof(answer), 0);
	return answer;
}

/* Any manager may stop a service by signalling each process. systemd can send any signal so. */
static bool may_go_to_each(const struct group_listener *listener, const siginfo_t *signal)
{
	int number = signal->si_signo;
	char sender[16];

	if (signal->si_code != SI_USER || number >= SIGRTMIN)
		return false;
	if (read_text(sender, sizeof(sender), "/proc/%d/comm", signal->si_pid) &&
	    !strcmp(sender, "systemd"))
		return true;
	if (signal->si_pid == listener->lone_sender && number == listener->lone_number)
		return false;
	return number == SIGTERM || number == SIGINT || number == SIGQUIT || number == SIGHUP ||
	       number == SIGABRT || number == SIGCONT;
}

enum recipients group_listener_ask(struct group_listener *listener, const siginfo_t *signal,
				   bool from_program)
{
	bool queues = signal->si_signo >= SIGRTMIN;
	/* Signals that come during a wait merge, so there is none without a cause. */
	bool waits = !from_program && may_go_to_each(listener, signal);
	enum recipients answer = ask(listener, signal, waits ? SENDER_DELAY : 0);

	if (waits && answer == RECIPIENTS_ONLY_US) {
		listener->lone_sender = signal->si_pid;
		listener->lone_number = signal->si_signo;
	}
	/* One that came meanwhile has merged with the first over there, and so must here. */
	while (answer == RECIPIENTS_ALL && !queues &&
	       take_pending_signal(signal->si_signo, 0, NULL))
		ask(listener, signal, 0);
	return answer;
}

void group_listener_stop(struct group_listener *listener)
{
	close(listener->ends[0]);
	if (listener->pid > 0 && !kill(listener->pid, SIGKILL))
		waitpid(listener->pid, NULL, 0);
}
