// SPDX-License-Identifier: MIT
#include "tools/corelend/run/error_stream.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/kcmp.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/process.h"
#include "common/units.h"

/*
 * Nothing signals another process's close(), so we look: often at first, when a program that
 * detaches does so, and an eighth more rarely each time.
 */
#define FIRST_PERIOD (20 * MILLISECOND)
#define LONGEST_PERIOD (500 * MILLISECOND)

/* Many programs close it as their last act, so they get this long to end. */
#define SECOND_LOOK (100 * MILLISECOND)

#define OWN_STREAM "/proc/self/fd/2"

static void set_period(struct error_stream *stream, uint64_t period_ns)
{
	stream->period = (struct timespec){ period_ns / SECOND, period_ns % SECOND };
}

void error_stream_watch(struct error_stream *stream)
{
	struct stat *identity = &stream->identity;

	*stream = (struct error_stream){ 0 };
	stream->watched = !fstat(STDERR_FILENO, identity) &&
			  (S_ISFIFO(identity->st_mode) || S_ISSOCK(identity->st_mode));
	set_period(stream, FIRST_PERIOD);
}

const struct timespec *error_stream_period(const struct error_stream *stream)
{
	static const struct timespec second_look = { .tv_nsec = SECOND_LOOK };

	if (!stream->watched)
		return NULL;
	return stream->missed ? &second_look : &stream->period;
}

/* A process that is ending gives up its memory first, which may take seconds. */
static bool is_ending(pid_t program)
{
	char sizes[4];

	return read_text(sizes, sizeof(sizes), "/proc/%d/statm", program) && *sizes == '0';
}

static bool has_open(pid_t program, const struct stat *file)
{
	const struct dirent *entry;
	bool found = false;
	struct stat status;
	DIR *descriptors;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/fd", program);
	descriptors = opendir(path);
	if (!descriptors)
		return false;
	while (!found && (entry = readdir(descriptors)))
		found = !fstatat(dirfd(descriptors), entry->d_name, &status, 0) &&
			status.st_dev == file->st_dev && status.st_ino == file->st_ino;
	closedir(descriptors);
	return found;
}

/* If we may not look, the answer is no: to lose the summary is better than to hang a reader. */
static bool is_held_by(const struct error_stream *stream, pid_t program)
{
	if (process_numbers_agree())
		return has_open(program, &stream->identity) || is_ending(program);
	return !syscall(SYS_kcmp, getpid(), program, KCMP_FILE, STDERR_FILENO, STDERR_FILENO);
}

/* An O_PATH descriptor counts as no writer, but leads back to a pipe. */
static void release(struct error_stream *stream)
{
	int path = open(OWN_STREAM, O_PATH | O_CLOEXEC);

	if (path < 0)
		path = open("/", O_PATH | O_CLOEXEC);
	dup2(path, STDERR_FILENO);
	close(path);
	stream->watched = false;
	stream->released = true;
}

void error_stream_check(struct error_stream *stream, pid_t program)
{
	uint64_t period_ns = stream->period.tv_sec * SECOND + stream->period.tv_nsec;
	bool missed_before = stream->missed;
	struct rlimit cpu_time;

	if (!stream->watched)
		return;
	stream->missed = !is_held_by(stream, program);
	if (stream->missed && missed_before)
		release(stream);
	period_ns += period_ns / 8;
	/* Polling must never use up a limit on CPU time, which would kill us and the program. */
	if (getrlimit(RLIMIT_CPU, &cpu_time) || cpu_time.rlim_cur == RLIM_INFINITY)
		period_ns = MIN(period_ns, LONGEST_PERIOD);
	set_period(stream, period_ns);
}

void error_stream_recover(const struct error_stream *stream)
{
	/* Without O_NONBLOCK, a named pipe would wait for a reader. */
	int writer = stream->released ? open(OWN_STREAM, O_WRONLY | O_NONBLOCK | O_CLOEXEC) : -1;

	if (writer < 0)
		return;
	fcntl(writer, F_SETFL, 0);
	dup2(writer, STDERR_FILENO);
	close(writer);
}
