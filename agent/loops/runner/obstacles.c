// SPDX-License-Identifier: MIT
/*
 * What keeps the runner from a process. The answer stands for as long as the program stays parked:
 * its main thread is in the hook, and the others can be woken by nothing but that one.
 */
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/loops/runner/machine.h"
#include "agent/loops/runner/runner.h"
#include "common/process.h"
#include "common/seccomp.h"
#include "common/units.h"

/* In kB. A sanitizer reserves terabytes, whether it is a library or linked in. */
#define LARGEST_ADDRESS_SPACE (1UL << 32)

/* The list of groups has no useful bound, but one this long is no ordinary user's. */
#define STATUS_BYTES 16384

static int status_file, limits_file;

/* How many seccomp filters "corelend run" was under, and found harmless. */
static unsigned long tested_filters;

static bool read_file(int file, char *text, size_t size)
{
	ssize_t length = pread(file, text, size - 1, 0);

	text[length > 0 ? length : 0] = '\0';
	return length > 0 && (size_t)length < size - 1;
}

/* Returns what follows the @key, or "". */
static const char *find_value(const char *text, const char *key)
{
	const char *line = strstr(text, key);

	return line ? line + strlen(key) + strspn(line + strlen(key), " \t") : "";
}

static unsigned long find_number(const char *text, const char *key)
{
	return strtoul(find_value(text, key), NULL, 10);
}

enum loop_obstacle obstacles_prepare(void)
{
	char link[32], path[PATH_MAX] = "";

	status_file = runner_open("status", O_RDONLY);
	limits_file = runner_open("limits", O_RDONLY);
	snprintf(link, sizeof(link), "/proc/%d/exe", runner.pid);
	if (status_file < 0 || limits_file < 0 || readlink(link, path, sizeof(path) - 1) < 0)
		return LOOP_OBSTACLE_NO_ACCESS;
	if (strstr(path, "/valgrind/"))
		return LOOP_OBSTACLE_SANITIZER;
	tested_filters = seccomp_tested_filters(runner.pid);
	return machine_components() ? LOOP_OBSTACLE_NONE : LOOP_OBSTACLE_PROCESSOR;
}

static bool waits_without_limit(pid_t tid)
{
	unsigned long words[5], operation;
	char text[256], *next = text;

	if (!read_text(text, sizeof(text), "/proc/%d/task/%d/syscall", runner.pid, tid))
		return false;
	/* The call's number, the futex, the operation, the value and the timeout. */
	for (size_t index = 0; index < ARRAY_SIZE(words); index++)
		words[index] = strtoul(next, &next, 0);
	operation = (uint32_t)words[2] & ~FUTEX_CLOCK_REALTIME;
	return words[0] == SYS_futex && !words[4] &&
	       (operation == FUTEX_WAIT_PRIVATE || operation == FUTEX_WAIT_BITSET_PRIVATE);
}

/* Grows when any of the threads goes to sleep. With only one, none could have woken another. */
static uint64_t sum_run_times(const struct pid_list *threads)
{
	uint64_t sum = 0;
	char text[128];

	for (size_t index = 0; threads->count > 2 && index < threads->count; index++)
		if (threads->pids[index] != runner.pid &&
		    read_text(text, sizeof(text), "/proc/%d/task/%d/schedstat", runner.pid,
			      threads->pids[index]))
			sum += strtoull(text, NULL, 10);
	return sum;
}

static bool read_status(char status[STATUS_BYTES])
{
	return read_file(status_file, status, STATUS_BYTES);
}

/*
 * One thread might wake or start another, and fall asleep itself, while they are being looked at.
 */
static bool other_threads_are_idle(char status[STATUS_BYTES])
{
	struct pid_list threads = process_threads(runner.pid);
	uint64_t run_ns = sum_run_times(&threads);
	bool idle = true;

	for (size_t index = 0; idle && index < threads.count; index++)
		idle = threads.pids[index] == runner.pid ||
		       waits_without_limit(threads.pids[index]);
	idle = idle && sum_run_times(&threads) == run_ns && read_status(status) &&
	       find_number(status, "\nThreads:") == threads.count;
	free(threads.pids);
	return idle;
}

/* A commit needs memory of its own in the program. */
static bool has_limit(const char *status)
{
	char limits[2048];

	return find_number(status, "\nVmLck:") || !read_file(limits_file, limits, sizeof(limits)) ||
	       *find_value(limits, "\nMax address space") != 'u' ||
	       *find_value(limits, "\nMax data size") != 'u';
}

static enum loop_obstacle find_obstacle(char status[STATUS_BYTES])
{
	if (!read_status(status))
		return LOOP_OBSTACLE_NO_ACCESS;
	/* First, since another thread can change the rest. */
	if (find_number(status, "\nThreads:") > 1 && !other_threads_are_idle(status))
		return LOOP_OBSTACLE_THREADS;
	if (find_number(status, "\nTracerPid:") &&
	    find_number(status, "\nTracerPid:") != (unsigned long)getpid())
		return LOOP_OBSTACLE_TRACED;
	if (seccomp_has_own_filter(status, tested_filters))
		return LOOP_OBSTACLE_SECCOMP;
	if (find_number(status, "\nVmSize:") > LARGEST_ADDRESS_SPACE)
		return LOOP_OBSTACLE_SANITIZER;
	if (!strncmp(find_value(status, "\nx86_Thread_features:"), "shstk", strlen("shstk")))
		return LOOP_OBSTACLE_PROCESSOR;
	return has_limit(status) ? LOOP_OBSTACLE_LIMIT : LOOP_OBSTACLE_NONE;
}

struct process_state obstacles_check(void)
{
	static char status[STATUS_BYTES];
	struct process_state state = { .obstacle = find_obstacle(status) };

	state.is_running = *find_value(status, "\nState:") == 'R';
	state.has_threads = find_number(status, "\nThreads:") > 1;
	state.has_filter = find_number(status, "\nSeccomp:");
	state.has_pinned_pages = find_number(status, "\nVmPin:");
	state.caught_signals = strtoull(find_value(status, "\nSigCgt:"), NULL, 16);
	/* A program that is exiting has every obstacle. */
	if (*find_value(status, "\nVmSize:"))
		runner.page->obstacle = state.obstacle;
	return state;
}
