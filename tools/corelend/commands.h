/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_TOOLS_COMMANDS_H
#define CORELEND_TOOLS_COMMANDS_H

#include <jansson.h>

#define EXIT_USAGE 2

/* For a command that runs a program: as env(1) and nice(1) report their own failures. */
#define EXIT_OWN_FAILURE 125

/* Each takes its own name as argv[0], and returns the exit status. */
int command_attach(int argc, char **argv);
int command_detach(int argc, char **argv);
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
 * Prints one line on stderr. What a user typed may be in it, so ASCII's control characters are
 * shown as '?', and other bytes that are not text as \xNN.
 */
__attribute__((format(printf, 1, 2))) void complain(const char *format, ...);

void print_json(const json_t *value);

#endif
