// SPDX-License-Identifier: MIT
/* A worker's life: where it runs, what it holds, and when it ends. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/programs/speculate/scenario.h"

#define SOME 30

static void plain_loop(long round)
{
	call_in_turn(plain_call, round);
}

static void await_end(pid_t worker)
{
	CHECK(worker);
	while (!has_ended(worker))
		be_patient();
}

static void check_confinement(void)
{
	const struct corelend_decision *decision =
		&corelend_client_channel()->decision_page.decision;
	cpu_set_t before, own, its;

	lend(0, CORELEND_DISPATCH_ALWAYS);
	plain_loop(0);
	CHECK(!first_worker());
	sched_getaffinity(0, sizeof(before), &before);
	while (!first_worker()) {
		lend(1, CORELEND_DISPATCH_ALWAYS);
		plain_loop(0);
	}
	CHECK(sched_getscheduler(first_worker()) == SCHED_IDLE);
	CHECK(!sched_getaffinity(first_worker(), sizeof(its), &its));
	CHECK(!memcmp(&its, &decision->lent_cpus, sizeof(its)));
	sched_getaffinity(0, sizeof(own), &own);
	CHECK(CPU_EQUAL(&own, &before));

	/* A core that the program itself may no longer use is not used for it either. */
	CPU_XOR(&own, &own, &its);
	if (!sched_setaffinity(0, sizeof(own), &own)) {
		while (first_worker()) {
			plain_loop(0);
			be_patient();
		}
	}
}

static void withdraw_core(void)
{
	await_commits();
	lend(0, CORELEND_DISPATCH_ALWAYS);
	await_end(first_worker());
	lend(1, CORELEND_DISPATCH_ALWAYS);
	await_commits();
}

static void let_decision_expire(void)
{
	await_commits();
	corelend_client_channel()->decision_page.expiry_ns = 1;
	await_end(first_worker());
}

static void count_signal(int signal)
{
	_exit(4);
}

static void forbid_sigchld(void)
{
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = count_signal }, NULL);
}

static void killed_workers(long round)
{
	await_commits();
	for (long index = 0; index < ROUND_CALLS; index++) {
		if (index == 9 && first_worker())
			kill(first_worker(), SIGKILL);
		corelend_call(plain_call, &(long){ index }, sizeof(index));
	}
	CHECK(waitpid(-1, NULL, WNOHANG) == -1 && errno == ECHILD);
}

static void stopped_worker(long round)
{
	for (long index = 0; index < ROUND_CALLS; index++) {
		if (index == 9 && first_worker())
			kill(first_worker(), SIGSTOP);
		corelend_call(plain_call, &(long){ index }, sizeof(index));
	}
	if (first_worker())
		kill(first_worker(), SIGCONT);
}

static int ends[2];

static void open_pipe(void)
{
	CHECK(!pipe2(ends, O_NONBLOCK));
}

static void check_pipe_closes(void)
{
	char byte;

	close(ends[1]);
	CHECK(read(ends[0], &byte, 1) == 0);
}

static void descriptors_closed(long round)
{
	close_range(3, ~0U, 0);
	plain_loop(round);
	CHECK(dup(0) == 3);
	CHECK(fcntl(4, F_GETFD) == -1);
}

static void outlive(void)
{
	pid_t worker = 0, child;

	CHECK(!pipe(ends));
	child = fork();
	if (!child) {
		lend(1, CORELEND_DISPATCH_ALWAYS);
		await_commits();
		worker = first_worker();
		CHECK(write(ends[1], &worker, sizeof(worker)) == sizeof(worker));
		raise(SIGKILL);
	}
	close(ends[1]);
	CHECK(read(ends[0], &worker, sizeof(worker)) == sizeof(worker));
	await_end(worker);
}

static void check_no_child(void)
{
	CHECK(waitpid(-1, NULL, __WALL) == -1 && errno == ECHILD);
}

static void check_no_child_by_waitid(void)
{
	CHECK(waitid(P_ALL, 0, &(siginfo_t){ 0 }, WEXITED | __WCLONE) == -1 && errno == ECHILD);
}

static void check_no_child_by_wait3(void)
{
	CHECK(wait3(NULL, __WALL, NULL) == -1 && errno == ECHILD);
}

static void exec_self(void)
{
	sigset_t children;

	CHECK(execlp("no such program", "", NULL) == -1 && errno == ENOENT);
	await_commits();
	sigemptyset(&children);
	sigaddset(&children, SIGCHLD);
	sigprocmask(SIG_BLOCK, &children, NULL);
	execl("/proc/self/exe", "workers", "after", "exec", NULL);
	CHECK(false);
}

static int after_exec(void)
{
	sigset_t pending;

	if (waitpid(-1, NULL, __WALL | WNOHANG) != -1)
		return 1;
	sigpending(&pending);
	return sigismember(&pending, SIGCHLD);
}

static void exit_hurriedly(void)
{
	int status = -1;
	pid_t child;

	CHECK(!prctl(PR_SET_CHILD_SUBREAPER, 1));
	child = fork();
	if (!child) {
		lend(1, CORELEND_DISPATCH_ALWAYS);
		await_commits();
		_exit(0);
	}
	CHECK(wait(&status) == child && !status);
	check_no_child();
}

static void exec_from_vfork(void)
{
	pid_t worker = first_worker();
	/* NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.vfork): that is what is tested */
	pid_t child = vfork();

	if (!child)
		_exit(execl("/bin/true", "true", NULL));
	CHECK(waitpid(child, NULL, 0) == child && worker && first_worker() == worker);
}

static void exit_from_handler(int signal)
{
	_exit(0);
}

static void *blocks[ROUND_CALLS];

static void free_block(const void *args)
{
	plain_call(args);
	free(blocks[*(const long *)args]);
}

/* glibc finds the bad pointer when a call is committed, or when the program makes it. */
static void abort_during_a_commit(void)
{
	for (int attempt = 0; attempt < 8; attempt++) {
		int status = -1;
		pid_t child = fork();

		if (!child) {
			close(STDERR_FILENO);
			sigaction(SIGABRT, &(struct sigaction){ .sa_handler = exit_from_handler },
				  NULL);
			lend(1, CORELEND_DISPATCH_ALWAYS);
			await_commits();
			for (size_t index = 0; index < ROUND_CALLS; index++)
				blocks[index] = calloc(1, 64);
			blocks[20 + attempt] = (char *)blocks[20 + attempt] + 32;
			call_in_turn(free_block, 0);
			_exit(1);
		}
		while (!waitpid(child, &status, WNOHANG))
			be_patient();
		/* From 2.41 on, abort() runs no handler for a signal that is blocked. */
		CHECK(!status || (WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT));
	}
}

static void load_a_library(void)
{
	CHECK(first_worker() && dlopen("libz.so.1", RTLD_NOW) && !first_worker());
	await_commits();
}

static size_t shared_kib(void)
{
	FILE *status = fopen("/proc/self/status", "r");
	size_t kib = SIZE_MAX;
	char line[256];

	CHECK(status);
	while (fgets(line, sizeof(line), status))
		if (!strncmp(line, "RssShmem:", strlen("RssShmem:")))
			kib = strtoul(line + strlen("RssShmem:"), NULL, 10);
	fclose(status);
	return kib;
}

static void ignore(const void *data, size_t size)
{
}

static void defer_much(const void *args)
{
	static char data[4 << 20];

	corelend_defer(ignore, data, sizeof(data));
}

static void large_results(long round)
{
	call_in_turn(defer_much, round);
}

/* With no further call, which would unmap the mailbox. */
static void check_memory_returns(void)
{
	CHECK(shared_kib() > 4 << 10);
	lend(0, CORELEND_DISPATCH_ALWAYS);
	await_end(first_worker());
	CHECK(shared_kib() < 2 << 10);
}

#define LARGE_PAGES 4096

static char *inherited, *withheld;

static void map_large(void)
{
	inherited = map_pages(LARGE_PAGES, PROT_READ | PROT_WRITE, MAP_PRIVATE);
	withheld = map_pages(LARGE_PAGES, PROT_READ | PROT_WRITE, MAP_PRIVATE);
	inherited[0] = 1;
	CHECK(!madvise(withheld, LARGE_PAGES * PAGE, MADV_DONTFORK));
}

static void check_inheritance(void)
{
	int status = -1;

	if (!fork())
		_exit(!(inherited[0] == 1 && msync(withheld, PAGE, MS_ASYNC)));
	CHECK(wait(&status) > 0 && !status);
}

static void lend_every_core(void)
{
	lend(8, CORELEND_DISPATCH_ALWAYS);
}

static void check_worker_for_each_core(void)
{
	const struct corelend_channel *channel = corelend_client_channel();
	uint32_t workers = 0;

	for (uint32_t slot = 0; slot < channel->header.slots_used; slot++)
		workers += channel->slots[slot].flags & CORELEND_TASK_WORKER;
	CHECK(workers == channel->decision_page.decision.knobs.workers);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "confined to the lent core", plain_loop, SOME, .finish = check_confinement },
		{ "ends when its core is withdrawn", plain_loop, SOME, .finish = withdraw_core },
		{ "ends when the decision expires", plain_loop, SOME,
		  .finish = let_decision_expire },
		{ "killed, unseen by wait and SIGCHLD", killed_workers, SOME,
		  CORELEND_FAILURE_WORKER_LOST, .set_up = forbid_sigchld },
		{ "stopped", stopped_worker, 0, .failure = CORELEND_FAILURE_LATE },
		{ "holds no pipe", plain_loop, SOME, CORELEND_FAILURE_NONE, open_pipe,
		  check_pipe_closes },
		{ "needs no descriptor", descriptors_closed, .commits = SOME },
		{ "dies with the program", plain_loop, SOME, .finish = outlive },
		{ "unseen by waitpid with __WALL", plain_loop, SOME, .finish = check_no_child },
		{ "unseen by waitid with __WCLONE", plain_loop, SOME,
		  .finish = check_no_child_by_waitid },
		{ "unseen by wait3 with __WALL", plain_loop, SOME,
		  .finish = check_no_child_by_wait3 },
		{ "gone before an exec", plain_loop, SOME, .finish = exec_self },
		{ "gone before new code is loaded", plain_loop, SOME, .finish = load_a_library },
		{ "no hang on an abort in a commit", plain_loop, SOME,
		  .finish = abort_during_a_commit },
		{ "gone before _exit", plain_loop, SOME, .finish = exit_hurriedly },
		{ "stays when a child of vfork execs", plain_loop, SOME,
		  .finish = exec_from_vfork },
		{ "frees its results when it ends", large_results, 4,
		  .finish = check_memory_returns },
		{ "leaves inheritance as it was", plain_loop, SOME, CORELEND_FAILURE_NONE,
		  map_large, check_inheritance },
		{ "one for each core", plain_loop, 10 * SOME, CORELEND_FAILURE_NONE,
		  lend_every_core, check_worker_for_each_core },
	};

	if (argc == 3)
		return after_exec();
	return RUN_SCENARIOS(scenarios);
}
