/* SPDX-License-Identifier: MIT */
/* Runs copies of a command at once, with a time limit, a clean environment and a new store. */
#ifndef CORELEND_BENCH_COPIES_H
#define CORELEND_BENCH_COPIES_H

#include <stdbool.h>

/**
 * struct copies - what to run. Copy N, from 1, writes its output to the file "outN"
 * @prefix: variables to set, and then a command that runs @command, either of which may be absent
 * @command: a program and its arguments
 * @count: how many
 * @as_user: if we are root, run them as the user nobody
 * @beside_busy: run a busy process meanwhile
 * @limit_seconds: when they are killed
 */
struct copies {
	const char *prefix, *command;
	unsigned int count;
	bool as_user, beside_busy;
	double limit_seconds;
};

/**
 * struct copies_result - how it went
 * @seconds: until the last copy ended
 * @cpu_seconds: of every process, including an agent that was started and its helpers
 * @cut_off: whether the limit was reached
 * @failed: whether a copy failed before that. Its errors have been printed
 */
struct copies_result {
	double seconds, cpu_seconds;
	bool cut_off, failed;
};

/*
 * Makes the directory @parent/@name appear in the working directory, where the user nobody can read
 * it even if it is in root's home. The shell expands @parent.
 */
void copies_share(const char *parent, const char *name);

struct copies_result copies_run(const struct copies *copies);

#endif
