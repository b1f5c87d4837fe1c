/* SPDX-License-Identifier: MIT */
/*
 * Tells a signal that was sent to this process alone from one that was sent to its whole process
 * group or control group. Linux gives no sign of that, so a second process stands beside this one
 * with every signal blocked: what is pending there was sent to all.
 */
#ifndef CORELEND_COMMAND_RUN_GROUP_SIGNAL_H
#define CORELEND_COMMAND_RUN_GROUP_SIGNAL_H

#include <signal.h>
#include <stdbool.h>

/* @ends is a socket pair: ours, and the second process's. */
struct group_listener {
	int ends[2];
	pid_t pid;
	pid_t lone_sender; /* the last that was waited for in vain, */
	int lone_number; /* and its signal */
};

/* Call before forking the program. Returns 0 or a negative errno. */
int group_listener_prepare(struct group_listener *listener);

/* In that child: waits for the listener, so that no signal falls between the two. */
void group_listener_await(struct group_listener *listener);

/* In the parent, with every signal blocked. @argv is the end of its own. Returns the same. */
int group_listener_start(struct group_listener *listener, char **argv);

enum recipients {
	RECIPIENTS_UNKNOWN,
	RECIPIENTS_ONLY_US,
	RECIPIENTS_ALL
};

/* To whom @signal was sent. Ask once for each signal that is taken. */
enum recipients group_listener_ask(struct group_listener *listener, const siginfo_t *signal,
				   bool from_program);

void group_listener_stop(struct group_listener *listener);

/* Takes a blocked signal, waiting up to @timeout_ns for it. @signal may be NULL. */
bool take_pending_signal(int number, long timeout_ns, siginfo_t *signal);

#endif
