// SPDX-License-Identifier: MIT
#include "agent/errand.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* Ample for SQLite and hwloc. The default follows ulimit -s, which may be tiny or gigabytes. */
#define THREAD_STACK_SIZE (1 << 20)

int start_deaf_thread(pthread_t *thread, void *(*body)(void *), void *argument)
{
	sigset_t everything, previous;
	pthread_attr_t attributes;
	int error;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
	sigfillset(&everything);
	pthread_sigmask(SIG_SETMASK, &everything, &previous);
	error = pthread_create(thread, &attributes, body, argument);
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	pthread_attr_destroy(&attributes);
	return error;
}

static struct errand *take_next(struct errands *errands)
{
	struct errand *errand = TAILQ_FIRST(&errands->waiting);
	struct errand_line *line = STAILQ_FIRST(&errands->lines);

	if (errand && errand->line) {
		errand = STAILQ_FIRST(&line->errands);
		STAILQ_REMOVE_HEAD(&line->errands, line_link);
		STAILQ_REMOVE_HEAD(&errands->lines, link);
		if (!STAILQ_EMPTY(&line->errands))
			STAILQ_INSERT_TAIL(&errands->lines, line, link);
	}
	if (errand)
		TAILQ_REMOVE(&errands->waiting, errand, link);
	return errand;
}

static void line_up(struct errands *errands, struct errand *errand)
{
	struct errand_line *line = errand->line;

	TAILQ_INSERT_TAIL(&errands->waiting, errand, link);
	if (!line)
		return;
	if (STAILQ_EMPTY(&line->errands)) {
		STAILQ_INIT(&line->errands);
		STAILQ_INSERT_TAIL(&errands->lines, line, link);
	}
	STAILQ_INSERT_TAIL(&line->errands, errand, line_link);
}

/* With the lock held, which it drops meanwhile. */
static void run_waiting(struct errands *errands)
{
	struct errand *errand;

	while ((errand = take_next(errands))) {
		pthread_mutex_unlock(&errands->lock);
		errand->run(errand);
		pthread_mutex_lock(&errands->lock);
		TAILQ_INSERT_TAIL(&errands->done, errand, link);
		eventfd_write(errands->bell, 1);
	}
}

static void *run_errands(void *context)
{
	struct errands *errands = context;

	pthread_mutex_lock(&errands->lock);
	for (run_waiting(errands); !errands->stopping; run_waiting(errands))
		pthread_cond_wait(&errands->sent, &errands->lock);
	pthread_mutex_unlock(&errands->lock);
	return NULL;
}

static int on_bell(sd_event_source *watch, int bell, uint32_t events, void *context)
{
	struct errand_queue done = TAILQ_HEAD_INITIALIZER(done);
	struct errands *errands = context;
	eventfd_t rings;

	eventfd_read(bell, &rings);
	pthread_mutex_lock(&errands->lock);
	TAILQ_CONCAT(&done, &errands->done, link);
	pthread_mutex_unlock(&errands->lock);
	for (struct errand *errand = TAILQ_FIRST(&done), *next; errand; errand = next) {
		next = TAILQ_NEXT(errand, link);
		errands->unfinished--;
		errand->finish(errand);
	}
	return 0;
}

int errands_start(struct errands *errands, sd_event *event)
{
	int error;

	*errands = (struct errands){ .lock = PTHREAD_MUTEX_INITIALIZER,
				     .sent = PTHREAD_COND_INITIALIZER };
	TAILQ_INIT(&errands->waiting);
	STAILQ_INIT(&errands->lines);
	TAILQ_INIT(&errands->done);
	errands->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (errands->bell < 0)
		return -errno;
	error = sd_event_add_io(event, &errands->watch, errands->bell, EPOLLIN, on_bell, errands);
	if (error < 0)
		close(errands->bell);
	return error < 0 ? error : 0;
}

void errands_send(struct errands *errands, struct errand *errand)
{
	errands->unfinished++;
	pthread_mutex_lock(&errands->lock);
	line_up(errands, errand);
	if (!errands->started)
		errands->started = !start_deaf_thread(&errands->thread, run_errands, errands);
	/* Under a limit on tasks, a slow loop is better than one that learns nothing. */
	if (!errands->started)
		run_waiting(errands);
	pthread_mutex_unlock(&errands->lock);
	pthread_cond_signal(&errands->sent);
}

void errands_await(struct errands *errands)
{
	while (errands->unfinished) {
		poll(&(struct pollfd){ .fd = errands->bell, .events = POLLIN }, 1, -1);
		on_bell(NULL, errands->bell, 0, errands);
	}
}

void errands_stop(struct errands *errands)
{
	if (!errands->watch)
		return;
	errands_await(errands);
	pthread_mutex_lock(&errands->lock);
	errands->stopping = true;
	pthread_mutex_unlock(&errands->lock);
	pthread_cond_signal(&errands->sent);
	if (errands->started)
		pthread_join(errands->thread, NULL);
	errands->watch = sd_event_source_unref(errands->watch);
	close(errands->bell);
}
