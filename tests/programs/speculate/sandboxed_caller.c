// SPDX-License-Identifier: MIT
/* Makes calls, forbids itself all but writing and exiting, makes more, and prints their sum. */
#include <corelend/corelend.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CALLS 600

#ifdef DIRECT
static long request(long number, long first, long second, long third)
{
	register long fourth __asm__("r10") = 0, fifth __asm__("r8") = 0;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(first), "S"(second), "d"(third), "r"(fourth), "r"(fifth)
			 : "rcx", "r11", "memory");
	return number;
}
#else
#define request(number, first, second, third) syscall(number, first, second, third, 0L, 0L)
#endif

static unsigned long sum;

static void add(const void *data, size_t size)
{
	sum += *(const unsigned long *)data;
}

static void hash(const void *args)
{
	unsigned long value = *(const unsigned long *)args;

	for (int step = 0; step < 400000; step++)
		value = (value ^ value >> 31) * 0x9e3779b97f4a7c15UL + 1;
	corelend_defer(add, &value, sizeof(value));
}

int main(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { sizeof(filter) / sizeof(*filter), filter };
	char line[32];

	for (unsigned long number = 0; number < CALLS + CALLS / 8; number++) {
		if (number == CALLS &&
		    (request(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1L, 0L) ||
		     request(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0L, (long)&program)))
			return 1;
		corelend_call(hash, &number, sizeof(number));
	}
	return write(STDOUT_FILENO, line, snprintf(line, sizeof(line), "%lu\n", sum)) < 0;
}
