/* SPDX-License-Identifier: MIT */
/* The values of options. Each function complains, and returns false, if @text is not one. */
#ifndef CORELEND_COMMAND_UTIL_OPTIONS_H
#define CORELEND_COMMAND_UTIL_OPTIONS_H

#include <getopt.h>
#include <stdbool.h>
#include <stddef.h>

bool parse_percentage(const char *option, const char *text, double *share);
bool parse_whole(const char *option, const char *text, size_t least, size_t most, size_t *number);

/* Finds @text among @count @names of a @what. */
bool parse_choice(const char *what, const char *text, const char *const *names, size_t count,
		  size_t *choice);

/* Takes one option into @request. @name is its long name, and @text its value or NULL. */
typedef bool option_taker(void *request, int option, const char *name, char *text);

/* Gives each of a command's @options to @take, up to any --help, which is 'h' and sets @help. */
bool parse_options(int argc, char **argv, const struct option *options, option_taker *take,
		   void *request, bool *help);

#endif
