// SPDX-License-Identifier: MIT
/* Strips a fresh copy of the program of its files, its memory and its system calls. */
#include <asm/prctl.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/rseq.h>

#include "lib/speculate/shared/frozen.h"
#include "lib/speculate/worker/internal.h"
#include "lib/base/units.h"

/* With four levels of page tables, and with five. */
#define USER_SPACE_END 0x7ffffffff000UL
#define LARGE_USER_SPACE_END 0xfffffffffff000UL

#define KERNEL_SA_RESTORER 0x04000000

/* The size with which glibc registers an rseq area, unless __rseq_size is greater. */
#define SMALLEST_RSEQ 32

/* The linker's names for the bounds of this library, and of its writable part. */
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char __etext[] __attribute__((visibility("hidden")));
extern const char _end[] __attribute__((visibility("hidden")));

struct range {
	uintptr_t start;
	uintptr_t end;
};

struct kernel_sigaction {
	void (*handler)(int signal, siginfo_t *info, void *context);
	unsigned long flags;
	void (*restorer)(void);
	uint64_t mask;
};

/* Closes every descriptor but those that were opened for us. */
static bool close_other_files(void)
{
	const int kept[] = { worker_origin.mailbox_file, worker_origin.memory_file,
			     worker_origin.maps_file };

	for (unsigned int first = 0;;) {
		unsigned int next = ~0U;

		for (size_t index = 0; index < ARRAY_SIZE(kept); index++)
			if ((unsigned int)kept[index] >= first)
				next = smaller(next, kept[index]);
		if (next > first && SYSCALL(close_range, first, next - 1))
			return false;
		if (next == ~0U)
			return true;
		first = next + 1;
	}
}

/* Leaves the program's job, so that the terminal's signals and the program's own pass us by. */
static bool detach(void)
{
	struct rlimit no_core = { 0 };
	long score = SYSCALL(open, "/proc/self/oom_score_adj", O_WRONLY);

	if (score >= 0)
		SYSCALL(write, score, "1000", 4);
	SYSCALL(prctl, PR_SET_NAME, "corelend-worker");
	SYSCALL(setrlimit, RLIMIT_CORE, &no_core);
	SYSCALL(setpgid, 0, 0);
	SYSCALL(chdir, "/");
	return !SYSCALL(prctl, PR_SET_PDEATHSIG, SIGKILL) &&
	       SYSCALL(getppid, 0) == worker_origin.program && close_other_files();
}

/* Unmaps all but @kept, whose ranges are in no order and may be empty. Returns 0 or an error. */
static long unmap_around(const struct range *kept, size_t count)
{
	long error = 0;

	for (uintptr_t start = 0; !error && start < USER_SPACE_END;) {
		struct range next = { USER_SPACE_END, USER_SPACE_END };

		for (size_t index = 0; index < count; index++)
			if (kept[index].end > start && kept[index].start < next.start)
				next = kept[index];
		if (next.start > start)
			error = SYSCALL(munmap, start, next.start - start);
		start = next.end;
	}
	if (error)
		return error;
	error = SYSCALL(munmap, USER_SPACE_END, LARGE_USER_SPACE_END - USER_SPACE_END);
	/* A kernel with four levels knows no such range. */
	return error == -EINVAL ? 0 : error;
}

static enum corelend_obstacle unmap_program(void)
{
	uintptr_t data = round_up((uintptr_t)__etext, PAGE_BYTES);
	uintptr_t end = round_up((uintptr_t)_end, PAGE_BYTES);
	struct range kept[FROZEN_COPIES + 2];
	long error;

	for (size_t index = 0; index < FROZEN_COPIES; index++) {
		const struct frozen_copy *copy = frozen.copies[index];

		kept[index].start = (uintptr_t)copy;
		kept[index].end = copy ? (uintptr_t)copy + copy->bytes : 0;
	}
	kept[FROZEN_COPIES] = (struct range){ (uintptr_t)worker, (uintptr_t)(worker + 1) };
	kept[FROZEN_COPIES + 1] = (struct range){ (uintptr_t)__ehdr_start, end };
	/* The kernel would go on writing to this area in the program's thread-local storage. */
	if (worker_origin.rseq_bytes &&
	    SYSCALL(rseq, worker_origin.rseq, larger(worker_origin.rseq_bytes, SMALLEST_RSEQ),
		    RSEQ_FLAG_UNREGISTER, RSEQ_SIG))
		return CORELEND_OBSTACLE_SYSTEM;
	/* With a flag of its own, it is not merged with its neighbour and split at each seal. */
	SYSCALL(madvise, &worker->mailbox.progress, sizeof(struct progress), MADV_RANDOM);
	error = unmap_around(kept, FROZEN_COPIES + 2);
	if (error == -EPERM)
		return CORELEND_OBSTACLE_SEALED_MAPPING;
	/* The library's data includes the channel. */
	return error || SYSCALL(mprotect, data, end - data, PROT_READ) ||
			       SYSCALL(mprotect, worker, offsetof(struct mailbox, progress),
				       PROT_READ) ?
		       CORELEND_OBSTACLE_SYSTEM :
		       CORELEND_OBSTACLE_NONE;
}

/* As it must, for each page of code that it fetches. */
static bool can_make_executable(void)
{
	return !SYSCALL(mprotect, &worker->guard, PAGE_BYTES, PROT_READ | PROT_EXEC) &&
	       !SYSCALL(mprotect, &worker->guard, PAGE_BYTES, PROT_NONE);
}

static bool catch_signals(void)
{
	static const int caught[] = { SIGSEGV, SIGBUS, SIGILL,		SIGFPE,
				      SIGTRAP, SIGSYS, ATTENTION_SIGNAL };
	const struct kernel_sigaction action = {
		.handler = worker_signal,
		.flags = SA_SIGINFO | SA_ONSTACK | KERNEL_SA_RESTORER,
		.restorer = arch_signal_return,
		.mask = ~0ULL,
	};
	const stack_t stack = { .ss_sp = worker->signal_stack,
				.ss_size = sizeof(worker->signal_stack) };

	for (size_t index = 0; index < ARRAY_SIZE(caught); index++)
		if (SYSCALL(rt_sigaction, caught[index], &action, NULL, sizeof(action.mask)))
			return false;
	return !SYSCALL(sigaltstack, &stack, NULL);
}

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, field)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define REQUIRE(value) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 1, 0), RETURN(SECCOMP_RET_TRAP)
#define ALLOW(name) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), RETURN(SECCOMP_RET_ALLOW)

/* Even the worker's own calls are limited, since the program may later drop its privileges. */
static bool trap_outside_world(void)
{
	const uint32_t pointer = offsetof(struct seccomp_data, instruction_pointer);
	const uint64_t allowed = (uintptr_t)arch_syscall_return;
	struct sock_filter filter[] = {
		LOAD(pointer),
		REQUIRE((uint32_t)allowed),
		LOAD(pointer + 4),
		REQUIRE(allowed >> 32),
		LOAD(offsetof(struct seccomp_data, nr)),
		ALLOW(mprotect),
		ALLOW(rt_sigreturn),
		ALLOW(write),
		ALLOW(lseek),
		ALLOW(pwrite64),
		ALLOW(pread64),
		ALLOW(clock_gettime),
		ALLOW(mmap),
		ALLOW(munmap),
		ALLOW(mremap),
		ALLOW(ioctl),
		ALLOW(rt_sigprocmask),
		ALLOW(futex),
		ALLOW(setitimer),
		ALLOW(arch_prctl),
		ALLOW(fallocate),
		ALLOW(restart_syscall),
		ALLOW(exit_group),
		REQUIRE(SYS_process_vm_readv),
		LOAD(offsetof(struct seccomp_data, args)),
		REQUIRE(worker_origin.program),
		RETURN(SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { ARRAY_SIZE(filter), filter };

	/* Where cpuid cannot be trapped, it answers as if the program had moved to this core. */
	SYSCALL(arch_prctl, ARCH_SET_CPUID, 0);
	return !SYSCALL(prctl, PR_SET_TSC, PR_TSC_SIGSEGV) &&
	       !SYSCALL(prctl, PR_SET_NO_NEW_PRIVS, 1) &&
	       !SYSCALL(seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program);
}

/* Yama forbids process_vm_readv() on a parent, but not reading a file that the parent opened. */
static bool reach_program(void)
{
	char byte;

	worker->state.mappings.descriptor = worker_origin.maps_file;
	worker->state.use_memory_file = !pages_fetch(&byte, (uintptr_t)&process_info, 1);
	return pages_fetch(&byte, (uintptr_t)&process_info, 1);
}

/* If an inherited filter punishes these, it is we who die of it and not the program. */
static void try_syscall_detect(void)
{
	SYSCALL(mincore, 0);
	SYSCALL(prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF);
}

static void announce(enum corelend_obstacle obstacle)
{
	struct progress *progress = &worker->mailbox.progress;

	progress->obstacle = obstacle;
	/* The set-up before the phase; pairs with the program's load in await_start(). */
	__atomic_store_n(&progress->phase, obstacle ? WORKER_ENDED : WORKER_READY,
			 __ATOMIC_RELEASE);
	SYSCALL(futex, &progress->phase, FUTEX_WAKE, 1);
	if (obstacle)
		SYSCALL(exit_group, 1);
}

static enum corelend_obstacle isolate(void)
{
	enum corelend_obstacle obstacle = detach() ? unmap_program() : CORELEND_OBSTACLE_SYSTEM;

	if (obstacle)
		return obstacle;
	if (process_info.allows_syscall_detect)
		try_syscall_detect();
	if (!can_make_executable())
		return CORELEND_OBSTACLE_NO_EXECUTE;
	if (!reach_program())
		return CORELEND_OBSTACLE_NO_ACCESS;
	return catch_signals() && trap_outside_world() ? CORELEND_OBSTACLE_NONE :
							 CORELEND_OBSTACLE_SYSTEM;
}

static _Noreturn void set_up(void)
{
	announce(isolate());
	worker_serve();
}

void worker_begin(struct worker_region *region)
{
	worker = region;
	if (SYSCALL(mprotect, &region->state, sizeof(region->state), PROT_READ | PROT_WRITE) ||
	    SYSCALL(mprotect, region->signal_stack, (char *)(region + 1) - region->signal_stack,
		    PROT_READ | PROT_WRITE))
		announce(CORELEND_OBSTACLE_SYSTEM);
	arch_switch_stack(region->own_stack + sizeof(region->own_stack), set_up);
}
