// SPDX-License-Identifier: MIT
#include "agent/workqueue.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* Ample for SQLite and hwloc. The default follows ulimit -s, which may be tiny or gigabytes. */
#define THREAD_STACK_SIZE (1 << 20)

int thread_create_nosignal(pthread_t *thread, void *(*body)(void *), void *argument)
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

static struct work_item *take_next(struct workqueue *workqueue)
{
	struct work_item *work_item = TAILQ_FIRST(&workqueue->waiting);
	struct work_list *line = STAILQ_FIRST(&workqueue->lines);

	if (work_item && work_item->line) {
		work_item = STAILQ_FIRST(&line->workqueue);
		STAILQ_REMOVE_HEAD(&line->workqueue, line_link);
		STAILQ_REMOVE_HEAD(&workqueue->lines, link);
		if (!STAILQ_EMPTY(&line->workqueue))
			STAILQ_INSERT_TAIL(&workqueue->lines, line, link);
	}
	if (work_item)
		TAILQ_REMOVE(&workqueue->waiting, work_item, link);
	return work_item;
}

static void line_up(struct workqueue *workqueue, struct work_item *work_item)
{
	struct work_list *line = work_item->line;

	TAILQ_INSERT_TAIL(&workqueue->waiting, work_item, link);
	if (!line)
		return;
	if (STAILQ_EMPTY(&line->workqueue)) {
		STAILQ_INIT(&line->workqueue);
		STAILQ_INSERT_TAIL(&workqueue->lines, line, link);
	}
	STAILQ_INSERT_TAIL(&line->workqueue, work_item, line_link);
}

/* With the lock held, which it drops meanwhile. */
static void run_waiting(struct workqueue *workqueue)
{
	struct work_item *work_item;

	while ((work_item = take_next(workqueue))) {
		pthread_mutex_unlock(&workqueue->lock);
		work_item->run(work_item);
		pthread_mutex_lock(&workqueue->lock);
		TAILQ_INSERT_TAIL(&workqueue->done, work_item, link);
		eventfd_write(workqueue->bell, 1);
	}
}

static void *run_workqueue(void *context)
{
	struct workqueue *workqueue = context;

	pthread_mutex_lock(&workqueue->lock);
	for (run_waiting(workqueue); !workqueue->stopping; run_waiting(workqueue))
		pthread_cond_wait(&workqueue->sent, &workqueue->lock);
	pthread_mutex_unlock(&workqueue->lock);
	return NULL;
}

static int on_complete(sd_event_source *watch, int bell, uint32_t events, void *context)
{
	struct work_fifo done = TAILQ_HEAD_INITIALIZER(done);
	struct workqueue *workqueue = context;
	eventfd_t rings;

	eventfd_read(bell, &rings);
	pthread_mutex_lock(&workqueue->lock);
	TAILQ_CONCAT(&done, &workqueue->done, link);
	pthread_mutex_unlock(&workqueue->lock);
	for (struct work_item *work_item = TAILQ_FIRST(&done), *next; work_item; work_item = next) {
		next = TAILQ_NEXT(work_item, link);
		workqueue->unfinished--;
		work_item->finish(work_item);
	}
	return 0;
}

int workqueue_start(struct workqueue *workqueue, sd_event *event)
{
	int error;

	*workqueue = (struct workqueue){ .lock = PTHREAD_MUTEX_INITIALIZER,
					 .sent = PTHREAD_COND_INITIALIZER };
	TAILQ_INIT(&workqueue->waiting);
	STAILQ_INIT(&workqueue->lines);
	TAILQ_INIT(&workqueue->done);
	workqueue->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (workqueue->bell < 0)
		return -errno;
	error = sd_event_add_io(event, &workqueue->watch, workqueue->bell, EPOLLIN, on_complete,
				workqueue);
	if (error < 0)
		close(workqueue->bell);
	return error < 0 ? error : 0;
}

void workqueue_submit(struct workqueue *workqueue, struct work_item *work_item)
{
	workqueue->unfinished++;
	pthread_mutex_lock(&workqueue->lock);
	line_up(workqueue, work_item);
	if (!workqueue->started)
		workqueue->started = !thread_create_nosignal(&workqueue->thread, run_workqueue,
							     workqueue);
	/* Under a limit on tasks, a slow loop is better than one that learns nothing. */
	if (!workqueue->started)
		run_waiting(workqueue);
	pthread_mutex_unlock(&workqueue->lock);
	pthread_cond_signal(&workqueue->sent);
}

void workqueue_flush(struct workqueue *workqueue)
{
	while (workqueue->unfinished) {
		poll(&(struct pollfd){ .fd = workqueue->bell, .events = POLLIN }, 1, -1);
		on_complete(NULL, workqueue->bell, 0, workqueue);
	}
}

void workqueue_stop(struct workqueue *workqueue)
{
	if (!workqueue->watch)
		return;
	workqueue_flush(workqueue);
	pthread_mutex_lock(&workqueue->lock);
	workqueue->stopping = true;
	pthread_mutex_unlock(&workqueue->lock);
	pthread_cond_signal(&workqueue->sent);
	if (workqueue->started)
		pthread_join(workqueue->thread, NULL);
	workqueue->watch = sd_event_source_unref(workqueue->watch);
	close(workqueue->bell);
}
