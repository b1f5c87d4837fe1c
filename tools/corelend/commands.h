/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_TOOLS_COMMANDS_H
#define CORELEND_TOOLS_COMMANDS_H

#include <getopt.h>
#include <jansson.h>
#include <stdbool.h>

#define EXIT_USAGE 2

/* Each takes its own name as argv[0], and returns the exit status. */
int command_db(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_explain(int argc, char **argv);
int command_profile(int argc, char **argv);
int command_run(int argc, char **argv);
int command_sim(int argc, char **argv);
int command_status(int argc, char **argv);
int command_suggest(int argc, char **argv);
int command_top(int argc, char **argv);
int command_watch(int argc, char **argv);
int command_trace(int argc, char **argv);
int command_eval(int argc, char **argv);

/*
 * Prints one line on stderr. What a user typed may be in it, so ASCII's control characters are shown
 * as '?', and other bytes that are not text as \xNN.
 */
__attribute__((format(printf, 1, 2))) void complain(const char *format, ...);

/* For a command whose only options are --json and --help. Returns an exit status, or -1 to go on. */
int parse_viewing_options(int argc, char **argv, const char *usage, bool *as_json);

void print_json(const json_t *value);

/* Complains of the argument that made getopt_long() return @option, and returns EXIT_USAGE. */
int complain_of_option(char **argv, int option, const struct option *options);

/* The same for the argument at optind, given to a command that takes options alone. */
int complain_of_operand(char **argv);

#endif
