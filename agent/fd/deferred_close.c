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

/* One user's castoffs, the first of which its thread is at. That frees the queue with the last. */
struct close_queue {
	LIST_ENTRY(close_queue) link;
	uid_t owner;
	STAILQ_HEAD(, close_item) close_items;
	size_t count;
};

/* Guards the list, and everything in it. */
static pthread_mutex_t piles_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, close_queue) piles;

static void interrupt(int number)
{
}

static void hurry(void (*closing)(int), int descriptor)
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
	hurry(close_one, descriptor);
}

void close_from_without_waiting(int first)
{
	hurry(closefrom, first);
}

static struct close_queue *find_close_queue(uid_t owner)
{
	struct close_queue *close_queue;

	LIST_FOREACH(close_queue, &piles, link)
		if (close_queue->owner == owner)
			break;
	return close_queue;
}

static void discard(const struct close_item *close_item)
{
	struct stat status;

	/* It takes the inode's lock, which a write from a page that never comes can keep for good. */
	if (close_item->empties && !fstat(close_item->descriptor, &status))
		fallocate(close_item->descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
			  status.st_size + LARGEST_PAGE);
	close_without_waiting(close_item->descriptor);
}

static void *clear_close_queue(void *context)
{
	struct close_queue *close_queue = context;
	struct close_item *close_item;

	pthread_mutex_lock(&piles_lock);
	while ((close_item = STAILQ_FIRST(&close_queue->close_items))) {
		pthread_mutex_unlock(&piles_lock);
		discard(close_item);
		pthread_mutex_lock(&piles_lock);
		STAILQ_REMOVE_HEAD(&close_queue->close_items, link);
		close_queue->count--;
		free(close_item);
	}
	LIST_REMOVE(close_queue, link);
	free(close_queue);
	pthread_mutex_unlock(&piles_lock);
	return NULL;
}

/* With the lock held, so the thread sees the queue only once that has its first queued descriptor. */
static struct close_queue *start_close_queue(uid_t owner)
{
	struct close_queue *close_queue = malloc(sizeof(*close_queue));
	pthread_t thread;

	if (!close_queue)
		return NULL;
	*close_queue = (struct close_queue){ .owner = owner };
	STAILQ_INIT(&close_queue->close_items);
	if (thread_create_nosignal(&thread, clear_close_queue, close_queue)) {
		free(close_queue);
		return NULL;
	}
	pthread_detach(thread);
	LIST_INSERT_HEAD(&piles, close_queue, link);
	return close_queue;
}

void deferred_close(uid_t owner, int descriptor, bool empties)
{
	struct close_item *close_item = malloc(sizeof(*close_item));
	struct close_queue *close_queue;
	bool queued;

	pthread_mutex_lock(&piles_lock);
	close_queue = close_item ? find_close_queue(owner) ?: start_close_queue(owner) : NULL;
	queued = close_queue && close_queue->count < DEFERRED_CLOSES_PER_USER;
	if (queued) {
		*close_item = (struct close_item){ .descriptor = descriptor, .empties = empties };
		STAILQ_INSERT_TAIL(&close_queue->close_items, close_item, link);
		close_queue->count++;
	}
	pthread_mutex_unlock(&piles_lock);
	if (queued)
		return;
	free(close_item);
	close_without_waiting(descriptor);
}

size_t deferred_close_backlog(uid_t owner)
{
	const struct close_queue *close_queue;
	size_t count;

	pthread_mutex_lock(&piles_lock);
	close_queue = find_close_queue(owner);
	count = close_queue ? close_queue->count : 0;
	pthread_mutex_unlock(&piles_lock);
	return count;
}

void deferred_close_forget(void)
{
	pthread_mutex_init(&piles_lock, NULL);
	LIST_INIT(&piles);
}
