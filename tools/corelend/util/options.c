// SPDX-License-Identifier: MIT
#include "tools/corelend/util/options.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "common/spelling.h"
#include "tools/corelend/commands.h"

bool parse_percentage(const char *option, const char *text, double *share)
{
	char *end;
	double percentage = strtod(text, &end);

	*share = percentage / 100;
	if (end == text || strcmp(end + (*end == '%'), "") ||
	    !(percentage >= 0 && percentage < 100)) {
		complain("--%s takes a percentage of at least 0 and below 100, not '%s'", option,
			 text);
		return false;
	}
	/* 0.7 is far more often meant for 70% than for what it says. */
	if (percentage > 0 && percentage < 1 && !*end) {
		complain(
			"--%s takes a percentage: write %g, or %s%% if you do mean less than one percent",
			option, 100 * percentage, text);
		return false;
	}
	return true;
}

bool parse_real(const char *option, const char *text, double least, double most, double *number)
{
	char *end;

	*number = strtod(text, &end);
	if (end != text && !*end && *number >= least && *number <= most)
		return true;
	complain("--%s takes a number from %.10g to %.10g, not '%s'", option, least, most, text);
	return false;
}

bool parse_whole(const char *option, const char *text, size_t least, size_t most, size_t *number)
{
	char *end;

	*number = strtoul(text, &end, 10);
	if (end != text && !*end && !strchr(text, '-') && *number >= least && *number <= most)
		return true;
	complain("--%s takes a whole number from %zu to %zu, not '%s'", option, least, most, text);
	return false;
}

bool parse_u32(const char *option, const char *text, uint32_t least, uint32_t most,
	       uint32_t *number)
{
	size_t whole;
	bool parsed = parse_whole(option, text, least, most, &whole);

	*number = whole;
	return parsed;
}

bool parse_choice(const char *what, const char *text, const char *const *names, size_t count,
		  size_t *choice)
{
	struct spelling spelling = { .typed = text };
	char known[256] = "";

	for (*choice = 0; *choice < count; ++*choice) {
		size_t length = strlen(known);

		if (!strcmp(text, names[*choice]))
			return true;
		spelling_consider(&spelling, names[*choice]);
		snprintf(known + length, sizeof(known) - length, "%s%s", length ? ", " : "",
			 names[*choice]);
	}
	complain("no %s is named '%s'%s: choose from %s", what, text, spelling.question, known);
	return false;
}

pid_t parse_pid(const char *text)
{
	char *end;
	long number = strtol(text, &end, 10);

	return !*end && number > 0 && number <= INT_MAX ? number : 0;
}

int complain_of_usage(const char *command, const char *problem)
{
	complain("%s: see corelend %s --help", problem, command);
	return EXIT_USAGE;
}

static void complain_of_long_option(char **argv, const struct option *options)
{
	const char *given = argv[optind - 1], *name = given + strlen("--");
	char typed[64];
	struct spelling spelling = { .typed = typed };

	snprintf(typed, sizeof(typed), "%.*s", (int)strcspn(name, "="), name);
	for (; options->name; options++)
		spelling_consider(&spelling, options->name);
	if (!spelling.word)
		complain("unknown option '%s': see corelend %s --help", given, argv[0]);
	else if (!strcmp(spelling.word, typed))
		complain("--%s takes no value: see corelend %s --help", typed, argv[0]);
	else
		complain("unknown option '%s' (did you mean '--%s'?): see corelend %s --help",
			 given, spelling.word, argv[0]);
}

/* @option is what getopt_long() returned: ':' or '?'. */
static void complain_of_option(char **argv, int option, const struct option *options)
{
	if (option == ':')
		complain("%s needs a value: see corelend %s --help", argv[optind - 1], argv[0]);
	else if (optopt && strncmp(argv[optind - 1], "--", 2))
		complain("unknown option '-%c': see corelend %s --help", optopt, argv[0]);
	else
		complain_of_long_option(argv, options);
}

int parse_options(int argc, char **argv, const struct command_syntax *syntax, void *request)
{
	const char *letters = syntax->letters ?: ":h";
	int letter;

	opterr = 0;
	while ((letter = getopt_long(argc, argv, letters, syntax->options, NULL)) != -1) {
		const struct option *option = syntax->options;

		if (letter == 'h')
			return fputs(syntax->usage, stdout) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
		while (option->name && option->val != letter)
			option++;
		if (!option->name) {
			complain_of_option(argv, letter, syntax->options);
			return EXIT_USAGE;
		}
		if (!syntax->handle(request, letter, option->name, optarg))
			return EXIT_USAGE;
	}
	return OPTIONS_ACCEPTED;
}

int parse_only_options(int argc, char **argv, const struct command_syntax *syntax, void *request)
{
	int status = parse_options(argc, argv, syntax, request);

	if (status != OPTIONS_ACCEPTED || optind == argc)
		return status;
	complain("%s takes no argument such as '%s': see corelend %s --help", argv[0], argv[optind],
		 argv[0]);
	return EXIT_USAGE;
}

static bool handle_json_option(void *as_json, int option, const char *name, char *text)
{
	*(bool *)as_json = true;
	return true;
}

int parse_json_option(int argc, char **argv, const char *usage, bool *as_json)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	const struct command_syntax syntax = { usage, options, NULL, handle_json_option };

	*as_json = false;
	return parse_only_options(argc, argv, &syntax, as_json);
}
