// SPDX-License-Identifier: MIT
/*
 * Has membarrier() refused. With arguments it then runs that command, which never has the call.
 * Without, it goes on with transactions that had it at first.
 */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/programs/tm/check.h"

#define THREADS 4
#define ROUNDS 500000

long counter;

static void refuse_membarrier(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, __builtin_offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_membarrier, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { sizeof(rules) / sizeof(*rules), rules };

	check(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	check(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
	check(syscall(SYS_membarrier, 0, 0, 0) == -1 && errno == EPERM);
}

static void *count_up(void *unused)
{
	for (int round = 0; round < ROUNDS; round++) {
		__transaction_atomic
		{
			counter++;
		}
	}
	return NULL;
}

int main(int count, char **arguments)
{
	count_up(NULL);
	refuse_membarrier();
	if (count > 1)
		check(!execv(arguments[1], arguments + 1));
	run_threads(count_up, THREADS);
	check(counter == (THREADS + 1) * ROUNDS);
	return 0;
}
