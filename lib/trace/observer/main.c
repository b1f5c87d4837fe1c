// SPDX-License-Identifier: MIT
/* Strips the observer down, and answers the program's questions until the recorder has gone. */
#include <asm/prctl.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>

#include "lib/trace/observer/history.h"
#include "lib/trace/observer/observer.h"
#include "lib/base/units.h"

#define KERNEL_SA_RESTORER 0x04000000

/* Of processor time. A call may spin on a flag that only the program's signal handler would set. */
#define LONGEST_CALL_SECONDS 10

/* A directory of /proc/PID/task has this many links, and one for each thread. */
#define DIRECTORY_LINKS 2

struct question question;

static struct recording *const recording = (struct recording *)RECORDING_BASE;
static char signal_stack[64 * KIB];
static void *escape[5];
static volatile bool in_call;
static volatile unsigned int seconds;
static enum trace_obstacle outcome;

/* entry.S calls the first, and has the others. */
_Noreturn void start(char **arguments);
__attribute__((visibility("hidden"))) void call_on_stack(const void *args,
							 void (*function)(const void *args),
							 uintptr_t top);
__attribute__((visibility("hidden"))) void return_from_signal(void);

bool map_zeroes(uintptr_t address, size_t size, int protection)
{
	return SYSCALL(mmap, address, size, protection,
		       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1) >= 0;
}

bool unmap_outside(void)
{
	return !SYSCALL(munmap, 0, OBSERVER_BASE) &&
	       !SYSCALL(munmap, OBSERVER_END, USER_SPACE_END - OBSERVER_END);
}

size_t fetch(void *to, uintptr_t from, size_t size)
{
	long copied = SYSCALL(pread64, OBSERVER_MEMORY, to, size, from);

	return copied < 0 ? 0 : copied;
}

bool is_call_stack(uintptr_t address)
{
	return address - STACK_BASE < STACK_BYTES;
}

void abandon(enum trace_obstacle obstacle)
{
	in_call = false;
	outcome = obstacle;
	__builtin_longjmp(escape, 1);
}

static bool reads_time_stamp(const uint8_t *code)
{
	return code[0] == 0x0f && (code[1] == 0x31 || (code[1] == 0x01 && code[2] == 0xf9));
}

static void handle_signal(int signal, siginfo_t *info, void *argument)
{
	ucontext_t *context = argument;
	const greg_t *registers = context->uc_mcontext.gregs;

	if (signal == SIGPROF) {
		if (in_call && ++seconds > LONGEST_CALL_SECONDS)
			abandon(TRACE_UNOBSERVED);
		return;
	}
	if (!in_call)
		SYSCALL(exit_group, 1);
	if (signal == SIGSYS)
		abandon(TRACE_SYSTEM_CALL);
	if (signal == SIGSEGV && info->si_code == SI_KERNEL &&
	    reads_time_stamp((const uint8_t *)registers[REG_RIP]))
		abandon(TRACE_CLOCK);
	if (signal == SIGSEGV && info->si_code != SI_KERNEL && is_call_stack(registers[REG_RSP]))
		pages_fault((uintptr_t)info->si_addr, context);
	else if (signal != SIGTRAP || !pages_end_step(context))
		abandon(TRACE_NO_RETURN);
}

static uint64_t caught_signals(void)
{
	return 1ULL << (SIGSEGV - 1) | 1ULL << (SIGBUS - 1) | 1ULL << (SIGILL - 1) |
	       1ULL << (SIGFPE - 1) | 1ULL << (SIGTRAP - 1) | 1ULL << (SIGSYS - 1) |
	       1ULL << (SIGPROF - 1);
}

static bool catch_signals(void)
{
	const struct {
		void (*handler)(int signal, siginfo_t *info, void *context);
		unsigned long flags;
		void (*restorer)(void);
		uint64_t mask;
	} action = { handle_signal, SA_SIGINFO | SA_ONSTACK | SA_RESTART | KERNEL_SA_RESTORER,
		     return_from_signal, ~0ULL };
	const stack_t stack = { .ss_sp = signal_stack, .ss_size = sizeof(signal_stack) };
	const struct itimerval each_second = { { .tv_sec = 1 }, { .tv_sec = 1 } };

	for (uint64_t rest = caught_signals(); rest; rest &= rest - 1)
		if (SYSCALL(rt_sigaction, __builtin_ctzll(rest) + 1, &action, NULL, sizeof(rest)))
			return false;
	return !SYSCALL(sigaltstack, &stack, NULL) &&
	       !SYSCALL(setitimer, ITIMER_PROF, &each_second, NULL);
}

/* Only our own code may make a system call, and no code may read the time. */
static bool trap_outside_world(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
			 offsetof(struct seccomp_data, instruction_pointer) + sizeof(uint32_t)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, OBSERVER_BASE >> 32, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog program = { ARRAY_SIZE(filter), filter };

	return !SYSCALL(prctl, PR_SET_TSC, PR_TSC_SIGSEGV) &&
	       !SYSCALL(prctl, PR_SET_NO_NEW_PRIVS, 1) &&
	       !SYSCALL(seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program);
}

/* A process in another PID namespace has given us the ID of an unrelated process. */
static bool is_the_program(void)
{
	uint64_t token = 0;

	fetch(&token, question.token_address, sizeof(token));
	return token == recording->token;
}

static bool has_other_threads(void)
{
	struct stat tasks = { 0 };

	SYSCALL(fstat, OBSERVER_TASKS, &tasks);
	return tasks.st_nlink > DIRECTORY_LINKS + 1;
}

static __attribute__((noinline)) enum trace_obstacle try_call(void)
{
	const uint64_t caught = caught_signals();

	/* The last call may have been abandoned in a handler. */
	SYSCALL(rt_sigprocmask, SIG_UNBLOCK, &caught, NULL, sizeof(caught));
	SYSCALL(arch_prctl, ARCH_SET_FS, question.thread_pointer);
	stubs_reset();
	seconds = 0;
	if (!__builtin_setjmp(escape)) {
		in_call = true;
		call_on_stack(question.args, question.function, STACK_BASE + STACK_BYTES);
	}
	return outcome;
}

static bool observe(void)
{
	struct observation observation = { { .obstacle = TRACE_THREADS }, question.number };

	if (!is_the_program())
		return false;
	if (!has_other_threads()) {
		history_begin_call();
		observation.footprint.obstacle = try_call();
		pages_finish(&observation.footprint);
		history_end_call();
	}
	return SYSCALL(write, OBSERVER_RESULTS, &observation, sizeof(observation)) ==
	       sizeof(observation);
}

static void serve(void)
{
	for (uint32_t answered = 0;;) {
		/* The question before its number: pairs with ask_observer(). */
		uint32_t asked = __atomic_load_n(&recording->asked, __ATOMIC_ACQUIRE);

		if (asked == answered) {
			SYSCALL(futex, &recording->asked, FUTEX_WAIT, answered, NULL);
			continue;
		}
		copy_bytes(&question, &recording->question, sizeof(question));
		if (!observe())
			return;
		answered = asked;
		/* Our reads of the program before it goes on: pairs with await_answer(). */
		__atomic_store_n(&recording->answered, answered, __ATOMIC_RELEASE);
		SYSCALL(futex, &recording->answered, FUTEX_WAKE, 1);
	}
}

void start(char **arguments)
{
	const char *argument = arguments[0] ? arguments[1] : NULL;
	const struct rlimit no_core = { 0 };

	/* The recorder may have gone before we could ask to die with it. */
	if (argument && !SYSCALL(prctl, PR_SET_PDEATHSIG, SIGKILL) &&
	    SYSCALL(shmat, take_hexadecimal(&argument), RECORDING_BASE) >= 0 &&
	    recorder_listens(recording) && !SYSCALL(setrlimit, RLIMIT_CORE, &no_core) &&
	    unmap_outside() && map_zeroes(STACK_BASE, STACK_BYTES, PROT_READ | PROT_WRITE) &&
	    map_zeroes(HEAP_BASE, HEAP_BYTES, PROT_READ | PROT_WRITE) && catch_signals() &&
	    trap_outside_world())
		serve();
	for (;;)
		SYSCALL(exit_group, 1);
}
