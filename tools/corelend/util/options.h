/* SPDX-License-Identifier: MIT */
/* The command line of a subcommand: its options, and their values. */
#ifndef CORELEND_COMMAND_UTIL_OPTIONS_H
#define CORELEND_COMMAND_UTIL_OPTIONS_H

#include <getopt.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* In place of an exit status: the command line is good, and the command goes on. */
#define OPTIONS_ACCEPTED (-1)

/**
 * struct command_syntax - what one subcommand accepts
 * @usage: what --help prints
 * @options: for getopt_long(). --help is 'h'
 * @letters: its short options, if it has any but -h. They start with ":h", after any '+'
 * @handle: stores one option in @request, or complains and returns false. @name is its long name,
 *          and @text its value or NULL
 */
struct command_syntax {
	const char *usage;
	const struct option *options;
	const char *letters;
	bool (*handle)(void *request, int option, const char *name, char *text);
};

/* Returns OPTIONS_ACCEPTED with optind at the first operand, or else the status to exit with. */
int parse_options(int argc, char **argv, const struct command_syntax *syntax, void *request);

/* The same, for a command that takes no operand. */
int parse_only_options(int argc, char **argv, const struct command_syntax *syntax, void *request);

/* The same, for one that takes only --json and --help. */
int parse_json_option(int argc, char **argv, const char *usage, bool *as_json);

/* Says what is wrong with the command line, points to --help, and returns EXIT_USAGE. */
int complain_of_usage(const char *command, const char *problem);

/* Each of these complains, and returns false, if @text is not a value of its kind. */
bool parse_percentage(const char *option, const char *text, double *share);
bool parse_real(const char *option, const char *text, double least, double most, double *number);
bool parse_whole(const char *option, const char *text, size_t least, size_t most, size_t *number);
bool parse_u32(const char *option, const char *text, uint32_t least, uint32_t most,
	       uint32_t *number);

/* The same. Finds @text among the @count @names of a @what, such as a "policy". */
bool parse_choice(const char *what, const char *text, const char *const *names, size_t count,
		  size_t *choice);

/* Returns 0, and does not complain, if @text is not a process ID. */
pid_t parse_pid(const char *text);

#endif
