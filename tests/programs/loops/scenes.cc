// SPDX-License-Identifier: MIT
/* Ways in which a program could notice speculation. Each prints the same on every run. */
#include <dlfcn.h>
#include <err.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <setjmp.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>
#include <x86intrin.h>

#include "tools/workloads/loops/digest.h"

extern "C" {
#include "tests/programs/loops/rows.h"
}

#define require(condition) ((condition) ? (void)0 : errx(1, "line %d: %s", __LINE__, #condition))

/* Late enough for speculation to have started, and often enough to fall within jobs. */
#define LATE 2300
#define NOW_AND_THEN 600

static unsigned long output[ROWS][WIDTH], own_input[WIDTH], *input = own_input;
static decltype(&run_rows) loop = run_rows;
static char **arguments;

static void print_output()
{
	print_digest(output, sizeof(output));
}

/* Each run has another input, so that rows left from the last one are wrong. */
static void run(void (*event)(long) = nullptr, long period = NOW_AND_THEN)
{
	const rows job = { output, input, event, period };

	own_input[0]++;
	loop(&job);
	print_output();
}

static void wait_for(pid_t child)
{
	int status;

	require(waitpid(child, &status, 0) == child && !status);
}

static void handle(int number, void (*handler)(int))
{
	struct sigaction action = {};

	action.sa_handler = handler;
	action.sa_flags = SA_ONSTACK;
	sigaction(number, &action, nullptr);
}

static void use_alternate_stack()
{
	static char memory[1 << 17];
	const stack_t stack = { memory, 0, sizeof(memory) };

	require(!sigaltstack(&stack, nullptr));
}

static void plain()
{
	run();
}

static void print_process(long row)
{
	unsigned long mask = 0, pending = 0, descriptors = 0, handled = 0;
	struct stat tasks;
	rusage children;
	stack_t stack;

	printf("errno %d, ", errno);
	require(waitpid(-1, nullptr, __WALL | WNOHANG) < 0 && errno == ECHILD);
	require(!getrusage(RUSAGE_CHILDREN, &children) && !stat("/proc/self/task", &tasks));
	syscall(SYS_rt_sigprocmask, SIG_BLOCK, nullptr, &mask, sizeof(mask));
	syscall(SYS_rt_sigpending, &pending, sizeof(pending));
	sigaltstack(nullptr, &stack);
	for (int descriptor = 0; descriptor < 1100; descriptor++)
		descriptors += fcntl(descriptor, F_GETFD) >= 0;
	for (int number = 1; number < NSIG; number++) {
		struct sigaction action;

		if (!sigaction(number, nullptr, &action) && (long)action.sa_handler > (long)SIG_IGN)
			handled |= 1UL << (number - 1);
	}
	printf("mask %lx, pending %lx, handled %lx, stack %zu %d, %lu files, %lu tasks, %ld faults\n",
	       mask, pending, handled, stack.ss_size, stack.ss_flags, descriptors,
	       tasks.st_nlink - 2, children.ru_minflt);
	errno = (int)row;
}

static void process()
{
	errno = 0;
	run(print_process);
}

static void blocked()
{
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, nullptr);
	process();
}

static void handled()
{
	use_alternate_stack();
	for (int number = 1; number < NSIG; number++)
		handle(number, [](int caught) { _exit(100 + caught); });
	process();
}

/* Even a stop without a signal makes these calls fail with EINTR, or return early. */
static void waits()
{
	static char block[1 << 18];
	static int ends[2], poller;

	require(!pipe(ends));
	pid_t reader = fork();

	if (!reader) {
		close(ends[1]);
		while (read(ends[0], block, sizeof(block)) > 0)
			usleep(200);
		_exit(0);
	}
	poller = epoll_create1(0);
	for (int pass = 0; pass < 3; pass++) {
		run(
			[](long) {
				const timespec moment = { 0, 500000 };
				epoll_event event;
				sigset_t none;

				sigemptyset(&none);
				require(epoll_wait(poller, &event, 1, 1) == 0);
				require(sigtimedwait(&none, nullptr, &moment) < 0 &&
					errno == EAGAIN);
				require(!nanosleep(&moment, nullptr));
				require(write(ends[1], block, sizeof(block)) == sizeof(block));
			},
			ROWS / 3);
	}
	close(ends[1]);
	wait_for(reader);
}

/* Kills the process for anything but write and exit_group. */
static void install_filter(long)
{
	sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const sock_fprog filter = { sizeof(rules) / sizeof(*rules), rules };
	long result = SYS_seccomp;

	require(arguments[2] && !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	if (strcmp(arguments[2], "raw"))
		result = prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
	else
		__asm__ volatile("syscall"
				 : "+a"(result)
				 : "D"(SECCOMP_SET_MODE_FILTER), "S"(0), "d"(&filter)
				 : "rcx", "r11", "memory");
	require(!result);
}

static void filter_before()
{
	install_filter(0);
	run();
}

static void filter_between()
{
	run();
	filter_before();
}

static void filter_within()
{
	run(install_filter, LATE);
}

/* The child finishes the loop first, with the hooks that it has inherited. */
static void forks()
{
	run(
		[](long) {
			if (pid_t child = fork())
				wait_for(child);
		},
		LATE);
}

static void execs()
{
	run(
		[](long) {
			print_output();
			execl(arguments[0], arguments[0], "process", nullptr);
		},
		LATE);
}

static void exits()
{
	require(!atexit(print_output));
	run([](long) { exit(7); }, LATE);
}

static void aborts()
{
	handle(SIGABRT, [](int) { print_output(); });
	run([](long) { abort(); }, LATE);
}

static void throws()
{
	for (int pass = 0; pass < 2; pass++) {
		try {
			run([](long row) { throw row; }, LATE);
		} catch (long row) {
			printf("caught %ld\n", row);
			print_output();
		}
	}
}

static void jumps()
{
	static jmp_buf back;

	if (!setjmp(back)) // NOLINT(cert-err52-cpp)
		run([](long) { longjmp(back, 1); }, LATE); // NOLINT(cert-err52-cpp)
	print_output();
	run();
}

static void backtraces()
{
	run([](long) {
		void *frames[32];
		Dl_info place;

		for (int index = 0, count = backtrace(frames, 32); index < count; index++) {
			require(dladdr(frames[index], &place));
			printf("%tx\n", (char *)frames[index] - (char *)place.dli_fbase);
		}
	});
}

/* As a profiler does. The signal may arrive in a stub, or while the program is parked. */
static void sampled_backtraces()
{
	static void *outermost;
	const itimerval often = { { 0, 500 }, { 0, 500 } }, never = {};
	void *first[32];

	outermost = first[backtrace(first, 32) - 1];
	handle(SIGALRM, [](int) {
		void *frames[32];

		require(frames[backtrace(frames, 32) - 1] == outermost);
	});
	setitimer(ITIMER_REAL, &often, nullptr);
	run();
	setitimer(ITIMER_REAL, &never, nullptr);
}

static void change_input(long row)
{
	input[row % WIDTH] += row;
}

/* This frame is below the loop's stack pointer, and yet it is in use. */
static __attribute__((noinline)) void switch_to(char *stack, size_t size)
{
	unsigned long below[WIDTH] = {};
	ucontext_t caller, callee;

	input = below;
	getcontext(&callee);
	callee.uc_stack = { stack, 0, size };
	callee.uc_link = &caller;
	makecontext(
		&callee, [] { run(change_input); }, 0);
	require(!swapcontext(&caller, &callee));
	print_digest(below, sizeof(below));
	input = own_input;
}

static void carved_stack()
{
	char stack[1 << 16];

	switch_to(stack, sizeof(stack));
}

static void in_handler()
{
	handle(SIGUSR1, [](int) { run(); });
	raise(SIGUSR1);
	use_alternate_stack();
	raise(SIGUSR1);
	print_process(errno = 0);
}

/* A page that the program has not written follows the file. */
static void private_file()
{
	static int file;

	run();
	file = open(".", O_TMPFILE | O_RDWR, 0600);
	require(!ftruncate(file, sizeof(own_input)));
	input = (unsigned long *)mmap(nullptr, sizeof(own_input), PROT_READ, MAP_PRIVATE, file, 0);
	run([](long row) { require(pwrite(file, &row, sizeof(row), 0) == sizeof(row)); });
}

static int key;

/* Stores that need a key which is closed at the hook. Without keys they are ordinary ones. */
static void protection_key()
{
	alignas(4096) static long guarded[512];

	key = pkey_alloc(0, PKEY_DISABLE_WRITE);
	require(key < 0 || !pkey_mprotect(guarded, sizeof(guarded), PROT_READ | PROT_WRITE, key));
	run(
		[](long row) {
			if (key >= 0)
				pkey_set(key, 0);
			guarded[0] = row;
			if (key >= 0)
				pkey_set(key, PKEY_DISABLE_WRITE);
		},
		1);
	printf("%ld\n", guarded[0]);
}

/* The two processes take turns without a system call. */
static void shared_memory()
{
	run();
	input = (unsigned long *)mmap(nullptr, 2 * sizeof(own_input), PROT_READ | PROT_WRITE,
				      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	static volatile unsigned long *request = &input[WIDTH];
	pid_t parent = getpid(), writer = fork();

	for (int served = 0; !writer; served++) {
		if (served == ROWS / NOW_AND_THEN)
			_exit(0);
		while (!*request)
			require(!usleep(500) && getppid() == parent);
		change_input((long)*request);
		__atomic_store_n(request, 0, __ATOMIC_RELEASE);
	}
	run([](long row) {
		for (*request = row; *request;)
			_mm_pause();
	});
	wait_for(writer);
}

/* A time that was read ahead would be earlier than that of the row before. */
static void require_rising(void (*stamp)(long), long period)
{
	const rows job = { output, input, stamp, period };

	run_rows(&job);
	for (long row = 2 * period - 1; row < ROWS; row += period)
		require(output[row][0] >= output[row - period][0]);
}

static void clocks()
{
	static const long periods[] = { 100, 1 };

	run();
	for (long period : periods) {
		require_rising([](long row) { output[row][0] = __rdtsc(); }, period);
		require_rising(
			[](long row) {
				timespec now;

				clock_gettime(CLOCK_MONOTONIC, &now);
				output[row][0] = now.tv_sec * 1000000000 + now.tv_nsec;
			},
			period);
	}
}

static void libraries()
{
	for (char **path = &arguments[2]; *path; path++) {
		void *library = dlopen(*path, RTLD_NOW);

		require(library);
		loop = (decltype(loop))dlsym(library, "run_rows");
		run();
		require(!dlclose(library));
	}
}

/* Any stop of the child would end the wait with another status. */
static void traced()
{
	if (pid_t child = fork()) {
		wait_for(child);
		return;
	}
	require(!ptrace(PTRACE_TRACEME, 0, nullptr, nullptr));
	run();
	run();
}

static void dependent()
{
	static unsigned long last_result[WIDTH];

	input = last_result;
	for (int pass = 0; pass < 3; pass++)
		run([](long row) { last_result[0] = output[row][0]; }, 1);
}

/* Alternates between two inputs until the file "stop" exists, and then twice more. */
static void until_stopped()
{
	static unsigned long expected[2][ROWS][WIDTH];
	const rows job = { output, input, nullptr, 0 };

	for (int pass = 0, left = 2; left; pass++) {
		left -= !access("stop", F_OK);
		input[0] = pass % 2;
		run_rows(&job);
		if (pass < 2)
			memcpy(expected[pass], output, sizeof(output));
		require(!memcmp(expected[pass % 2], output, sizeof(output)));
	}
	print_digest(expected, sizeof(expected));
}

#define SCENE(name)         \
	{                   \
#name, name \
	}

static const struct {
	const char *name;
	void (*play)();
} scenes[] = {
	SCENE(plain),	       SCENE(process),
	SCENE(blocked),	       SCENE(handled),
	SCENE(waits),	       SCENE(filter_before),
	SCENE(filter_between), SCENE(filter_within),
	SCENE(forks),	       SCENE(execs),
	SCENE(exits),	       SCENE(aborts),
	SCENE(throws),	       SCENE(jumps),
	SCENE(backtraces),     SCENE(sampled_backtraces),
	SCENE(carved_stack),   SCENE(in_handler),
	SCENE(private_file),   SCENE(shared_memory),
	SCENE(clocks),	       SCENE(libraries),
	SCENE(traced),	       SCENE(dependent),
	SCENE(until_stopped),  SCENE(protection_key),
};

int main(int argc, char **argv)
{
	static char buffer[BUFSIZ];

	arguments = argv;
	setvbuf(stdout, buffer, _IOLBF, sizeof(buffer));
	for (const auto &scene : scenes) {
		if (argc > 1 && !strcmp(argv[1], scene.name)) {
			scene.play();
			return 0;
		}
	}
	errx(2, "usage: scenes SCENE [ARGUMENT]...");
}
