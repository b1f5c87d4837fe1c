// SPDX-License-Identifier: MIT
#include "tools/corelend/util/style.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* Folding into fewer columns than this reads worse than the terminal's own wrapping. */
#define NARROWEST_FOLD 24

bool style_wanted(void)
{
	return isatty(STDOUT_FILENO) && !*(getenv("NO_COLOR") ?: "") &&
	       strcmp(getenv("TERM") ?: "dumb", "dumb");
}

void style_print(enum style style, const char *format, ...)
{
	static const int codes[STYLE_COUNT] = {
		[STYLE_HEADING] = 1,  [STYLE_FAINT] = 2, [STYLE_REVERSED] = 7, [STYLE_GOOD] = 32,
		[STYLE_WARNING] = 33, [STYLE_BAD] = 31,	 [STYLE_LENT] = 36,
	};
	bool styled = style && style_wanted();
	va_list arguments;

	if (styled)
		printf("\033[%dm", codes[style]);
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	if (styled)
		fputs("\033[0m", stdout);
}

void style_fold(int indent, const char *format, ...)
{
	struct winsize window = { 0 };
	va_list arguments;
	char *text, *rest;
	int room;

	va_start(arguments, format);
	room = vasprintf(&text, format, arguments);
	va_end(arguments);
	if (room < 0)
		return;
	ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
	room = window.ws_col - indent;
	for (rest = text; room >= NARROWEST_FOLD && strlen(rest) > (size_t)room;) {
		char *gap = memrchr(rest, ' ', room + 1) ?: strchr(rest, ' ');

		if (!gap)
			break;
		printf("%.*s\n%*s", (int)(gap - rest), rest, indent, "");
		rest = gap + 1;
	}
	puts(rest);
	free(text);
}
