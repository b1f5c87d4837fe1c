// SPDX-License-Identifier: MIT
#include "agent/log.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/escape.h"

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

void log_at(int priority, const char *format, ...)
{
	char line[LINE_SIZE], text[ESCAPED_SIZE(LINE_SIZE)];
	va_list arguments;

	if (priority > level)
		return;
	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	/* A newline would let what follows it pass for a message of its own, at any priority. */
	escape_text(line, text);
	if (stderr_is_journal())
		fprintf(stderr, "<%d>%s\n", priority, text);
	else
		fprintf(stderr, "corelend-agent: %s\n", text);
}
