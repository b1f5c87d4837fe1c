// SPDX-License-Identifier: MIT
#include "lib/engine/isolate.h"

#include <asm/prctl.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>

/* With four levels of page tables, and with five. */
#define USER_SPACE_END 0x7ffffffff000UL
#define LARGE_USER_SPACE_END 0xfffffffffff000UL

#define KERNEL_SA_RESTORER 0x04000000

struct kernel_sigaction {
	void (*handler)(int signal, siginfo_t *info, void *context);
	unsigned long flags;
	void (*restorer)(void);
	uint64_t mask;
};

bool isolate_process(pid_t parent)
{
	struct rlimit no_core = { 0 };
	long score = SYSCALL(open, "/proc/self/oom_score_adj", O_WRONLY);

	if (score >= 0)
		SYSCALL(write, score, "1000", 4);
	SYSCALL(prctl, PR_SET_NAME, "corelend-worker");
	SYSCALL(setrlimit, RLIMIT_CORE, &no_core);
	SYSCALL(setpgid, 0, 0);
	SYSCALL(chdir, "/");
	return !SYSCALL(prctl, PR_SET_PDEATHSIG, SIGKILL) && SYSCALL(getppid, 0) == parent;
}

long isolate_memory(const struct address_range *kept, size_t count)
{
	long error = 0;

	for (uintptr_t start = 0; !error && start < USER_SPACE_END;) {
		struct address_range next = { USER_SPACE_END, USER_SPACE_END };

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

bool isolate_signals(void (*handler)(int signal, siginfo_t *info, void *context),
		     const stack_t *stack, bool nests_traps)
{
	static const int caught[] = { SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS, SIGALRM };
	const struct kernel_sigaction action = {
		.handler = handler,
		.flags = SA_SIGINFO | SA_ONSTACK | KERNEL_SA_RESTORER |
			 (nests_traps ? SA_NODEFER : 0),
		.restorer = arch_signal_return,
		.mask = ~((uint64_t)nests_traps << (SIGTRAP - 1)),
	};

	for (size_t index = 0; index < ARRAY_SIZE(caught); index++)
		if (SYSCALL(rt_sigaction, caught[index], &action, NULL, sizeof(action.mask)))
			return false;
	return !SYSCALL(sigaltstack, stack, NULL);
}

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, field)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define REQUIRE(value) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 1, 0), RETURN(SECCOMP_RET_TRAP)
#define DECIDE(name, action) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), RETURN(action)
#define ALLOW(name) DECIDE(name, SECCOMP_RET_ALLOW)

/* Even the worker's own calls are limited, since the program may later drop its privileges. */
bool isolate_system_calls(pid_t program, bool reads_files)
{
	const uint32_t pointer = offsetof(struct seccomp_data, instruction_pointer);
	const uint64_t allowed = (uintptr_t)arch_syscall_return;
	const uint32_t for_files = reads_files ? SECCOMP_RET_ALLOW : SECCOMP_RET_TRAP;
	struct sock_filter filter[] = {
		LOAD(pointer),
		REQUIRE((uint32_t)allowed),
		LOAD(pointer + 4),
		REQUIRE(allowed >> 32),
		LOAD(offsetof(struct seccomp_data, nr)),
		ALLOW(mprotect),
		ALLOW(rt_sigreturn),
		ALLOW(write),
		ALLOW(writev),
		ALLOW(lseek),
		ALLOW(pwrite64),
		ALLOW(pread64),
		ALLOW(clock_gettime),
		ALLOW(mmap),
		ALLOW(munmap),
		ALLOW(mremap),
		ALLOW(madvise),
		ALLOW(ioctl),
		ALLOW(rt_sigprocmask),
		ALLOW(futex),
		ALLOW(setitimer),
		ALLOW(arch_prctl),
		ALLOW(fallocate),
		ALLOW(restart_syscall),
		ALLOW(exit_group),
		DECIDE(openat, for_files),
		DECIDE(read, for_files),
		DECIDE(fstat, for_files),
		DECIDE(fstatfs, for_files),
		DECIDE(close, for_files),
		REQUIRE(SYS_process_vm_readv),
		LOAD(offsetof(struct seccomp_data, args)),
		REQUIRE(program),
		RETURN(SECCOMP_RET_ALLOW),
	};
	struct sock_fprog rules = { ARRAY_SIZE(filter), filter };

	/* Where cpuid cannot be trapped, it answers as if the program had moved to this core. */
	SYSCALL(arch_prctl, ARCH_SET_CPUID, 0);
	return !SYSCALL(prctl, PR_SET_TSC, PR_TSC_SIGSEGV) &&
	       !SYSCALL(prctl, PR_SET_NO_NEW_PRIVS, 1) &&
	       !SYSCALL(seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &rules);
}
