// SPDX-License-Identifier: MIT
#include "common/process.h"

#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/escape.h"
#include "common/units.h"
#include "common/clock.h"

/* Its inode number, which is fixed: the kernel's PROC_PID_INIT_INO. */
#define INITIAL_PID_NAMESPACE 0xEFFFFFFCU

/* The low bits of the ID of a process's clock, from the kernel's posix-timers.h. */
enum {
	CPUCLOCK_PROF = 0, /* user and system time */
	CPUCLOCK_VIRT = 1, /* user time */
	CPUCLOCK_KIND_MASK = 3
};

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum {
	STAT_STATE = 3,
	STAT_PARENT = 4,
	STAT_FLAGS = 9,
	STAT_START_TIME = 22,
	STAT_PROCESSOR = 39
};

bool read_text(char *text, size_t size, const char *format, ...)
{
	char path[PATH_MAX];
	va_list arguments;
	ssize_t length;
	int file;

	va_start(arguments, format);
	vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);
	file = open(path, O_RDONLY | O_CLOEXEC);
	if (file < 0)
		return false;
	length = read(file, text, size - 1);
	close(file);
	if (length < 0)
		return false;
	text[length - (length && text[length - 1] == '\n')] = '\0';
	return true;
}

void installed_path(char path[PATH_MAX], const char *name)
{
	char *self = realpath("/proc/self/exe", NULL) ?:
			     realpath((const char *)getauxval(AT_EXECFN), NULL);

	/* This program is in PREFIX/bin. */
	snprintf(path, PATH_MAX, "%s/%s", self ? dirname(dirname(self)) : "", name);
	free(self);
}

bool task_status_parse(char *text, struct task_status *status)
{
	/* The name comes in parentheses, and may hold them too. */
	char *rest = strrchr(text, ')');

	if (!rest)
		return false;
	strsep(&rest, " ");
	for (int field = STAT_STATE; rest; field++) {
		const char *word = strsep(&rest, " ");
		uint64_t value = strtoull(word, NULL, 10);

		if (field == STAT_STATE) {
			status->state = *word;
		} else if (field == STAT_PARENT) {
			status->parent = value;
		} else if (field == STAT_FLAGS) {
			status->flags = value;
		} else if (field == STAT_START_TIME) {
			status->start_ticks = value;
		} else if (field == STAT_PROCESSOR) {
			status->cpu = value;
			return true;
		}
	}
	return false;
}

bool process_task_status(pid_t pid, pid_t tid, struct task_status *status)
{
	char text[TASK_STATUS_SIZE];

	return read_text(text, sizeof(text), "/proc/%d/task/%d/stat", pid, tid) &&
	       task_status_parse(text, status);
}

char *process_status_value(pid_t pid, const char *key)
{
	size_t capacity = 0, length = strlen(key);
	char path[32], *line = NULL, *value = NULL;
	FILE *status;

	snprintf(path, sizeof(path), "/proc/%d/status", pid);
	status = fopen(path, "re");
	if (!status)
		return NULL;
	/* The kernel escapes a newline in the name, so no line is the process's to forge. */
	while (!value && getline(&line, &capacity, status) > 0)
		if (!strncmp(line, key, length) && !strncmp(line + length, ":\t", 2))
			value = strndup(line + length + 2, strcspn(line + length + 2, "\n"));
	free(line);
	fclose(status);
	return value;
}

size_t process_status_numbers(pid_t pid, const char *key, unsigned long *numbers, size_t most)
{
	char *value = process_status_value(pid, key), *rest = value;
	size_t count = 0;

	while (rest && count < most)
		numbers[count++] = strtoul(strsep(&rest, "\t"), NULL, 10);
	free(value);
	return count;
}

bool process_has_only_uid(pid_t pid, uid_t uid)
{
	unsigned long users[3];

	return process_status_numbers(pid, "Uid", users, 3) == 3 && users[0] == uid &&
	       users[1] == uid && users[2] == uid;
}

/* Its last two fields are "RUNNABLE/ALL NEWEST". */
static unsigned long load_field(bool last)
{
	char text[128], *space;

	if (!read_text(text, sizeof(text), "/proc/loadavg"))
		return 0;
	space = memrchr(text, ' ', last ? strlen(text) : strcspn(text, "/"));
	return space ? strtoul(space, NULL, 10) : 0;
}

pid_t process_newest(void)
{
	return load_field(true);
}

unsigned int process_runnable(void)
{
	return load_field(false);
}

bool process_numbers_agree(void)
{
	char self[16] = "";

	return readlink("/proc/self", self, sizeof(self) - 1) > 0 &&
	       strtol(self, NULL, 10) == getpid();
}

const char *process_proc_obstacle(void)
{
	if (access("/proc/stat", F_OK) && access("/proc/self", F_OK))
		return "/proc is not mounted: mount it";
	if (!process_numbers_agree())
		return "/proc belongs to another PID namespace: mount /proc in the agent's";
	if (access("/proc/stat", R_OK))
		return "/proc/stat is hidden: mount /proc without subset=pid";
	return NULL;
}

int process_ptrace_scope(void)
{
	char text[16] = "0";

	read_text(text, sizeof(text), "/proc/sys/kernel/yama/ptrace_scope");
	return strtol(text, NULL, 10);
}

void process_set_oom_score(int adjustment)
{
	int file = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

	if (file < 0)
		return;
	dprintf(file, "%d", adjustment);
	close(file);
}

bool process_is_contained(void)
{
	struct stat namespace;

	return !stat("/proc/self/ns/pid", &namespace) && namespace.st_ino != INITIAL_PID_NAMESPACE;
}

static void append_pid(struct pid_list *list, const char *text)
{
	pid_t pid = strtol(text, NULL, 10), *grown = list->pids;

	if (pid > 0 && powerof2(list->count))
		grown = reallocarray(list->pids, 2 * list->count + 1, sizeof(pid));
	if (pid > 0 && grown) {
		grown[list->count++] = pid;
		list->pids = grown;
	}
}

bool pid_list_has(const struct pid_list *list, pid_t pid)
{
	for (size_t index = 0; index < list->count; index++)
		if (list->pids[index] == pid)
			return true;
	return false;
}

static struct pid_list list_directory(const char *path)
{
	DIR *directory = opendir(path);
	struct pid_list list = { 0 };
	struct dirent *entry;

	if (!directory)
		return list;
	while ((entry = readdir(directory)))
		append_pid(&list, entry->d_name);
	closedir(directory);
	return list;
}

struct pid_list process_list(void)
{
	return list_directory("/proc");
}

struct pid_list process_own_descriptors(void)
{
	return list_directory("/proc/self/fd");
}

struct pid_list process_threads(pid_t pid)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	return list_directory(path);
}

static FILE *open_task_file(pid_t pid, pid_t tid, const char *name)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/task/%d/%s", pid, tid, name);
	return fopen(path, "re");
}

struct pid_list process_children(pid_t pid)
{
	struct pid_list threads = process_threads(pid), children = { 0 };

	for (size_t index = 0; index < threads.count; index++) {
		FILE *file = open_task_file(pid, threads.pids[index], "children");
		char number[16];

		if (!file)
			continue;
		while (fscanf(file, "%15s", number) == 1)
			append_pid(&children, number);
		fclose(file);
	}
	free(threads.pids);
	return children;
}

uint64_t process_cpu_ns(pid_t pid)
{
	clockid_t clock;

	return clock_getcpuclockid(pid, &clock) ? 0 : read_clock_ns(clock);
}

struct process_times process_times(pid_t pid)
{
	struct process_times times = { 0 };
	clockid_t clock;

	if (clock_getcpuclockid(pid, &clock))
		return times;
	clock &= ~CPUCLOCK_KIND_MASK;
	times.user_ns = read_clock_ns(clock | CPUCLOCK_VIRT);
	times.system_ns = saturating_delta(times.user_ns, read_clock_ns(clock | CPUCLOCK_PROF));
	return times;
}

struct task_schedule task_schedule_parse(const char *text)
{
	char *rest;
	uint64_t run_ns = strtoull(text, &rest, 10);

	return (struct task_schedule){ run_ns, strtoull(rest, NULL, 10) };
}

struct task_schedule process_schedule(pid_t pid)
{
	char text[64] = "";

	read_text(text, sizeof(text), "/proc/%d/schedstat", pid);
	return task_schedule_parse(text);
}

void process_name(pid_t pid, char name[PROCESS_NAME_SIZE])
{
	char raw[17] = "?";

	read_text(raw, sizeof(raw), "/proc/%d/comm", pid);
	raw[15] = '\0';
	escape_text(raw, name);
}

bool process_has_other_clock(pid_t pid)
{
	char own[128], other[128];

	/* The first line is the monotonic clock's offset. */
	return read_text(own, sizeof(own), "/proc/self/timens_offsets") &&
	       read_text(other, sizeof(other), "/proc/%d/timens_offsets", pid) &&
	       strncmp(own, other, strcspn(own, "\n") + 1);
}

bool thread_is_real_time(pid_t tid)
{
	int policy = sched_getscheduler(tid) & ~SCHED_RESET_ON_FORK;

	return policy == SCHED_FIFO || policy == SCHED_RR || policy == SCHED_DEADLINE;
}

bool process_is_command(pid_t pid)
{
	char name[PROCESS_NAME_SIZE];

	process_name(pid, name);
	return !strcmp(name, "corelend");
}
