// SPDX-License-Identifier: MIT
/* Drops its environment and descriptors, as a daemon does, and forks a child that goes on. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define TRANSACTIONS 1000

long count;

__attribute__((noinline)) static void transact(void)
{
	for (int round = 0; round < TRANSACTIONS; round++) {
		__transaction_atomic
		{
			count++;
		}
	}
}

int main(void)
{
	int first_free, status;

	clearenv();
	close_range(STDERR_FILENO + 1, ~0U, 0);
	transact();
	first_free = open("/dev/null", O_RDONLY);
	close_range(STDERR_FILENO + 1, ~0U, 0);
	transact();
	if (!fork()) {
		transact();
		_exit(count != 3 * TRANSACTIONS);
	}
	wait(&status);
	printf("count %ld, first free descriptor %d, child's status %d\n", count, first_free,
	       status);
	return 0;
}
