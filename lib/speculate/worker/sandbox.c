// SPDX-License-Identifier: MIT
/* Strips a fresh copy of the program of its files, its memory and its system calls. */
#include <errno.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/rseq.h>

#include "lib/speculate/shared/frozen.h"
#include "lib/speculate/worker/internal.h"
#include "lib/base/units.h"

/* The size with which glibc registers an rseq area, unless __rseq_size is greater. */
#define SMALLEST_RSEQ 32

/* The linker's names for the bounds of this library, and of its writable part. */
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char __etext[] __attribute__((visibility("hidden")));
extern const char _end[] __attribute__((visibility("hidden")));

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

static enum corelend_obstacle unmap_program(void)
{
	uintptr_t data = round_up((uintptr_t)__etext, PAGE_BYTES);
	uintptr_t end = round_up((uintptr_t)_end, PAGE_BYTES);
	struct address_range kept[FROZEN_COPIES + 2];
	long error;

	for (size_t index = 0; index < FROZEN_COPIES; index++) {
		const struct frozen_copy *copy = frozen.copies[index];

		kept[index].start = (uintptr_t)copy;
		kept[index].end = copy ? (uintptr_t)copy + copy->bytes : 0;
	}
	kept[FROZEN_COPIES] = (struct address_range){ (uintptr_t)worker, (uintptr_t)(worker + 1) };
	kept[FROZEN_COPIES + 1] = (struct address_range){ (uintptr_t)__ehdr_start, end };
	/* The kernel would go on writing to this area in the program's thread-local storage. */
	if (worker_origin.rseq_bytes &&
	    SYSCALL(rseq, worker_origin.rseq, larger(worker_origin.rseq_bytes, SMALLEST_RSEQ),
		    RSEQ_FLAG_UNREGISTER, RSEQ_SIG))
		return CORELEND_OBSTACLE_SYSTEM;
	/* With a flag of its own, it is not merged with its neighbour and split at each seal. */
	SYSCALL(madvise, &worker->mailbox.progress, sizeof(struct progress), MADV_RANDOM);
	error = isolate_memory(kept, FROZEN_COPIES + 2);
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
	const stack_t stack = { .ss_sp = worker->signal_stack,
				.ss_size = sizeof(worker->signal_stack) };
	enum corelend_obstacle obstacle = CORELEND_OBSTACLE_SYSTEM;

	if (isolate_process(worker_origin.program) && close_other_files())
		obstacle = unmap_program();
	if (obstacle)
		return obstacle;
	if (process_info.allows_syscall_detect)
		try_syscall_detect();
	if (!can_make_executable())
		return CORELEND_OBSTACLE_NO_EXECUTE;
	if (!reach_program())
		return CORELEND_OBSTACLE_NO_ACCESS;
	return isolate_signals(worker_signal, &stack, false) &&
			       isolate_system_calls(worker_origin.program, false) ?
		       CORELEND_OBSTACLE_NONE :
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
