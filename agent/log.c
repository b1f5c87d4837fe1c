// SPDX-License-Identifier: MIT
#include "agent/log.h"

#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/escape.h"

#define LINE_SIZE 1024

static int level = LOG_DEFAULT_LEVEL;

void log_set_level(int priority)
{
	level = priority;
}

bool log_shows(int priority)
{
	return priority <= level;
}

/* The variable is inherited, so it counts only while it still names stderr: see systemd.exec(5). */
static bool stderr_is_journal(void)
{
	const char *stream = getenv("JOURNAL_STREAM");
	struct stat status;
	char identity[48];

	if (!stream || fstat(STDERR_FILENO, &status))
		return false;
	snprintf(identity, sizeof(identity), "%ju:%ju", (uintmax_t)status.st_dev,
		 (uintmax_t)status.st_ino);
	return !strcmp(stream, identity);
}

/* False if stderr has no room. A pipe that has any takes PIPE_BUF bytes without waiting. */
static bool write_line(int priority, const char *text)
{
	char line[PIPE_BUF];
	int length;

	if (poll(&(struct pollfd){ .fd = STDERR_FILENO, .events = POLLOUT }, 1, 0) <= 0)
		return false;
	length = stderr_is_journal() ? snprintf(line, sizeof(line), "<%d>%s", priority, text) :
				       snprintf(line, sizeof(line), "corelend-agent: %s", text);
	length = MIN(length, PIPE_BUF - 1);
	line[length++] = '\n';
	return write(STDERR_FILENO, line, length) == length;
}

void log_at(int priority, const char *format, ...)
{
	char line[LINE_SIZE], text[ESCAPED_SIZE(LINE_SIZE)];
	static unsigned long lost;
	va_list arguments;

	if (priority > level)
		return;
	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	/* A newline would let what follows it pass for a message of its own, at any priority. */
	escape_text(line, text);
	snprintf(line, sizeof(line), "%lu messages were left out, since the log was full", lost);
	if (lost && write_line(LOG_WARNING, line))
		lost = 0;
	if (lost || !write_line(priority, text))
		lost++;
}
