// SPDX-License-Identifier: MIT
#include "agent/observer/classifier.h"

#include <errno.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/helper.h"
#include "agent/log.h"
#include "agent/observer/answer.h"
#include "common/clock.h"

/* Code that a program has replaced is misjudged for no longer than this. */
#define VERDICT_LIFETIME (5 * SECOND)

/* A helper that has failed is not replaced sooner. */
#define RESTART_PERIOD (10 * SECOND)

/* In one turn of the loop. */
#define MOST_ANSWERS 256

static void note_failure(struct classifier *classifier, const char *cause)
{
	agent_log(CLASSIFIER_NAME " failed (%s), so no new spinning is found for 10 s", cause);
	classifier->start_ns = monotonic_ns() + RESTART_PERIOD;
}

void classifier_stop(struct classifier *classifier)
{
	classifier->answers = sd_event_source_disable_unref(classifier->answers);
	classifier->exit_watch = sd_event_source_disable_unref(classifier->exit_watch);
}

static int on_helper_exit(sd_event_source *watch, int pidfd, uint32_t events, void *context)
{
	struct classifier *classifier = context;
	int status = 0;

	if (!helper_reap(classifier->pid, &status))
		return 0;
	classifier->pid = 0;
	classifier_stop(classifier);
	note_failure(classifier, WIFEXITED(status) ? strerror(WEXITSTATUS(status)) :
						     strsignal(WTERMSIG(status)));
	return 0;
}

static int on_answers(sd_event_source *source, int socket, uint32_t events, void *context)
{
	struct classifier *classifier = context;
	struct code_verdict verdict = { .next_ns = monotonic_ns() + VERDICT_LIFETIME };
	struct code_answer answer;

	for (int count = 0; count < MOST_ANSWERS &&
			    recv(socket, &answer, sizeof(answer), MSG_DONTWAIT) == sizeof(answer);
	     count++) {
		verdict.spins = !!answer.spins;
		kernel_maps_answer(classifier->maps, &answer.place, &verdict);
	}
	if (events & (EPOLLHUP | EPOLLERR))
		sd_event_source_set_enabled(source, SD_EVENT_OFF);
	return 0;
}

/* Returns 0 or an errno. */
static int start(struct classifier *classifier)
{
	struct helper_args args = { .arguments = { CLASSIFIER_NAME },
				    .files = { { .to = STDIN_FILENO }, { .to = STDOUT_FILENO } },
				    .on_exit = on_helper_exit,
				    .context = classifier };
	int ends[2], error;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return errno;
	args.files[0].from = args.files[1].from = ends[1];
	error = -sd_event_add_io(classifier->event, &classifier->answers, ends[0], EPOLLIN,
				 on_answers, classifier);
	if (error > 0) {
		close(ends[0]);
	} else {
		sd_event_source_set_io_fd_own(classifier->answers, true);
		error = helper_start(classifier->event, &args, &classifier->pid,
				     &classifier->exit_watch);
	}
	close(ends[1]);
	if (error)
		classifier_stop(classifier);
	return error;
}

void classifier_ask(struct classifier *classifier, const struct code_question *question)
{
	int error = 0;

	if (!classifier->pid && monotonic_ns() >= classifier->start_ns)
		error = start(classifier);
	if (error)
		note_failure(classifier, strerror(error));
	if (classifier->pid)
		send(sd_event_source_get_io_fd(classifier->answers), question, sizeof(*question),
		     MSG_DONTWAIT | MSG_NOSIGNAL);
}
