// SPDX-License-Identifier: MIT
#include "tools/corelend/run/seccomp.h"

#include <corelend/connect.h>
#include <corelend/seccomp.h>
#include <linux/membarrier.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

/* Those of lib/client, lib/tm and a hooked loop. Any may fail, as long as the process lives. */
static void make_runtime_calls(void)
{
	int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	int memfd = memfd_create("corelend", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	corelend_connect(connection, &(struct sockaddr_un){ .sun_family = AF_UNIX });
	setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){ 0 },
		   sizeof(struct timeval));
	ioctl(connection, FIONBIO, &(int){ 1 });
	syscall(SYS_getrlimit, RLIMIT_FSIZE, &(struct rlimit){ 0 });
	syscall(SYS_ftruncate, memfd, 0);
	fcntl(memfd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL);
	(void)mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, memfd, 0);
	sendmsg(connection, &(struct msghdr){ 0 }, MSG_NOSIGNAL);
	poll(NULL, 0, 0);
	prctl(PR_GET_SECCOMP);
	syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0);
	syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0);
	syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &(struct timespec){ 0 });
	sched_yield();
	sigaltstack(NULL, NULL);
	sigpending(&(sigset_t){ 0 });
	syscall(SYS_fstat, memfd, &(struct stat){ 0 });
	lseek(memfd, 0, SEEK_CUR);
	madvise(NULL, 0, MADV_DONTFORK);
	madvise(NULL, 0, MADV_HUGEPAGE);
}

static bool child_survives_runtime_calls(void)
{
	/* If SIGCHLD were ignored there would be no status to collect. */
	sighandler_t disposition = signal(SIGCHLD, SIG_DFL);
	pid_t child = fork();
	int status = -1;

	if (!child) {
		/* Its death must leave no core file. */
		setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
		make_runtime_calls();
		_exit(0);
	}
	if (child > 0)
		TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
	signal(SIGCHLD, disposition);
	return !status;
}

bool seccomp_test_filters(void)
{
	int filters = corelend_seccomp_filters(CORELEND_THREAD_STATUS);
	char text[16];

	unsetenv(CORELEND_ENV_FILTERS);
	if (filters <= 0)
		return true;
	if (!child_survives_runtime_calls())
		return false;
	snprintf(text, sizeof(text), "%d", filters);
	setenv(CORELEND_ENV_FILTERS, text, 1);
	return true;
}

bool seccomp_can_count_filters(void)
{
	return corelend_seccomp_filters(CORELEND_THREAD_STATUS) >= 0;
}
