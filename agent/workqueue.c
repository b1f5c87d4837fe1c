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
	struct work_list *list = STAILQ_FIRST(&workqueue->lists);

	if (work_item && work_item->list) {
		work_item = STAILQ_FIRST(&list->items);
		STAILQ_REMOVE_HEAD(&list->items, list_link);
		STAILQ_REMOVE_HEAD(&workqueue->lists, link);
		if (!STAILQ_EMPTY(&list->items))
			STAILQ_INSERT_TAIL(&workqueue->lists, list, link);
	}
	if (work_item)
		TAILQ_REMOVE(&workqueue->waiting, work_item, link);
	return work_item;
}

static void enqueue(struct workqueue *workqueue, struct work_item *work_item)
{
	struct work_list *list = work_item->list;

	TAILQ_INSERT_TAIL(&workqueue->waiting, work_item, link);
	if (!list)
		return;
	if (STAILQ_EMPTY(&list->items)) {
		STAILQ_INIT(&list->items);
		STAILQ_INSERT_TAIL(&workqueue->lists, list, link);
	}
	STAILQ_INSERT_TAIL(&list->items, work_item, list_link);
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
		eventfd_write(workqueue->done_fd, 1);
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

static int on_complete(sd_event_source *watch, int done_fd, uint32_t events, void *context)
{
	struct work_fifo done = TAILQ_HEAD_INITIALIZER(done);
	struct workqueue *workqueue = context;
	eventfd_t count;

	eventfd_read(done_fd, &count);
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
	STAILQ_INIT(&workqueue->lists);
	TAILQ_INIT(&workqueue->done);
	workqueue->done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (workqueue->done_fd < 0)
		return -errno;
	error = sd_event_add_io(event, &workqueue->watch, workqueue->done_fd, EPOLLIN, on_complete,
				workqueue);
	if (error < 0)
		close(workqueue->done_fd);
	return error < 0 ? error : 0;
}

void workqueue_submit(struct workqueue *workqueue, struct work_item *work_item)
{
	workqueue->unfinished++;
	pthread_mutex_lock(&workqueue->lock);
	enqueue(workqueue, work_item);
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
		poll(&(struct pollfd){ .fd = workqueue->done_fd, .events = POLLIN }, 1, -1);
		on_complete(NULL, workqueue->done_fd, 0, workqueue);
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
	close(workqueue->done_fd);
}
