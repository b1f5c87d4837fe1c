// SPDX-License-Identifier: MIT
/*
 * A descriptor that has been received is closed on a thread of its own, since no signal ends a wait
 * for FUSE. One that was never received is only released, with no flush, and a signal ends what
 * waits there are in that. So the loop does it under a timer.
 */
#include "agent/disposal.h"

#include <corelend/channel.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "agent/errand.h"
#include "agent/units.h"

/* Over a scheduler tick, so that setting the timer seldom means setting the hardware's. */
#define LONGEST_WAIT (5 * MILLISECOND)

/* A transparent huge page, which is what a small file may occupy. */
#define LARGEST_PAGE (2 << 20)

struct closing {
	struct user *user;
	struct parcel parcel;
};

static void interrupt(int number)
{
}

static void limit_waits(uint64_t limit_ns)
{
	static timer_t timer;
	static pid_t owner;

	if (owner != gettid()) {
		struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGURG };
		sigset_t only;

		event._sigev_un._tid = gettid();
		sigemptyset(&only);
		sigaddset(&only, SIGURG);
		sigaction(SIGURG,
			  &(struct sigaction){ .sa_handler = interrupt, .sa_flags = SA_RESTART },
			  NULL);
		pthread_sigmask(SIG_UNBLOCK, &only, NULL);
		if (timer_create(CLOCK_MONOTONIC, &event, &timer))
			return;
		owner = gettid();
	}
	timer_settime(timer, 0, &(struct itimerspec){ { 0, limit_ns }, { 0, limit_ns } }, NULL);
}

static bool is_stuck(const struct user *user)
{
	return __atomic_load_n(&user->closings, __ATOMIC_RELAXED) >= CLOSINGS_PER_USER;
}

static void close_parcel(const struct parcel *parcel)
{
	for (size_t index = 0; index < parcel->count; index++)
		close(parcel->descriptors[index]);
}

static void *close_apart(void *context)
{
	struct closing *closing = context;
	struct user *user = closing->user;

	close_parcel(&closing->parcel);
	free(closing);
	/* Pairs with the loads in user.c, after which the user may be freed. */
	__atomic_sub_fetch(&user->closings, 1, __ATOMIC_RELEASE);
	return NULL;
}

static bool start_closing(struct user *user, const struct parcel *parcel)
{
	struct closing *closing = malloc(sizeof(*closing));
	pthread_t thread;

	if (!closing)
		return false;
	*closing = (struct closing){ user, *parcel };
	__atomic_add_fetch(&user->closings, 1, __ATOMIC_RELAXED);
	if (!start_deaf_thread(&thread, close_apart, closing))
		return !pthread_detach(thread);
	__atomic_sub_fetch(&user->closings, 1, __ATOMIC_RELAXED);
	free(closing);
	return false;
}

bool is_sealed_memfd(int descriptor, size_t size)
{
	const int needed = F_SEAL_SHRINK | F_SEAL_GROW;
	/* First, since it asks no file system. */
	int seals = fcntl(descriptor, F_GET_SEALS);
	struct statfs filesystem;
	struct stat status;

	return seals >= 0 && (seals & needed) == needed && !fstatfs(descriptor, &filesystem) &&
	       filesystem.f_type == TMPFS_MAGIC && !fstat(descriptor, &status) &&
	       (size_t)status.st_size <= size + LARGEST_PAGE &&
	       (size_t)status.st_blocks * S_BLKSIZE <= size + LARGEST_PAGE;
}

ssize_t disposal_receive(struct user *user, int connection, void *data, size_t size,
			 struct parcel *parcel)
{
	ssize_t length;

	limit_waits(LONGEST_WAIT);
	length = wire_receive_parcel(connection, data, size, parcel,
				     is_stuck(user) ? 0 : PARCEL_CAPACITY);
	limit_waits(0);
	return length;
}

void dispose_of_parcel(struct user *user, const struct parcel *parcel)
{
	struct parcel suspects = { 0 };

	for (size_t index = 0; index < parcel->count; index++) {
		int descriptor = parcel->descriptors[index];

		if (is_sealed_memfd(descriptor, sizeof(struct corelend_channel)))
			close(descriptor);
		else if (descriptor >= 0)
			suspects.descriptors[suspects.count++] = descriptor;
	}
	if (!suspects.count || start_closing(user, &suspects))
		return;
	limit_waits(LONGEST_WAIT);
	close_parcel(&suspects);
	limit_waits(0);
}

void dispose_of_connection(struct user *user, int connection)
{
	int unread = 0;

	shutdown(connection, SHUT_RDWR);
	ioctl(connection, FIONREAD, &unread);
	if (unread && user && !is_stuck(user) &&
	    start_closing(user, &(struct parcel){ 1, { connection } }))
		return;
	limit_waits(LONGEST_WAIT);
	close(connection);
	limit_waits(0);
}
