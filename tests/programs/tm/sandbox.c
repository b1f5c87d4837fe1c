// SPDX-License-Identifier: MIT
/*
 * sandbox WHEN [COMMAND...]: installs a filter that kills for any system call that the program would
 * not make on libitm or libgomp, and does some work. With RAW_CALLS, no function of libc installs it.
 */
#include <errno.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/programs/tm/check.h"

#define THREADS 4
#define ROUNDS 100000

#define LOAD(field) \
	BPF_STMT(BPF_LD | BPF_W | BPF_ABS, __builtin_offsetof(struct seccomp_data, field))
#define ON(value, verdict) \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1), BPF_STMT(BPF_RET | BPF_K, verdict)
#define ALLOW(name) ON(SYS_##name, SECCOMP_RET_ALLOW)
#define FORBID(name) ON(SYS_##name, SECCOMP_RET_KILL_PROCESS)
#define ALLOW_THE_REST BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define KILL BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)

#define FOR_ONE_THREAD LOAD(nr), ALLOW(write), ALLOW(exit_group), ALLOW(brk), ALLOW(getrandom)
#if __GLIBC_PREREQ(2, 41)
#define FOR_CLONE ALLOW(clone), ALLOW(rt_sigprocmask)
#else
#define FOR_CLONE ALLOW(clone)
#endif
#define FOR_FORK FOR_ONE_THREAD, FOR_CLONE, ALLOW(set_robust_list), ALLOW(wait4)
#define FOR_THREADS                                                             \
	FOR_FORK, ALLOW(clone3), ALLOW(exit), ALLOW(rseq), ALLOW(rt_sigaction), \
		ALLOW(rt_sigprocmask), ALLOW(mmap), ALLOW(munmap), ALLOW(mprotect), ALLOW(madvise)
#define FUTEXES                                                                    \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_futex, 1, 0), KILL, LOAD(args[1]), \
		ON(FUTEX_WAIT_PRIVATE, SECCOMP_RET_ALLOW),                         \
		ON(FUTEX_WAKE_PRIVATE, SECCOMP_RET_ALLOW),                         \
		ON(FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME, SECCOMP_RET_ALLOW), KILL
#define FOR_EXEC                                                                               \
	FOR_THREADS, ALLOW(execve), ALLOW(access), ALLOW(openat), ALLOW(read), ALLOW(pread64), \
		ALLOW(fstat), ALLOW(newfstatat), ALLOW(close), ALLOW(arch_prctl),              \
		ALLOW(set_tid_address), ALLOW(prlimit64)

#define install(flags, ...)                                         \
	install_rules(flags, (struct sock_filter[]){ __VA_ARGS__ }, \
		      sizeof((struct sock_filter[]){ __VA_ARGS__ }) / sizeof(struct sock_filter))

long counter;

static long call_kernel(long number, long first, long second, long third)
{
#ifdef RAW_CALLS
	register long fourth __asm__("r10") = 0, fifth __asm__("r8") = 0;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(first), "S"(second), "d"(third), "r"(fourth), "r"(fifth)
			 : "rcx", "r11", "memory");
	return number;
#else
	return number == SYS_prctl ? prctl(first, second, third, 0L, 0L) :
				     syscall(number, first, second, third);
#endif
}

static void install_rules(long flags, struct sock_filter *rules, size_t count)
{
	struct sock_fprog filter = { count, rules };

	check(!call_kernel(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0));
	check(!(flags ? call_kernel(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, (long)&filter) :
			call_kernel(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
				    (long)&filter)));
}

__attribute__((noipa)) static void add_one(void)
{
#ifdef _OPENMP
#pragma omp atomic
	counter++;
#else
	__transaction_atomic
	{
		counter++;
	}
#endif
}

static void *count_up(void *unused)
{
	for (int round = 0; round < ROUNDS; round++)
		add_one();
	return NULL;
}

static void work(int threads)
{
	long before = counter;

#ifdef _OPENMP
#pragma omp parallel for num_threads(threads)
	for (int thread = 0; thread < threads; thread++)
		count_up(NULL);
#else
	if (threads > 1)
		run_threads(count_up, threads);
	else
		count_up(NULL);
#endif
	check(counter == before + (long)threads * ROUNDS);
}

static void in_a_child(void (*body)(void))
{
	pid_t child = fork();
	int status;

	if (!child) {
		body();
		_exit(0);
	}
	check(waitpid(child, &status, 0) == child && !status);
}

static void work_in_threads(void)
{
	work(THREADS);
}

static void work_and_fork(void)
{
	count_up(NULL);
	in_a_child(work_in_threads);
}

static void at_the_top(void)
{
	install(0, FOR_THREADS, FUTEXES);
	work(THREADS);
}

static void between_transactions(void)
{
	work(THREADS);
	install(SECCOMP_FILTER_FLAG_TSYNC, FOR_THREADS, FUTEXES);
	work(THREADS);
}

static void *install_halfway(void *flags)
{
	count_up(NULL);
	install((long)flags, FOR_THREADS, FUTEXES);
	return count_up(NULL);
}

static void while_others_work(long flags)
{
	pthread_t thread = start_thread(install_halfway, flags);

	run_threads(count_up, THREADS);
	check(!pthread_join(thread, NULL) && counter == (THREADS + 2) * ROUNDS);
}

static void in_one_thread(void)
{
	while_others_work(0);
}

static void in_all_threads(void)
{
	while_others_work(SECCOMP_FILTER_FLAG_TSYNC);
}

static void before_a_fork(void)
{
	count_up(NULL);
	install(0, FOR_THREADS, FUTEXES);
	in_a_child(work_and_fork);
}

static void in_the_child(void)
{
	count_up(NULL);
	in_a_child(at_the_top);
}

static void in_two_children(void)
{
	in_a_child(work_in_threads);
	in_a_child(work_in_threads);
}

static void work_alone(void)
{
	count_up(NULL);
}

static void with_no_threads(void)
{
	/* libitm's first transaction calls futex(). */
	add_one();
	install(0, FOR_FORK, KILL);
	work_alone();
	in_a_child(work_alone);
}

/* Which also takes the time-stamp counter away. Under a container's filter there is only the like. */
static void in_strict_mode(void)
{
	add_one();
	if (call_kernel(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_STRICT, 0)) {
		check(!call_kernel(SYS_prctl, PR_SET_TSC, PR_TSC_SIGSEGV, 0));
		install(0, LOAD(nr), ALLOW(write), ALLOW(exit), KILL);
	}
	count_up(NULL);
	call_kernel(SYS_exit, counter != ROUNDS + 1, 0, 0);
}

static void before_constructors(int count, char **arguments)
{
	if (count > 1 && !strcmp(arguments[1], "preinit"))
		install(0, FOR_THREADS, FUTEXES);
}

__attribute__((used,
	       section(".preinit_array"))) static void (*early)(int, char **) = before_constructors;

__attribute__((constructor)) static void construct(int count, char **arguments)
{
	if (count > 1 && !strcmp(arguments[1], "constructor"))
		at_the_top();
}

static const struct scene {
	const char *name;
	void (*play)(void);
} fixtures[] = {
	{ "never", work_in_threads },	     { "preinit", work_in_threads },
	{ "constructor", work_in_threads },  { "top", at_the_top },
	{ "between", between_transactions }, { "thread", in_one_thread },
	{ "tsync", in_all_threads },	     { "fork", before_a_fork },
	{ "child", in_the_child },	     { "alone", with_no_threads },
	{ "strict", in_strict_mode },	     { "children", in_two_children },
};

int main(int count, char **arguments)
{
	check(count > 1);
	for (size_t index = 0; index < sizeof(fixtures) / sizeof(*fixtures); index++) {
		if (!strcmp(arguments[1], fixtures[index].name)) {
			fixtures[index].play();
			return 0;
		}
	}
	if (!strcmp(arguments[1], "exec"))
		install(0, FOR_EXEC, FUTEXES);
	else if (!strcmp(arguments[1], "fatal"))
		install(0, LOAD(nr), FORBID(socket), FORBID(membarrier), FORBID(memfd_create),
			ALLOW_THE_REST);
	else if (!strcmp(arguments[1], "small-pages"))
		install(0, LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_madvise, 1, 0),
			ALLOW_THE_REST, LOAD(args[2]), ON(MADV_HUGEPAGE, SECCOMP_RET_KILL_PROCESS),
			ALLOW_THE_REST);
	else
		install(0, LOAD(nr), ON(SYS_membarrier, SECCOMP_RET_ERRNO | EPERM), ALLOW_THE_REST);
	check(!execvp(arguments[2], arguments + 2));
	return 1;
}
