// SPDX-License-Identifier: MIT
#include "agent/users/user.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/log.h"
#include "common/units.h"
#include "common/clock.h"

/* A user may take one part in this many of the agent's time, and this much at once. */
#define WORK_FRACTION 4
#define WORK_BURST (400 * MILLISECOND)

/* A user may cause one line in this long, and this many at once. */
#define LINE_PERIOD (6 * SECOND)
#define LINE_BURST 20

/* Longer than a command waits for its reply. */
#define REPLY_LIFETIME (10 * SECOND)

static uint64_t drain(struct bucket *bucket, uint64_t now_ns)
{
	bucket->level_ns = saturating_delta(saturating_delta(bucket->drained_ns, now_ns),
					    bucket->level_ns);
	bucket->drained_ns = now_ns;
	return bucket->level_ns;
}

static void reclaim_reply(struct user *user)
{
	const struct reply *reply = &user->replies[user->oldest_reply++ % REPLIES_PER_USER];

	user->reply_bytes -= reply->size;
	if (ftruncate(reply->memfd, 0))
		agent_log("cannot empty a reply to user %u: %m", user->uid);
	close(reply->memfd);
}

static void reclaim_replies(struct user *user)
{
	while (user->oldest_reply < user->reply_count)
		reclaim_reply(user);
}

void user_keep_reply(struct user *user, int memfd)
{
	uint64_t now_ns = monotonic_ns();
	struct stat status;

	if (!user || user->uid == geteuid() || fstat(memfd, &status)) {
		close(memfd);
		return;
	}
	if (now_ns - user->replied_ns > REPLY_LIFETIME)
		reclaim_replies(user);
	while (user->reply_count - user->oldest_reply == REPLIES_PER_USER ||
	       user->reply_bytes > REPLY_BYTES_PER_USER)
		reclaim_reply(user);
	user->replies[user->reply_count++ % REPLIES_PER_USER] = (struct reply){ memfd,
										status.st_size };
	user->reply_bytes += status.st_size;
	user->replied_ns = now_ns;
}

static bool is_forgettable(struct user *user, uint64_t now_ns)
{
	return !user->clients && !user->connections && now_ns - user->replied_ns > REPLY_LIFETIME &&
	       !user->store_requests && !drain(&user->work, now_ns) && !drain(&user->lines, now_ns);
}

struct user *user_find(struct users *users, uid_t uid)
{
	struct user *user, *next;
	uint64_t now_ns;

	LIST_FOREACH(user, users, link)
		if (user->uid == uid)
			return user;
	now_ns = monotonic_ns();
	for (user = LIST_FIRST(users); user; user = next) {
		next = LIST_NEXT(user, link);
		if (is_forgettable(user, now_ns)) {
			LIST_REMOVE(user, link);
			reclaim_replies(user);
			free(user);
		}
	}
	user = calloc(1, sizeof(*user));
	if (!user)
		return NULL;
	user->uid = uid;
	TAILQ_INIT(&user->silent);
	LIST_INSERT_HEAD(users, user, link);
	return user;
}

void users_free(struct users *users)
{
	for (struct user *user = LIST_FIRST(users), *next; user; user = next) {
		next = LIST_NEXT(user, link);
		while (user->oldest_reply < user->reply_count)
			close(user->replies[user->oldest_reply++ % REPLIES_PER_USER].memfd);
		free(user);
	}
	LIST_INIT(users);
}

void user_charge(struct user *user, uint64_t spent_ns, uint64_t now_ns)
{
	user->work.level_ns = drain(&user->work, now_ns) + WORK_FRACTION * spent_ns;
}

bool user_is_throttled(const struct users *users, struct user *user, uint64_t now_ns)
{
	const struct user *other;

	if (drain(&user->work, now_ns) <= WORK_FRACTION * WORK_BURST)
		return false;
	LIST_FOREACH(other, users, link)
		if (other != user && other->clients)
			return true;
	/* While no other user needs the agent, nothing is held against it. */
	user->work.level_ns = WORK_FRACTION * WORK_BURST;
	return false;
}

void user_log(struct user *user, int priority, const char *format, ...)
{
	va_list arguments;
	char line[512];

	if (!log_shows(priority))
		return;
	/* Whoever asks for more than notices wants every line. */
	user = log_shows(LOG_INFO) ? NULL : user;
	if (user && drain(&user->lines, monotonic_ns()) > (LINE_BURST - 1) * LINE_PERIOD) {
		user->unlogged++;
		return;
	}
	if (user && user->unlogged)
		log_at(priority, "%u messages about user %u were left out", user->unlogged,
		       user->uid);
	if (user) {
		user->unlogged = 0;
		user->lines.level_ns += LINE_PERIOD;
	}
	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	log_at(priority, "%s", line);
}
