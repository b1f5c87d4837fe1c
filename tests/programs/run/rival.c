// SPDX-License-Identifier: MIT
/* A pool of two threads that scales perfectly, and works until there is a file named "stop". */
#include <corelend/corelend.h>
#include <pthread.h>
#include <stdint.h>
#include <unistd.h>

#define WORKERS 2
#define UNIT_STEPS 20000
#define NAP_US 1000

static void *work(void *number)
{
	while (access("stop", F_OK)) {
		if ((uintptr_t)number >= corelend_threads(WORKERS)) {
			usleep(NAP_US);
			continue;
		}
		for (volatile int step = 0; step < UNIT_STEPS; step++)
			;
		corelend_progress(1);
	}
	return NULL;
}

int main(void)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, work, (void *)1))
		return 1;
	work(NULL);
	return pthread_join(thread, NULL);
}
