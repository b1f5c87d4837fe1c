// SPDX-License-Identifier: MIT
#include "tools/corelend/util/options.h"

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
		complain("--%s takes a percentage, from 0 and below 100, not '%s'", option, text);
		return false;
	}
	/* 0.7 is far more often meant for 70% than for what it says. */
	if (percentage > 0 && percentage < 1 && !*end) {
		complain("--%s takes a percentage: write %g, or %s%% if so little is meant", option,
			 100 * percentage, text);
		return false;
	}
	return true;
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

bool parse_choice(const char *what, const char *text, const char *const *names, size_t count,
		  size_t *choice)
{
	struct nearest nearest = { .typed = text };
	char known[256] = "";

	for (*choice = 0; *choice < count; ++*choice) {
		size_t length = strlen(known);

		if (!strcmp(text, names[*choice]))
			return true;
		nearest_word(&nearest, names[*choice]);
		snprintf(known + length, sizeof(known) - length, "%s%s", length ? ", " : "",
			 names[*choice]);
	}
	complain("no %s is named '%s'%s: choose from %s", what, text, nearest.question, known);
	return false;
}

bool parse_options(int argc, char **argv, const struct option *options, option_taker *take,
		   void *request, bool *help)
{
	int option, index = 0;

	while ((option = getopt_long(argc, argv, ":h", options, &index)) != -1) {
		if (option == '?' || option == ':')
			return !complain_of_option(argv, option, options);
		*help = option == 'h';
		if (*help)
			break;
		if (!take(request, option, options[index].name, optarg))
			return false;
	}
	return true;
}
