// SPDX-License-Identifier: MIT
#include "agent/fd/deferred_close.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/workqueue.h"
#include "common/units.h"

/* The signal comes when a plain close would be over, and again in case that was too early. */
#define FIRST_SIGNAL (50 * MICROSECOND)
#define SIGNAL_PERIOD (5 * MILLISECOND)

struct close_item {
	STAILQ_ENTRY(close_item) link;
	int descriptor;
	bool empties;
};

/* One user's descriptors. Its thread is closing the first, and frees the queue after the last. */
struct close_queue {
	LIST_ENTRY(close_queue) link;
	uid_t owner;
	STAILQ_HEAD(, close_item) items;
	size_t count;
};

/* Guards the list, and everything in it. */
static pthread_mutex_t queues_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, close_queue) queues;

static void interrupt(int number)
{
}

static void close_interruptibly(void (*closing)(int), int descriptor)
{
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGURG };
	const struct itimerspec times = { { 0, SIGNAL_PERIOD }, { 0, FIRST_SIGNAL } };
	sigset_t only;
	timer_t timer;
	bool timed;

	event._sigev_un._tid = gettid();
	sigemptyset(&only);
	sigaddset(&only, SIGURG);
	sigaction(SIGURG, &(struct sigaction){ .sa_handler = interrupt, .sa_flags = SA_RESTART },
		  NULL);
	pthread_sigmask(SIG_UNBLOCK, &only, NULL);
	timed = !timer_create(CLOCK_MONOTONIC, &event, &timer);
	if (timed)
		timer_settime(timer, 0, &times, NULL);
	closing(descriptor);
	if (timed)
		timer_delete(timer);
}

static void close_one(int descriptor)
{
	close(descriptor);
}

void close_without_waiting(int descriptor)
{
	close_interruptibly(close_one, descriptor);
}

void close_from_without_waiting(int first)
{
	close_interruptibly(closefrom, first);
}

static struct close_queue *find_queue(uid_t owner)
{
	struct close_queue *queue;

	LIST_FOREACH(queue, &queues, link)
		if (queue->owner == owner)
			break;
	return queue;
}

static void discard(const struct close_item *item)
{
	struct stat status;

	/*
	 * It takes the inode's lock, which a write from a page that never comes can keep for good.
	 */
	if (item->empties && !fstat(item->descriptor, &status))
		fallocate(item->descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
			  status.st_size + LARGEST_PAGE);
	close_without_waiting(item->descriptor);
}

static void *drain_queue(void *context)
{
	struct close_queue *queue = context;
	struct close_item *item;

	pthread_mutex_lock(&queues_lock);
	while ((item = STAILQ_FIRST(&queue->items))) {
		pthread_mutex_unlock(&queues_lock);
		discard(item);
		pthread_mutex_lock(&queues_lock);
		STAILQ_REMOVE_HEAD(&queue->items, link);
		queue->count--;
		free(item);
	}
	LIST_REMOVE(queue, link);
	free(queue);
	pthread_mutex_unlock(&queues_lock);
	return NULL;
}

/* With the lock held, so the thread sees the queue only once that has its first item. */
static struct close_queue *start_queue(uid_t owner)
{
	struct close_queue *queue = malloc(sizeof(*queue));
	pthread_t thread;

	if (!queue)
		return NULL;
	*queue = (struct close_queue){ .owner = owner };
	STAILQ_INIT(&queue->items);
	if (thread_create_nosignal(&thread, drain_queue, queue)) {
		free(queue);
		return NULL;
	}
	pthread_detach(thread);
	LIST_INSERT_HEAD(&queues, queue, link);
	return queue;
}

void deferred_close(uid_t owner, int descriptor, bool empties)
{
	struct close_item *item = malloc(sizeof(*item));
	struct close_queue *queue;
	bool queued;

	pthread_mutex_lock(&queues_lock);
	queue = item ? find_queue(owner) ?: start_queue(owner) : NULL;
	queued = queue && queue->count < DEFERRED_CLOSES_PER_USER;
	if (queued) {
		*item = (struct close_item){ .descriptor = descriptor, .empties = empties };
		STAILQ_INSERT_TAIL(&queue->items, item, link);
		queue->count++;
	}
	pthread_mutex_unlock(&queues_lock);
	if (queued)
		return;
	free(item);
	close_without_waiting(descriptor);
}

size_t deferred_close_backlog(uid_t owner)
{
	const struct close_queue *queue;
	size_t count;

	pthread_mutex_lock(&queues_lock);
	queue = find_queue(owner);
	count = queue ? queue->count : 0;
	pthread_mutex_unlock(&queues_lock);
	return count;
}

void deferred_close_forget(void)
{
	pthread_mutex_init(&queues_lock, NULL);
	LIST_INIT(&queues);
}
