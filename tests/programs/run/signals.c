// SPDX-License-Identifier: MIT
/* Prints a line once it is ready, and then the name of each signal that it gets, but for SIGCONT. */
#include <signal.h>
#include <stdio.h>
#include <string.h>

int main(void)
{
	sigset_t signals;
	int number;

	setlinebuf(stdout);
	sigfillset(&signals);
	sigdelset(&signals, SIGCONT);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	puts("ready");
	while (!sigwait(&signals, &number))
		puts(sigabbrev_np(number) ?: number == SIGRTMIN ? "RTMIN" : "RTMAX");
	return 1;
}
