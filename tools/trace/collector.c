// SPDX-License-Identifier: MIT
#include "tools/trace/collector.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <unistd.h>

/* A program takes longer than this to fill the ring, and the observer its pipe. */
#define IDLE_US 2000

/* Events that are read before the program is told of the room, and the pipe is looked at. */
#define BATCH_EVENTS 16384

static int spawn_observer(struct collector *collector, const int *files)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	char segment[16];
	int error = 0;

	snprintf(segment, sizeof(segment), "%x", collector->segment);
	posix_spawn_file_actions_init(&actions);
	/* Each file was opened after those before it, so none is overwritten before its turn. */
	for (int file = 0; file < OBSERVER_FILES; file++)
		error = error ?: posix_spawn_file_actions_adddup2(&actions, files[file], file);
	/* In a group of its own, the terminal's signals and the program's pass it by. */
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
	if (!error)
		error = posix_spawn(&collector->observer, collector->observer_path, &actions,
				    &attributes, (char *[]){ "corelend-observer", segment, NULL },
				    (char *[]){ NULL });
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return error;
}

/* We open the program's files, since Yama lets only an ancestor read its memory. */
static int start_observer(struct collector *collector)
{
	static const char *const names[] = {
		[OBSERVER_MEMORY] = "mem", [OBSERVER_MAPS] = "maps", [OBSERVER_TASKS] = "task"
	};
	int files[OBSERVER_FILES], ends[2], opened = 0, error = 0;

	if (pipe2(ends, O_CLOEXEC))
		return errno;
	fcntl(ends[0], F_SETFL, O_NONBLOCK);
	collector->findings_file = ends[0];
	files[opened++] = ends[1];
	while (!error && opened < OBSERVER_FILES) {
		char path[64];

		snprintf(path, sizeof(path), "/proc/%d/%s", collector->recording->owner,
			 names[opened]);
		files[opened] = open(path, O_RDONLY | O_CLOEXEC);
		if (files[opened] < 0)
			error = errno;
		else
			opened++;
	}
	error = error ?: spawn_observer(collector, files);
	while (opened)
		close(files[--opened]);
	return error;
}

static void stop_observing(struct collector *collector)
{
	__atomic_store_n(&collector->recording->unobserved, true, __ATOMIC_RELAXED);
	if (collector->findings_file >= 0)
		close(collector->findings_file);
	collector->findings_file = -1;
}

static void read_findings(struct collector *collector)
{
	while (collector->findings_file >= 0) {
		struct observation finding;
		ssize_t size = read(collector->findings_file, &finding, sizeof(finding));

		if (size < 0 && errno == EAGAIN)
			return;
		if (size == sizeof(finding) &&
		    array_extend(&collector->findings, collector->finding_count, 1,
				 sizeof(finding)))
			collector->findings[collector->finding_count++] = finding;
		else
			stop_observing(collector);
	}
}

static void begin_trace(struct collector *collector)
{
	bool of_calls = collector->recording->subject == SUBJECT_CALLS;

	if (!builder_start(&collector->reader.builder, of_calls ? TRACE_CALLS : TRACE_PATHS,
			   collector->program))
		collector->reader.stopped = "there is not enough memory";
	else if (of_calls)
		collector->observer_error = start_observer(collector);
	if (collector->observer_error)
		stop_observing(collector);
}

/* Returns how many events it read. */
static size_t drain(struct collector *collector)
{
	struct recording *recording = collector->recording;
	size_t count = 0;

	for (; count < BATCH_EVENTS && !collector->reader.stopped; count++) {
		uint64_t *slot = &recording->ring[collector->consumed % RING_EVENTS];
		/* The claim before the first event: pairs with writer_emit(). */
		uint64_t event = __atomic_load_n(slot, __ATOMIC_ACQUIRE);

		if (event == collector->consumed)
			break;
		if (!collector->consumed)
			begin_trace(collector);
		events_read(&collector->reader, event);
		__atomic_store_n(slot, collector->consumed++ + RING_EVENTS, __ATOMIC_RELAXED);
	}
	/* The slots are vacant before they are counted: pairs with writer_emit(). */
	__atomic_store_n(&recording->consumed, collector->consumed, __ATOMIC_RELEASE);
	return count;
}

static void *collect(void *argument)
{
	struct collector *collector = argument;

	/*
	 * Descriptors of our own, which hold no pipe of the program's, and which no other closes.
	 */
	close_range(0, ~0U, CLOSE_RANGE_UNSHARE);
	pthread_mutex_lock(&collector->recording->listening);
	sem_post(&collector->ready);
	/* The program's last events before its end: pairs with collector_finish(). */
	while (!__atomic_load_n(&collector->finished, __ATOMIC_ACQUIRE) &&
	       !collector->reader.stopped) {
		if (drain(collector) < BATCH_EVENTS)
			usleep(IDLE_US);
		read_findings(collector);
	}
	/* A process that was left running in the background would never let the ring empty. */
	for (size_t batch = 0; batch < RING_EVENTS / BATCH_EVENTS; batch++)
		drain(collector);
	read_findings(collector);
	stop_observing(collector);
	pthread_mutex_unlock(&collector->recording->listening);
	return NULL;
}

static int create_recording(struct collector *collector)
{
	struct recording *recording;
	pthread_mutexattr_t robust;
	char address[32];
	int error;

	collector->segment = shmget(IPC_PRIVATE, sizeof(*recording), IPC_CREAT | 0600);
	if (collector->segment < 0)
		return errno;
	recording = shmat(collector->segment, NULL, 0);
	error = errno;
	/* Linux keeps it, and lets it be attached, until its last user has gone. */
	shmctl(collector->segment, IPC_RMID, NULL);
	if ((intptr_t)recording == -1)
		return error;
	collector->recording = recording;
	arc4random_buf(&recording->token, sizeof(recording->token));
	recording->token |= 1;
	recording->wanted = collector->wanted;
	for (uint32_t position = 0; position < RING_EVENTS; position++)
		recording->ring[position] = position;
	pthread_mutexattr_init(&robust);
	pthread_mutexattr_setpshared(&robust, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
	snprintf(address, sizeof(address), "%x:%" PRIx64, collector->segment, recording->token);
	if (setenv(RECORDING_VARIABLE, address, 1))
		return errno;
	return pthread_mutex_init(&recording->listening, &robust);
}

int collector_start(struct collector *collector)
{
	sigset_t everything, original;
	int error;

	collector->findings_file = -1;
	sem_init(&collector->ready, 0, 0);
	/* Signals are for the thread that passes them on; and none may leave the segment behind. */
	sigfillset(&everything);
	pthread_sigmask(SIG_SETMASK, &everything, &original);
	error = create_recording(collector) ?:
			pthread_create(&collector->thread, NULL, collect, collector);
	if (!error)
		sem_wait(&collector->ready);
	pthread_sigmask(SIG_SETMASK, &original, NULL);
	return error;
}

static void add_finding(struct trace *trace, const struct observation *finding)
{
	struct footprint *footprint;
	bool returned;

	if (finding->number >= trace->length)
		return;
	footprint = &trace->calls[finding->number].footprint;
	returned = footprint->obstacle != TRACE_NO_RETURN;
	*footprint = finding->footprint;
	if (!returned)
		footprint->obstacle = TRACE_NO_RETURN;
}

/* One that has ended may not have been reaped, but it has let go of the segment. */
static bool owner_runs(const struct collector *collector)
{
	pid_t owner = collector->recording->owner;
	struct shmid_ds status;

	return owner > 0 && !kill(owner, 0) && !shmctl(collector->segment, IPC_STAT, &status) &&
	       status.shm_nattch > 1;
}

struct trace *collector_finish(struct collector *collector)
{
	struct trace *trace;

	__atomic_store_n(&collector->finished, true, __ATOMIC_RELEASE);
	pthread_join(collector->thread, NULL);
	/* Not every init reaps orphans. Until it is reaped, its number is still its own. */
	if (collector->observer && !waitpid(collector->observer, NULL, WNOHANG) &&
	    !kill(collector->observer, SIGKILL))
		waitpid(collector->observer, NULL, 0);
	collector->outlived = owner_runs(collector);
	trace = events_finish(&collector->reader);
	if (!trace && collector->consumed)
		collector->reader.stopped = "there is not enough memory";
	for (size_t index = 0; trace && index < collector->finding_count; index++)
		add_finding(trace, &collector->findings[index]);
	free(collector->findings);
	return trace;
}
