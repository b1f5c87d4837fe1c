// SPDX-License-Identifier: MIT
/* corelend: the table of subcommands. */
#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/escape.h"
#include "common/spelling.h"
#include "common/units.h"
#include "common/version.h"
#include "tools/corelend/commands.h"

static const struct command {
	const char *name;
	int (*run)(int argc, char **argv);
	const char *summary;
} commands[] = {
	{ "run", command_run, "run a program and tune how it uses the CPUs" },
	{ "attach", command_attach,
	  "have the system agent tune programs that are already running" },
	{ "detach", command_detach, "have the system agent stop tuning them" },
	{ "top", command_top, "show a live view of the CPUs and the programs being tuned" },
	{ "explain", command_explain, "show what was decided for a program, and why" },
	{ "doctor", command_doctor, "check which features of corelend work on this machine" },
	{ "profile", command_profile, "measure a program under every configuration" },
	{ "trace", command_trace, "record what a program runs, or show such a trace" },
	{ "sim", command_sim, "simulate speculation on a trace, with any number of cores" },
	{ "db", command_db, "list, export, import or forget the results of earlier runs" },
	{ "status", command_status, "show the programs being tuned (the default command)" },
	{ "watch", command_watch,
	  "show CPU time and transaction counts for each thread of a process" },
	{ "suggest", command_suggest,
	  "suggest which configuration to try next, from a table of results" },
	{ "eval", command_eval, "compare tuning methods on a table of results" },
};

void complain(const char *format, ...)
{
	va_list arguments;
	char *line, *text;
	int length;

	/* Not on the stack, which may be too small for the reason that is being given. */
	va_start(arguments, format);
	length = vasprintf(&line, format, arguments);
	va_end(arguments);
	if (length < 0)
		line = NULL;
	text = line ? malloc(ESCAPED_SIZE(length)) : NULL;
	for (char *character = line; text && *character; character++)
		if (iscntrl((unsigned char)*character))
			*character = '?';
	fprintf(stderr, "corelend: %s\n", text ? escape_text(line, text) : "out of memory");
	free(text);
	free(line);
}

void print_json(const json_t *value)
{
	json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(10));
	putchar('\n');
}

static int show_help(void)
{
	puts("Usage: corelend [COMMAND [ARGUMENT]...]\n");
	for (size_t index = 0; index < ARRAY_SIZE(commands); index++)
		printf("  %-8s %s\n", commands[index].name, commands[index].summary);
	puts("\nEach command takes --help.\n\nExample: corelend run -- ./program");
	return EXIT_SUCCESS;
}

static int dispatch(int argc, char **argv)
{
	struct spelling spelling = { .typed = argv[0] };

	if (!argc)
		return command_status(1, (char *[]){ "status", NULL });
	for (size_t index = 0; index < ARRAY_SIZE(commands); index++)
		if (!strcmp(argv[0], commands[index].name))
			return commands[index].run(argc, argv);
	if (!strcmp(argv[0], "help") && argc > 1 && strcmp(argv[1], "help"))
		return dispatch(2, (char *[]){ argv[1], "--help", NULL });
	if (!strcmp(argv[0], "--help") || !strcmp(argv[0], "-h") || !strcmp(argv[0], "help"))
		return show_help();
	if (!strcmp(argv[0], "--version"))
		return puts("corelend " CORELEND_VERSION) < 0;
	for (size_t index = 0; index < ARRAY_SIZE(commands); index++)
		spelling_consider(&spelling, commands[index].name);
	spelling_consider(&spelling, "--help");
	spelling_consider(&spelling, "--version");
	complain("unknown command '%s'%s: see corelend --help", argv[0], spelling.question);
	return EXIT_USAGE;
}

int main(int argc, char **argv)
{
	int status = dispatch(argc - 1, argv + 1);

	if (fflush(stdout) || ferror(stdout)) {
		complain("cannot write the output: %s", strerror(errno));
		return status ?: EXIT_FAILURE;
	}
	return status;
}
