// SPDX-License-Identifier: MIT
/*
 * A thread pool that obeys corelend_threads(), and prints each answer that differs from the last.
 * It runs until there is a file named "stop", and starts a child when there is one named "spawn".
 * The child joins the agent too if there is one named "join".
 */
#include <corelend/corelend.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define WORKERS 4
#define NAP_US 1000

static int stopping(void)
{
	usleep(NAP_US);
	return !access("stop", F_OK);
}

static void *work(void *number)
{
	while (!stopping())
		corelend_progress((uintptr_t)number < corelend_threads(WORKERS));
	return NULL;
}

static void *spawn(void *unused)
{
	if (!fork()) {
		for (int joins = !access("join", F_OK); !stopping();)
			if (joins)
				corelend_progress(1);
		_exit(0);
	}
	return work((void *)WORKERS);
}

int main(void)
{
	pthread_t threads[WORKERS + 1];
	unsigned int shown = 0;
	uintptr_t count;

	setlinebuf(stdout);
	for (count = 0; count < WORKERS; count++)
		pthread_create(&threads[count], NULL, work, (void *)count);
	while (!stopping()) {
		unsigned int allowed = corelend_threads(WORKERS);

		if (allowed != shown)
			printf("threads %u\n", shown = allowed);
		if (count == WORKERS && !access("spawn", F_OK))
			pthread_create(&threads[count++], NULL, spawn, NULL);
	}
	while (count--)
		pthread_join(threads[count], NULL);
	wait(NULL);
	puts("finished");
	return 0;
}
