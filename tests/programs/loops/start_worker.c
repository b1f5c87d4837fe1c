// SPDX-License-Identifier: MIT
/*
 * start_worker WORKER [orphan]: starts a worker as a runner does, and says whether it took a job or
 * exited. With "orphan" it is told of another runner, as if its own had died before it had started.
 */
#include <corelend/loop_worker.h>
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	int memfd = memfd_create("worker", 0), maps = open("/proc/self/maps", O_RDONLY);
	struct corelend_loop_worker *shared;
	pid_t worker;

	if (argc < 2 || ftruncate(memfd, sizeof(*shared)))
		err(EXIT_FAILURE, "memfd");
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED, memfd, 0);
	if (shared == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");
	shared->address = 0x180000000000;
	shared->control = 0x170000000000;
	shared->program = getpid();
	shared->runner = argc > 2 ? getppid() : getpid();
	shared->submitted = shared->requested = 1;
	worker = fork();
	if (!worker) {
		dup2(memfd, STDIN_FILENO);
		dup2(maps, CORELEND_LOOP_MAPS_FILE);
		execl(argv[1], argv[1], NULL);
		abort();
	}
	while (!__atomic_load_n(&shared->answered, __ATOMIC_ACQUIRE) &&
	       !waitpid(worker, NULL, WNOHANG))
		usleep(1000);
	puts(shared->answered ? "answered" : "exited");
	return EXIT_SUCCESS;
}
