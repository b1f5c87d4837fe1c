// SPDX-License-Identifier: MIT
#include "agent/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "agent/escape.h"

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum {
	STAT_STATE = 3,
	STAT_PARENT = 4,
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

bool process_task_status(pid_t pid, pid_t tid, struct task_status *status)
{
	char text[1024], *rest;

	if (!read_text(text, sizeof(text), "/proc/%d/task/%d/stat", pid, tid))
		return false;
	/* The name comes in parentheses, and may hold them too. */
	rest = strrchr(text, ')');
	if (!rest)
		return false;
	strsep(&rest, " ");
	for (int field = STAT_STATE; rest; field++) {
		uint64_t value = strtoull(strsep(&rest, " "), NULL, 10);

		if (field == STAT_PARENT) {
			status->parent = value;
		} else if (field == STAT_START_TIME) {
			status->start_ticks = value;
		} else if (field == STAT_PROCESSOR) {
			status->cpu = value;
			return true;
		}
	}
	return false;
}

static void append_pid(struct pid_list *list, const char *text)
{
	pid_t pid = strtol(text, NULL, 10);
	pid_t *grown = pid > 0 ? reallocarray(list->pids, list->count + 1, sizeof(pid)) : NULL;

	if (grown) {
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

struct pid_list process_threads(pid_t pid)
{
	struct pid_list threads = { 0 };
	struct dirent *entry;
	char path[32];
	DIR *directory;

	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	directory = opendir(path);
	if (!directory)
		return threads;
	while ((entry = readdir(directory)))
		append_pid(&threads, entry->d_name);
	closedir(directory);
	return threads;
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

void process_name(pid_t pid, char name[PROCESS_NAME_SIZE])
{
	char raw[17] = "?";

	read_text(raw, sizeof(raw), "/proc/%d/comm", pid);
	raw[15] = '\0';
	escape_text(raw, name);
}

bool process_may_map(pid_t pid, const struct stat *file)
{
	struct pid_list threads = process_threads(pid);
	bool found = false, seen_memory = false;
	char identity[64], *line = NULL;
	size_t capacity = 0;

	snprintf(identity, sizeof(identity), " %02x:%02x %ju ", major(file->st_dev),
		 minor(file->st_dev), (uintmax_t)file->st_ino);
	/* A main thread that has left through pthread_exit() shows no memory; the others do. */
	for (size_t index = 0; index < threads.count && !found && !seen_memory; index++) {
		FILE *maps = open_task_file(pid, threads.pids[index], "maps");

		if (!maps) {
			found = errno == EACCES;
			continue;
		}
		while (!found && getline(&line, &capacity, maps) > 0) {
			seen_memory = true;
			/* The path is the process's to choose, so it is no evidence. */
			line[strcspn(line, "/[")] = '\0';
			found = strstr(line, identity);
		}
		fclose(maps);
	}
	free(line);
	free(threads.pids);
	return found;
}
