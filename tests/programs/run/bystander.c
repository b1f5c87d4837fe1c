// SPDX-License-Identifier: MIT
/* A program that has nothing to do with corelend, to be linked in awkward ways. */
#include <stdio.h>
#include <unistd.h>

int main(void)
{
	printf("user %u\n", geteuid());
	return 7;
}
