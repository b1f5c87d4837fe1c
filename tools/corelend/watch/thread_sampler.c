// SPDX-License-Identifier: MIT
#include "tools/corelend/watch/thread_sampler.h"

#include <corelend/channel.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "common/process.h"
#include "common/units.h"
#include "tools/corelend/watch/tsx.h"
#include "common/clock.h"

#define CHANNEL_PATH "/memfd:corelend (deleted)"

static const char *const hardware_keys[CORELEND_HARDWARE_COUNT] = {
	[CORELEND_HARDWARE_STARTS] = "starts",
	[CORELEND_HARDWARE_COMMITS] = "commits",
	[CORELEND_HARDWARE_CONFLICTS] = "conflict_aborts",
	[CORELEND_HARDWARE_CAPACITY] = "capacity_aborts",
};

struct thread {
	TAILQ_ENTRY(thread) link;
	pid_t tid;
	pid_t inner_tid; /* in its own PID namespace, as its slot has it */
	char name[PROCESS_NAME_SIZE];
	struct task_status status;
	uint64_t run_ns, wait_ns;
	struct tsx_counters counters;
};

/**
 * struct thread_sampler - a process
 * @pid: its number
 * @name: the latest that it had
 * @threads: those that it had at @seen_ns
 * @seen_ns: when the interval began
 * @events: what is counted for each thread
 * @perf_error: why some thread lacks an event, as a negative errno; or 0
 * @channel: its memfd, or -1
 * @before: the slots at @seen_ns
 * @after: the slots now
 */
struct thread_sampler {
	pid_t pid;
	char name[PROCESS_NAME_SIZE];
	TAILQ_HEAD(, thread) threads;
	uint64_t seen_ns;
	struct tsx_events events;
	int perf_error;
	int channel;
	struct corelend_slot before[CORELEND_SLOTS], after[CORELEND_SLOTS];
};

static pid_t inner_number(pid_t pid, pid_t tid)
{
	char status[8192], *line;

	if (!read_text(status, sizeof(status), "/proc/%d/task/%d/status", pid, tid))
		return tid;
	line = strstr(status, "\nNSpid:\t");
	if (!line)
		return tid;
	*strchrnul(line + 1, '\n') = '\0';
	return strtol(strrchr(line, '\t') ?: line, NULL, 10);
}

/* False once the thread has ended, even if another has its number. */
static bool read_schedule(pid_t pid, struct thread *thread)
{
	struct task_status status;
	char text[96], *rest;

	if (!read_text(text, sizeof(text), "/proc/%d/task/%d/schedstat", pid, thread->tid) ||
	    !process_task_status(pid, thread->tid, &status) ||
	    (thread->status.start_ticks && status.start_ticks != thread->status.start_ticks))
		return false;
	thread->status = status;
	thread->run_ns = strtoull(text, &rest, 10);
	thread->wait_ns = strtoull(rest, NULL, 10);
	process_name(thread->tid, thread->name);
	return true;
}

static void add_thread(struct thread_sampler *sampler, pid_t tid)
{
	struct thread *thread;
	int error;

	TAILQ_FOREACH(thread, &sampler->threads, link)
		if (thread->tid == tid)
			return;
	thread = calloc(1, sizeof(*thread));
	if (!thread)
		return;
	thread->tid = tid;
	thread->inner_tid = inner_number(sampler->pid, tid);
	if (!read_schedule(sampler->pid, thread)) {
		free(thread);
		return;
	}
	error = tsx_open(&thread->counters, &sampler->events, tid);
	if (error && error != -ESRCH)
		sampler->perf_error = error;
	TAILQ_INSERT_TAIL(&sampler->threads, thread, link);
}

static void remove_thread(struct thread_sampler *sampler, struct thread *thread)
{
	TAILQ_REMOVE(&sampler->threads, thread, link);
	tsx_close(&thread->counters, &sampler->events);
	free(thread);
}

/* Returns the memfd, or -1. Sets *@has_memory unless the thread is a main thread that has left. */
static int open_channel(pid_t tid, bool *has_memory)
{
	char path[sizeof(CHANNEL_PATH) + 16];
	const struct dirent *entry;
	int channel = -1;
	DIR *mappings;

	snprintf(path, sizeof(path), "/proc/%d/map_files", tid);
	mappings = opendir(path);
	if (!mappings)
		return -1;
	while (channel < 0 && (entry = readdir(mappings))) {
		ssize_t length = readlinkat(dirfd(mappings), entry->d_name, path, sizeof(path));

		*has_memory |= length > 0;
		if (length == strlen(CHANNEL_PATH) && !memcmp(path, CHANNEL_PATH, length))
			channel = openat(dirfd(mappings), entry->d_name,
					 O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	}
	closedir(mappings);
	return channel;
}

/* Copies, since the process decides what is in the file, and whether it is there at all. */
static bool read_slots(int channel, struct corelend_slot *slots)
{
	const ssize_t size = CORELEND_SLOTS * sizeof(*slots);
	struct corelend_header header;

	if (pread(channel, &header, sizeof(header), 0) == sizeof(header) &&
	    header.magic == CORELEND_CHANNEL_MAGIC && header.version == CORELEND_UAPI_VERSION &&
	    pread(channel, slots, size, offsetof(struct corelend_channel, slots)) == size)
		return true;
	memset(slots, 0, size);
	return false;
}

/* The process may have new threads by now, and after an exec another channel. */
static void begin_interval(struct thread_sampler *sampler)
{
	struct pid_list threads = process_threads(sampler->pid);
	bool has_memory = false;
	int channel = -1;
	struct stat old, new;

	for (size_t index = 0; index < threads.count; index++) {
		add_thread(sampler, threads.pids[index]);
		if (!has_memory)
			channel = open_channel(threads.pids[index], &has_memory);
	}
	free(threads.pids);
	if (has_memory)
		process_name(sampler->pid, sampler->name);

	if (!fstat(sampler->channel, &old) && !fstat(channel, &new) && old.st_ino == new.st_ino)
		memcpy(sampler->before, sampler->after, sizeof(sampler->before));
	else
		read_slots(channel, sampler->before);
	if (sampler->channel >= 0)
		close(sampler->channel);
	sampler->channel = channel;
}

struct thread_sampler *thread_sampler_open(pid_t pid)
{
	struct thread_sampler *sampler = aligned_alloc(_Alignof(struct thread_sampler),
						       sizeof(*sampler));

	if (!sampler)
		return NULL;
	memset(sampler, 0, sizeof(*sampler));
	sampler->pid = pid;
	sampler->channel = -1;
	TAILQ_INIT(&sampler->threads);
	tsx_find(&sampler->events, TSX_PMU);
	begin_interval(sampler);
	sampler->seen_ns = monotonic_ns();
	return sampler;
}

void thread_sampler_close(struct thread_sampler *sampler)
{
	for (struct thread *thread = TAILQ_FIRST(&sampler->threads), *next; thread; thread = next) {
		next = TAILQ_NEXT(thread, link);
		remove_thread(sampler, thread);
	}
	if (sampler->channel >= 0)
		close(sampler->channel);
	free(sampler);
}

/* A count beyond 63 bits is no measurement. */
static void add_count(json_t *counts, const char *key, int64_t count)
{
	json_int_t sum = json_integer_value(json_object_get(counts, key));

	if (count >= 0 && !__builtin_add_overflow(sum, count, &sum))
		json_object_set_new(counts, key, json_integer(sum));
}

/* Sets a thread's count, and adds it to the total. */
static void put_count(json_t *row, json_t *total, const char *key, int64_t count)
{
	json_object_set_new(row, key, count < 0 ? json_null() : json_integer(count));
	add_count(total, key, count);
}

static json_t *hardware_to_json(struct thread_sampler *sampler, struct thread *thread, bool alive,
				json_t *total)
{
	int64_t counts[CORELEND_HARDWARE_COUNT];
	json_t *row = json_object();
	bool interrupted;

	tsx_read(&thread->counters, &sampler->events, counts);
	interrupted = alive && tsx_reopen(&thread->counters, &sampler->events, thread->tid);
	for (size_t kind = 0; kind < CORELEND_HARDWARE_COUNT; kind++)
		put_count(row, total, hardware_keys[kind],
			  interrupted ? UNAVAILABLE : counts[kind]);
	return row;
}

static json_t *no_runtime_counts(void)
{
	return json_pack("{s:n, s:n, s:n}", "commits", "software_aborts", "hardware_aborts");
}

static void add_slot(json_t *counts, const struct thread_sampler *sampler, size_t slot)
{
	const struct corelend_counts *before = &sampler->before[slot].counts;
	const struct corelend_counts *after = &sampler->after[slot].counts;
	uint64_t aborts = saturating_delta(before->aborts, after->aborts);
	uint64_t in_hardware = saturating_delta(before->hardware_aborts, after->hardware_aborts);

	add_count(counts, "commits", saturating_delta(before->commits, after->commits));
	add_count(counts, "software_aborts", saturating_delta(in_hardware, aborts));
	add_count(counts, "hardware_aborts", in_hardware);
}

static json_t *runtime_to_json(const struct thread_sampler *sampler, const struct thread *thread)
{
	json_t *row = no_runtime_counts();

	for (size_t slot = 0; slot < CORELEND_SLOTS; slot++) {
		/* A thread that ends leaves its counts in the slot. */
		if ((pid_t)(sampler->after[slot].tid ?: sampler->before[slot].tid) ==
		    thread->inner_tid) {
			add_slot(row, sampler, slot);
			break;
		}
	}
	return row;
}

/* Forgets a thread that has ended. */
static json_t *thread_to_json(struct thread_sampler *sampler, struct thread *thread, json_t *total)
{
	uint64_t run_ns = thread->run_ns, wait_ns = thread->wait_ns;
	bool alive = read_schedule(sampler->pid, thread);
	json_t *row = json_pack("{s:i, s:s, s:b, s:i}", "tid", thread->tid, "name", thread->name,
				"ended", !alive, "cpu", thread->status.cpu);

	put_count(row, total, "run_ns", alive ? (int64_t)(thread->run_ns - run_ns) : UNAVAILABLE);
	put_count(row, total, "wait_ns",
		  alive ? (int64_t)(thread->wait_ns - wait_ns) : UNAVAILABLE);
	json_object_set_new(row, "tsx",
			    hardware_to_json(sampler, thread, alive,
					     json_object_get(total, "tsx")));
	json_object_set_new(row, "runtime", runtime_to_json(sampler, thread));
	if (!alive)
		remove_thread(sampler, thread);
	return row;
}

static json_t *unavailable_to_json(const struct thread_sampler *sampler, bool has_channel)
{
	json_t *reasons = json_object();
	char key[32];

	for (size_t kind = 0; kind < CORELEND_HARDWARE_COUNT; kind++) {
		snprintf(key, sizeof(key), "tsx.%s", hardware_keys[kind]);
		if (sampler->events.unavailable[kind])
			json_object_set_new(reasons, key,
					    json_string(sampler->events.unavailable[kind]));
	}
	if (sampler->perf_error)
		json_object_set_new(reasons, "tsx",
				    json_sprintf("perf_event refused a thread's counter: %s",
						 strerror(-sampler->perf_error)));
	if (!has_channel)
		json_object_set_new(
			reasons, "runtime",
			json_string("the process does not use this version of corelend's runtime"));
	return reasons;
}

json_t *thread_sampler_interval(struct thread_sampler *sampler)
{
	json_t *threads = json_array(), *hardware = json_object(), *interval;
	json_t *total = json_pack("{s:n, s:n, s:o, s:o}", "run_ns", "wait_ns", "tsx", hardware,
				  "runtime", no_runtime_counts());
	bool has_channel = read_slots(sampler->channel, sampler->after);
	uint64_t now_ns = monotonic_ns();

	for (size_t kind = 0; kind < CORELEND_HARDWARE_COUNT; kind++)
		json_object_set_new(hardware, hardware_keys[kind], json_null());
	/* The slots also have what no row does: the shared slot, and threads born meanwhile. */
	for (size_t slot = 0; has_channel && slot < CORELEND_SLOTS; slot++)
		add_slot(json_object_get(total, "runtime"), sampler, slot);
	for (struct thread *thread = TAILQ_FIRST(&sampler->threads), *next; thread; thread = next) {
		next = TAILQ_NEXT(thread, link);
		json_array_append_new(threads, thread_to_json(sampler, thread, total));
	}
	interval = json_pack("{s:i, s:s, s:I, s:o, s:o, s:o}", "pid", sampler->pid, "name",
			     sampler->name, "interval_ns", (json_int_t)(now_ns - sampler->seen_ns),
			     "unavailable", unavailable_to_json(sampler, has_channel), "total",
			     total, "threads", threads);
	sampler->seen_ns = now_ns;
	begin_interval(sampler);
	return interval;
}
