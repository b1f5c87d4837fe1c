// SPDX-License-Identifier: MIT
/* Calls the function that its argument names, until there is a file named "stop". */
#include <corelend/corelend.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#define ROUNDS 300000
#define CALLS_BETWEEN_LOOKS 64

uint64_t running_hash;

static uint64_t churn(uint64_t value)
{
	for (volatile int round = 0; round < ROUNDS; round++)
		value = value * 6364136223846793005ULL + 1;
	return value;
}

static void add(const void *data, size_t size)
{
	running_hash += *(const uint64_t *)data;
}

static void independent(const void *number)
{
	uint64_t value = churn(*(const uint64_t *)number);

	corelend_defer(add, &value, sizeof(value));
}

static void chained(const void *number)
{
	running_hash = churn(running_hash ^ *(const uint64_t *)number);
}

static void talkative(const void *number)
{
	if (write(STDOUT_FILENO, churn(*(const uint64_t *)number) & 1 ? "1" : "0", 1) != 1)
		_exit(1);
}

int main(int argc, char **argv)
{
	const char *name = argv[argc - 1];
	void (*function)(const void *) = !strcmp(name, "chained")   ? chained :
					 !strcmp(name, "talkative") ? talkative :
								      independent;

	for (uint64_t number = 0; number % CALLS_BETWEEN_LOOKS || access("stop", F_OK); number++)
		corelend_call(function, &(uint64_t){ number }, sizeof(number));
	return 0;
}
