// SPDX-License-Identifier: GPL-2.0
/*
 * changer: a team that spins until the file "end" exists. On SIGUSR1 it forks a child that does the
 * same, and prints the child's ID. On SIGUSR2 it becomes user 1001, and on SIGHUP it calls exec.
 */
#include <err.h>
#include <signal.h>
#include <stdio.h>

#include "tests/programs/gang/team.h"

#define OTHER_USER 1001

static volatile sig_atomic_t pending;
static struct team team;

static void note_signal(int number)
{
	pending = number;
}

static void start_team(void)
{
	team = (struct team){ .size = 2, .work = 20000, .waits = true, .pauses = true };
	team_start(&team);
}

static void change(int number, char **argv)
{
	pid_t child;

	if (number == SIGHUP && execv(argv[0], argv))
		err(1, "execv");
	if (number == SIGUSR2 && setuid(OTHER_USER))
		err(1, "setuid");
	if (number != SIGUSR1)
		return;
	child = fork();
	if (child)
		dprintf(STDOUT_FILENO, "%d\n", child);
	else
		start_team();
}

int main(int argc, char **argv)
{
	signal(SIGUSR1, note_signal);
	signal(SIGUSR2, note_signal);
	signal(SIGHUP, note_signal);
	dprintf(STDOUT_FILENO, "started\n");
	start_team();
	for (unsigned long round = 1; !team_should_end(round); round++) {
		team_round(&team);
		change(__atomic_exchange_n(&pending, 0, __ATOMIC_RELAXED), argv);
	}
	return 0;
}
