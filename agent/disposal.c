// SPDX-License-Identifier: MIT
#include "agent/disposal.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "agent/errand.h"
#include "agent/units.h"

/* The signal comes when a plain close would be over, and again in case that was too early. */
#define FIRST_SIGNAL (50 * MICROSECOND)
#define SIGNAL_PERIOD (5 * MILLISECOND)

/* A transparent huge page, which is what a small file may occupy. */
#define LARGEST_PAGE (2 << 20)

struct castoff {
	STAILQ_ENTRY(castoff) link;
	int descriptor;
	bool empties;
};

/* One user's castoffs, the first of which its thread is at. That frees the pile with the last. */
struct pile {
	LIST_ENTRY(pile) link;
	uid_t owner;
	STAILQ_HEAD(, castoff) castoffs;
	size_t count;
};

/* Guards the list, and everything in it. */
static pthread_mutex_t piles_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, pile) piles;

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

static struct pile *find_pile(uid_t owner)
{
	struct pile *pile;

	LIST_FOREACH(pile, &piles, link)
		if (pile->owner == owner)
			break;
	return pile;
}

static void discard(const struct castoff *castoff)
{
	struct stat status;

	/* It takes the inode's lock, which a write from a page that never comes can keep for good. */
	if (castoff->empties && !fstat(castoff->descriptor, &status))
		fallocate(castoff->descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
			  status.st_size + LARGEST_PAGE);
	close_without_waiting(castoff->descriptor);
}

static void *clear_pile(void *context)
{
	struct pile *pile = context;
	struct castoff *castoff;

	pthread_mutex_lock(&piles_lock);
	while ((castoff = STAILQ_FIRST(&pile->castoffs))) {
		pthread_mutex_unlock(&piles_lock);
		discard(castoff);
		pthread_mutex_lock(&piles_lock);
		STAILQ_REMOVE_HEAD(&pile->castoffs, link);
		pile->count--;
		free(castoff);
	}
	LIST_REMOVE(pile, link);
	free(pile);
	pthread_mutex_unlock(&piles_lock);
	return NULL;
}

/* With the lock held, so the thread sees the pile only once that has its first castoff. */
static struct pile *start_pile(uid_t owner)
{
	struct pile *pile = malloc(sizeof(*pile));
	pthread_t thread;

	if (!pile)
		return NULL;
	*pile = (struct pile){ .owner = owner };
	STAILQ_INIT(&pile->castoffs);
	if (start_deaf_thread(&thread, clear_pile, pile)) {
		free(pile);
		return NULL;
	}
	pthread_detach(thread);
	LIST_INSERT_HEAD(&piles, pile, link);
	return pile;
}

void dispose_of(uid_t owner, int descriptor, bool empties)
{
	struct castoff *castoff = malloc(sizeof(*castoff));
	struct pile *pile;
	bool queued;

	pthread_mutex_lock(&piles_lock);
	pile = castoff ? find_pile(owner) ?: start_pile(owner) : NULL;
	queued = pile && pile->count < DISPOSALS_PER_USER;
	if (queued) {
		*castoff = (struct castoff){ .descriptor = descriptor, .empties = empties };
		STAILQ_INSERT_TAIL(&pile->castoffs, castoff, link);
		pile->count++;
	}
	pthread_mutex_unlock(&piles_lock);
	if (queued)
		return;
	free(castoff);
	close_without_waiting(descriptor);
}

size_t disposal_backlog(uid_t owner)
{
	const struct pile *pile;
	size_t count;

	pthread_mutex_lock(&piles_lock);
	pile = find_pile(owner);
	count = pile ? pile->count : 0;
	pthread_mutex_unlock(&piles_lock);
	return count;
}

void disposal_forget(void)
{
	pthread_mutex_init(&piles_lock, NULL);
	LIST_INIT(&piles);
}

bool is_sealed_memfd(int descriptor, size_t size)
{
	const int needed = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;
	/* First, since it asks no file system. */
	int seals = fcntl(descriptor, F_GET_SEALS);
	struct statfs filesystem;
	struct stat status;

	return seals >= 0 && (seals & needed) == needed && !fstatfs(descriptor, &filesystem) &&
	       filesystem.f_type == TMPFS_MAGIC && !fstat(descriptor, &status) &&
	       (size_t)status.st_size <= size + LARGEST_PAGE &&
	       (size_t)status.st_blocks * S_BLKSIZE <= size + LARGEST_PAGE;
}
