// SPDX-License-Identifier: MIT
/* Threads, signals, children, clocks, jumps and limits. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

#include "tests/programs/speculate/scenario.h"

#define SOME 30

static void plain_loop(long round)
{
	call_in_turn(plain_call, round);
}

static void check_no_commit(void)
{
	CHECK(!corelend_client_counts()->calls_committed);
}

static void *wait_for_release(void *barrier)
{
	pthread_barrier_wait(barrier);
	call_in_turn(plain_call, 0);
	return NULL;
}

static void thread_comes_and_goes(long round)
{
	pthread_barrier_t barrier;
	uint64_t committed = 0;
	pthread_t thread;

	await_commits();
	pthread_barrier_init(&barrier, NULL, 2);
	for (long index = 0; index < ROUND_CALLS; index++) {
		if (index == ROUND_CALLS / 2) {
			CHECK(!pthread_create(&thread, NULL, wait_for_release, &barrier));
			committed = corelend_client_counts()->calls_committed;
		}
		corelend_call(plain_call, &(long){ index }, sizeof(index));
	}
	CHECK(corelend_client_counts()->calls_committed == committed);
	pthread_barrier_wait(&barrier);
	pthread_join(thread, NULL);
}

#define ROWS 64
#define ROW_PAGES 8

/* A call fills a row from first page to last, so a commit in any other order could be seen. */
static volatile long (*rows)[ROW_PAGES][PAGE / sizeof(long)];
static volatile sig_atomic_t signals_seen;

static void inspect_rows(int signal)
{
	for (int row = 0; row < ROWS; row++)
		for (int page = 1; page < ROW_PAGES; page++)
			if (rows[row][page][0] > rows[row][page - 1][0])
				_exit(3);
	signals_seen = true;
}

static void fill_row(const void *args)
{
	long number = *(const long *)args;

	for (int page = ROW_PAGES; page--;)
		number += rows[*(const long *)args % ROWS][page][1];
	for (int page = 0; page < ROW_PAGES; page++)
		rows[number % ROWS][page][0] = number;
	plain_call(args);
}

static void start_timer(void)
{
	const struct itimerval often = { { .tv_usec = 500 }, { .tv_usec = 500 } };

	rows = map_pages(ROWS * ROW_PAGES, PROT_READ | PROT_WRITE, MAP_PRIVATE);
	sigaction(SIGALRM,
		  &(struct sigaction){ .sa_handler = inspect_rows, .sa_flags = SA_RESTART }, NULL);
	setitimer(ITIMER_REAL, &often, NULL);
}

static void signals_during_commits(long round)
{
	sigset_t blocked;

	call_in_turn(fill_row, round);
	for (int row = 0; row < ROWS; row++)
		digest_number(rows[row][ROW_PAGES - 1][0]);
	sigprocmask(SIG_BLOCK, NULL, &blocked);
	CHECK(!sigismember(&blocked, SIGALRM));
}

static void check_signals_seen(void)
{
	CHECK(signals_seen);
}

static void fork_in_action(const void *data, size_t size)
{
	int status = -1;
	pid_t child = fork();

	if (!child) {
		lend(1, CORELEND_DISPATCH_ALWAYS);
		_exit(*(const long *)data == 5 ? 0 : 1);
	}
	CHECK(wait(&status) == child && !status);
}

static void defer_fork(const void *args)
{
	plain_call(args);
	if (*(const long *)args % ROUND_CALLS / 2 == 10)
		corelend_defer(fork_in_action, &(long){ 5 }, sizeof(long));
}

static void children(long round)
{
	int status = -1;
	pid_t child;

	call_in_turn(defer_fork, round);
	/* _Fork() runs no handlers, yet its child must not take over the workers. */
	child = round % 2 ? fork() : _Fork();
	if (!child) {
		CHECK(round % 2 == 0 || !corelend_client_counts()->calls_committed);
		lend(1, CORELEND_DISPATCH_ALWAYS);
		await_commits();
		exit(0);
	}
	CHECK(wait(&status) == child && !status);
	CHECK(wait(NULL) == -1 && errno == ECHILD);
}

static void ask_kernel(const void *args)
{
	plain_call(args);
	CHECK(getpid() == getpgrp());
}

static void lead_group(void)
{
	setpgid(0, 0);
}

static void system_calls(long round)
{
	call_in_turn(ask_kernel, round);
}

static void read_clock(const void *args)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	plain_call(args);
}

static void coarse_clock(long round)
{
	call_in_turn(read_clock, round);
}

static void read_counter(const void *args)
{
	CHECK(__rdtsc());
	plain_call(args);
}

static void time_stamp_counter(long round)
{
	call_in_turn(read_counter, round);
}

static jmp_buf escape;

static void set_flag(const void *data, size_t size)
{
	**(bool *const *)data = true;
}

static __attribute__((noinline)) void check_outside_a_call(void)
{
	volatile char deeper_than_the_call[2 * PAGE] = { 0 };
	bool ran = deeper_than_the_call[0], *flag = &ran;

	corelend_defer(set_flag, &flag, sizeof(flag));
	CHECK(ran);
}

static void jump_sometimes(const void *args)
{
	plain_call(args);
	if (*(const long *)args % 9 == 8)
		longjmp(escape, 1);
}

static void jumps_out_of_calls(long round)
{
	for (volatile long index = 0; index < ROUND_CALLS; index++) {
		if (setjmp(escape))
			check_outside_a_call();
		else
			corelend_call(jump_sometimes, &(long){ index }, sizeof(long));
	}
}

static void jump_back(const void *args)
{
	defer_number(1);
	longjmp(**(jmp_buf *const *)args, 1);
}

static void catch_inner_jump(const void *args)
{
	jmp_buf back, *pointer = &back;

	if (*(const long *)args % 5 == 0 && !setjmp(back))
		corelend_call(jump_back, &pointer, sizeof(void *));
	plain_call(args);
}

static void jumps_out_of_nested_calls(long round)
{
	call_in_turn(catch_inner_jump, round);
}

static void filter_system_call(int number, uint32_t action)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, action),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, filter }));
}

static void forbid_clone(void)
{
	filter_system_call(SYS_clone, SECCOMP_RET_KILL_PROCESS);
}

static void limit_files(void)
{
	CHECK(!setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 1 << 28, 1 << 28 }));
}

static void limit_address_space(void)
{
	CHECK(!setrlimit(RLIMIT_AS, &(struct rlimit){ 1UL << 33, 1UL << 33 }));
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "a thread comes and goes", thread_comes_and_goes, SOME,
		  .failure = CORELEND_FAILURE_THREADS },
		{ "signals during commits", signals_during_commits, 10 * SOME,
		  CORELEND_FAILURE_NONE, start_timer, check_signals_seen },
		{ "children", children, .commits = SOME },
		{ "system calls", system_calls, 0, CORELEND_FAILURE_SYSTEM_CALL, lead_group,
		  check_no_commit },
		{ "a coarse clock", coarse_clock, 0, CORELEND_FAILURE_CLOCK, NULL,
		  check_no_commit },
		{ "the time stamp counter", time_stamp_counter, 0, CORELEND_FAILURE_INSTRUCTION,
		  NULL, check_no_commit },
		{ "jumps out of calls", jumps_out_of_calls, .commits = SOME },
		{ "jumps out of nested calls", jumps_out_of_nested_calls, SOME,
		  .failure = CORELEND_FAILURE_JUMP },
		{ "a filter that punishes clone", plain_loop, 0, CORELEND_FAILURE_NONE,
		  forbid_clone, check_no_commit },
		{ "a limit on files", plain_loop, 0, CORELEND_FAILURE_NONE, limit_files,
		  check_no_commit },
		{ "a limit on address space", plain_loop, 0, CORELEND_FAILURE_NONE,
		  limit_address_space, check_no_commit },
	};

	/* Runs a command as Yama or a container would, with process_vm_readv() refused. */
	if (argc > 2) {
		filter_system_call(SYS_process_vm_readv, SECCOMP_RET_ERRNO | EPERM);
		execv(argv[1], argv + 1);
		return 127;
	}
	return RUN_SCENARIOS(scenarios);
}
