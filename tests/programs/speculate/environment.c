// SPDX-License-Identifier: MIT
/* Unusual stacks, and programs that restrict themselves late. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "tests/programs/speculate/scenario.h"

#define SOME 30
#define DEEP_BYTES (256 * PAGE)
#define READ_WRITE (PROT_READ | PROT_WRITE)

static void plain_loop(long round)
{
	call_in_turn(plain_call, round);
}

static uintptr_t stack_base;

static size_t depth(void)
{
	return stack_base - (uintptr_t)__builtin_frame_address(0);
}

static void measure_action(const void *data, size_t size)
{
	(*(size_t *const *)data)[2] = depth();
}

static void measure_nested_call(const void *args)
{
	(*(size_t *const *)args)[1] = depth();
	corelend_defer(measure_action, args, sizeof(size_t *));
}

static void guard_depths(const void *args)
{
	size_t depths[3] = { depth() }, *pointer = depths;

	corelend_call(measure_nested_call, &pointer, sizeof(pointer));
	corelend_defer(digest, depths, sizeof(depths));
	plain_call(args);
}

static void recursion_guard(long round)
{
	char *volatile gap = __builtin_alloca(16 + round / 4 % 8 * 400);

	stack_base = (uintptr_t)gap;
	call_in_turn(guard_depths, round);
}

static ucontext_t contexts[2];
static volatile long *below_coroutine;

static void use_below(const void *args)
{
	defer_number(work(*(const long *)args + *below_coroutine));
}

static void coroutine(void)
{
	call_in_turn(use_below, 0);
}

static void coroutine_in_a_frame(long round)
{
	struct {
		long value;
		char stack[4 * PAGE];
	} frame = { .value = round + 1 };

	below_coroutine = &frame.value;
	getcontext(&contexts[1]);
	contexts[1].uc_stack = (stack_t){ .ss_sp = frame.stack, .ss_size = sizeof(frame.stack) };
	contexts[1].uc_link = &contexts[0];
	makecontext(&contexts[1], coroutine, 0);
	swapcontext(&contexts[0], &contexts[1]);
	below_coroutine = NULL;
}

static void check_other_stack(void)
{
	CHECK(!corelend_client_counts()->calls_committed);
	CHECK(corelend_client_channel()->speculation.functions.obstacle ==
	      CORELEND_OBSTACLE_OTHER_STACK);
}

static sigjmp_buf escape;

static void jump_out(int signal)
{
	siglongjmp(escape, 1);
}

static void raise_sometimes(const void *args)
{
	plain_call(args);
	if (*(const long *)args % 11 == 10)
		raise(SIGUSR1);
}

static void jump_from_a_signal_stack(long round)
{
	char stack[16 * PAGE];

	sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = jump_out, .sa_flags = SA_ONSTACK },
		  NULL);
	for (volatile long index = 0; index < ROUND_CALLS; index++)
		if (!sigsetjmp(escape, true))
			corelend_call(raise_sometimes, &(long){ index }, sizeof(long));
	sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, NULL);
}

static void sometimes_go_deep(const void *args)
{
	size_t size = *(const long *)args % 7 == 6 ? DEEP_BYTES : 1;
	volatile char *array = __builtin_alloca(size);

	for (size_t left = size; left; left -= left < PAGE ? left : PAGE)
		array[left - 1] = 0;
	defer_number(array[size - 1]);
	plain_call(args);
}

static void deep_calls(long round)
{
	for (volatile long index = 0; index < ROUND_CALLS; index++) {
		if (sigsetjmp(escape, true))
			digest_number(index);
		else
			corelend_call(sometimes_go_deep, &(long){ index }, sizeof(long));
	}
}

static void catch_overflows(void)
{
	stack_t stack = { .ss_sp = map_pages(16, READ_WRITE, MAP_PRIVATE), .ss_size = 16 * PAGE };

	CHECK(!sigaltstack(&stack, NULL));
	sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = jump_out, .sa_flags = SA_ONSTACK },
		  NULL);
}

static void lower_stack_limit(void)
{
	catch_overflows();
	CHECK(!setrlimit(RLIMIT_STACK, &(struct rlimit){ DEEP_BYTES / 2, DEEP_BYTES / 2 }));
}

static void guard_stack(void)
{
	volatile char array[DEEP_BYTES / 2];

	catch_overflows();
	array[0] = 0;
	CHECK(!mprotect((void *)((uintptr_t)&array[PAGE] / PAGE * PAGE), PAGE, PROT_NONE));
}

static void check_none_refused(void)
{
	CHECK(!failures(CORELEND_FAILURE_REMAPPED));
}

static void release(const void *data, size_t size)
{
	free(*(void *const *)data);
}

static void keep_block(const void *args)
{
	void *block = malloc(5000);

	plain_call(args);
	corelend_defer(release, &block, sizeof(block));
}

/* A call that does not allocate could be a signal handler's, made in the middle of malloc(). */
static void allocator_left_alone(long round)
{
	size_t before;

	call_in_turn(keep_block, round);
	before = mallinfo2().uordblks;
	plain_loop(round);
	lend(round % 8 != 7, CORELEND_DISPATCH_ALWAYS);
	plain_loop(round);
	CHECK(mallinfo2().uordblks == before);
	lend(1, CORELEND_DISPATCH_ALWAYS);
}

#define ALLOW(name)                                            \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), \
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

static void run_sandboxed(bool by_prctl)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		ALLOW(write),
		ALLOW(exit_group),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
	};
	struct sock_fprog program = { sizeof(filter) / sizeof(*filter), filter };

	CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	CHECK(by_prctl ? !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) :
			 !syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program));
	plain_loop(0);
}

static void sandbox_by_prctl(void)
{
	run_sandboxed(true);
}

static void sandbox_by_seccomp(void)
{
	run_sandboxed(false);
}

static volatile char own_selector;
static volatile sig_atomic_t dispatched;

static void count_dispatch(int signal)
{
	own_selector = SYSCALL_DISPATCH_FILTER_ALLOW;
	dispatched++;
}

static void dispatch_own_system_calls(void)
{
	sigaction(SIGSYS, &(struct sigaction){ .sa_handler = count_dispatch }, NULL);
	CHECK(!prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, 0, 0, &own_selector));
	own_selector = SYSCALL_DISPATCH_FILTER_BLOCK;
	for (long round = 0; round < SOME; round++)
		plain_loop(round);
	CHECK(!dispatched);
	getppid();
	CHECK(dispatched == 1);
}

static void *set_limit(void *unused)
{
	CHECK(!setrlimit(RLIMIT_AS, &(struct rlimit){ 256 << 20, 256 << 20 }));
	return NULL;
}

static void check_room(void)
{
	void *block;

	plain_loop(0);
	block = malloc(128 << 20);
	CHECK(block && !first_worker());
	CHECK(corelend_client_channel()->speculation.functions.obstacle ==
	      CORELEND_OBSTACLE_RESOURCE_LIMIT);
	free(block);
}

static void limit_address_space(void)
{
	set_limit(NULL);
	check_room();
}

static void limit_from_a_thread(void)
{
	pthread_t thread;

	CHECK(!pthread_create(&thread, NULL, set_limit, NULL) && !pthread_join(thread, NULL));
	check_room();
}

static void limit_from_outside(void)
{
	pid_t child = fork();

	if (!child)
		_exit(prlimit(getppid(), RLIMIT_AS, &(struct rlimit){ 256 << 20, 256 << 20 },
			      NULL));
	CHECK(waitpid(child, NULL, 0) == child);
	while (first_worker()) {
		renew();
		plain_loop(0);
	}
	check_room();
}

static void pass_bad_pointers(void)
{
	const struct rlimit *volatile bad = map_pages(1, PROT_NONE, MAP_PRIVATE);

	CHECK(setrlimit(RLIMIT_AS, bad) == -1 && errno == EFAULT);
	CHECK(prlimit(0, RLIMIT_DATA, bad, NULL) == -1 && errno == EFAULT);
	CHECK(syscall(SYS_setrlimit, RLIMIT_AS, bad) == -1 && errno == EFAULT);
	CHECK(syscall(SYS_prlimit64, 0, RLIMIT_AS, 1L, NULL) == -1 && errno == EFAULT);
}

static void lock_memory(void)
{
	(void)mlockall(MCL_CURRENT | MCL_ONFAULT);
	CHECK(!first_worker());
	CHECK(corelend_client_channel()->speculation.functions.obstacle ==
	      CORELEND_OBSTACLE_LOCKED_MEMORY);
}

static void leave_namespace(void)
{
	if (unshare(CLONE_NEWPID) && unshare(CLONE_NEWUSER | CLONE_NEWPID))
		printf("# no PID namespace can be made here, so this shows only that fork works\n");
}

static void check_fork(void)
{
	int status = -1;
	pid_t child = fork();

	if (!child)
		_exit(0);
	CHECK(child > 0 && waitpid(child, &status, 0) == child && !status);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "a recursion guard", recursion_guard, .commits = 10 * SOME },
		{ "a coroutine in a frame", coroutine_in_a_frame, .finish = check_other_stack },
		{ "a jump from a signal stack", jump_from_a_signal_stack, .commits = SOME },
		{ "a stack that has to grow", deep_calls, 4 * SOME, .finish = check_none_refused },
		{ "a lowered stack limit", deep_calls, 4 * SOME, .set_up = lower_stack_limit },
		{ "a guard page in the stack", deep_calls, 4 * SOME, .set_up = guard_stack },
		{ "the allocator is left alone", allocator_left_alone, 20 * SOME,
		  .failure = CORELEND_FAILURE_KEPT_ALLOCATION },
		{ "a late filter, by prctl", plain_loop, SOME, .finish = sandbox_by_prctl },
		{ "a late filter, by seccomp", plain_loop, SOME, .finish = sandbox_by_seccomp },
		{ "its own syscall user dispatch", plain_loop, SOME,
		  .finish = dispatch_own_system_calls },
		{ "a late limit on address space", plain_loop, SOME,
		  .finish = limit_address_space },
		{ "a late limit from a thread", plain_loop, SOME, .finish = limit_from_a_thread },
		{ "limits at bad addresses", plain_loop, SOME, CORELEND_FAILURE_NONE,
		  pass_bad_pointers, pass_bad_pointers },
		{ "a late limit from outside", plain_loop, SOME, .finish = limit_from_outside },
		{ "a late mlockall", plain_loop, SOME, .finish = lock_memory },
		{ "a new PID namespace", plain_loop, 0, CORELEND_FAILURE_NONE, leave_namespace,
		  check_fork },
	};

	return RUN_SCENARIOS(scenarios);
}
