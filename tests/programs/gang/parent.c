// SPDX-License-Identifier: MIT
/* parent PROGRAM [ARGUMENT]...: runs it, and prints each stop and continuation that it sees. */
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	pid_t child = fork();
	int status = 0;

	if (!child) {
		execv(argv[1], argv + 1);
		return 127;
	}
	while (waitpid(child, &status, WUNTRACED | WCONTINUED) > 0) {
		if (WIFSTOPPED(status))
			dprintf(STDERR_FILENO, "stopped %d\n", WSTOPSIG(status));
		else if (WIFCONTINUED(status))
			dprintf(STDERR_FILENO, "continued\n");
	}
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
