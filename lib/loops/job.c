// SPDX-License-Identifier: MIT
/*
 * A job can end at any instruction, and the program goes on from there. So whatever a worker may
 * not do, such as a system call, or cannot do, such as divide by zero, is left for the program to
 * do at the same point.
 */
#include <linux/audit.h>
#include <linux/futex.h>

#include "lib/base/clock.h"
#include "lib/loops/worker.h"

#define BREAKPOINT_TRAP 3
#define PROTECTION_TRAP 13 /* also of rdtsc and cpuid, here */
#define PAGE_FAULT_TRAP 14
#define SYSCALL_BYTES 2

/* In the bytes of an XSAVE area that the processor leaves to software. */
#define FRAME_WORDS 464
#define XSAVE_HEADER 512

static struct corelend_loop_control *control(void)
{
	return (struct corelend_loop_control *)worker->shared.control;
}

/* Without the end mark. */
static size_t xsave_bytes(const ucontext_t *context)
{
	const char *xsave = (const char *)context->uc_mcontext.fpregs;

	return ((const struct _fpx_sw_bytes *)(xsave + FRAME_WORDS))->xstate_size;
}

static void save_machine(struct corelend_machine *machine, const ucontext_t *context)
{
	copy_bytes(machine->registers, context->uc_mcontext.gregs, sizeof(gregset_t));
	copy_bytes(machine->xsave, context->uc_mcontext.fpregs,
		   xsave_bytes(context) + FP_XSTATE_MAGIC2_SIZE);
}

static void load_machine(ucontext_t *context, const struct corelend_machine *machine)
{
	char *xsave = (char *)context->uc_mcontext.fpregs;

	copy_bytes(context->uc_mcontext.gregs, machine->registers, (REG_EFL + 1) * sizeof(greg_t));
	copy_bytes(xsave, machine->xsave, FRAME_WORDS);
	copy_bytes(xsave + XSAVE_HEADER, machine->xsave + XSAVE_HEADER,
		   xsave_bytes(context) - XSAVE_HEADER);
}

static void await(__u32 *word, uint32_t number)
{
	/* Pairs with the runner's store, after those of the job or the request. */
	for (uint32_t seen; (seen = __atomic_load_n(word, __ATOMIC_ACQUIRE)) != number;)
		SYSCALL(futex, word, FUTEX_WAIT, seen);
}

static void count_until(ucontext_t *context, uint64_t hits)
{
	control()->counters[worker->shared.job.slot].limit = hits;
	context->uc_mcontext.gregs[REG_RIP] = worker->shared.code + CORELEND_LOOP_PASS;
}

static bool begin_job(ucontext_t *context)
{
	const struct corelend_loop_job *job = &worker->shared.job;
	struct corelend_loop_answer *answer = &worker->shared.answer;

	await(&worker->shared.submitted, ++worker->number);
	answer->is_valid = false;
	answer->conflict_count = answer->reused_count = 0;
	fill_bytes(control()->counters, 0, sizeof(control()->counters));
	control()->counters[job->slot].hits = job->start.hits;
	control()->on_limit = (uintptr_t)worker_trap;
	load_machine(context, &job->start.machine);
	count_until(context, job->snapshot_hits);
	__asm__ volatile("wrfsbase %0; wrgsbase %1" : : "r"(job->fs_base), "r"(job->gs_base));
	return pages_begin_job();
}

static void take_snapshot(ucontext_t *context)
{
	const struct corelend_loop_job *job = &worker->shared.job;
	uintptr_t pointer = context->uc_mcontext.gregs[REG_RSP];
	uintptr_t red_zone = pointer + CORELEND_LOOP_RED_ZONE;

	worker->dead[0] = (struct address_range){ job->stack.start, pointer };
	worker->dead[1] = (struct address_range){
		red_zone, job->dead_red_zone ? pointer + CORELEND_LOOP_STUB_STACK : red_zone
	};
	save_machine(&worker->shared.answer.snapshot, context);
	/* The snapshot before the flag; pairs with the runner's load. */
	__atomic_store_n(&worker->shared.answer.has_snapshot, true, __ATOMIC_RELEASE);
	worker->snapshot_ns = monotonic_ns_nolibc();
	pages_take_snapshot();
	count_until(context, job->end_hits);
}

/* rt_sigreturn() restores neither the segments nor their bases. */
static bool has_same_segments(const ucontext_t *context)
{
	uint64_t fs_base, gs_base;

	__asm__ volatile("rdfsbase %0; rdgsbase %1" : "=r"(fs_base), "=r"(gs_base));
	return fs_base == worker->shared.job.fs_base && gs_base == worker->shared.job.gs_base &&
	       context->uc_mcontext.gregs[REG_CSGSFS] ==
		       worker->shared.answer.snapshot.registers[REG_CSGSFS];
}

static void end_job(const ucontext_t *context, enum corelend_loop_ending ending)
{
	struct corelend_loop_worker *shared = &worker->shared;
	struct corelend_loop_answer *answer = &shared->answer;

	exits_unmark();
	if (answer->has_snapshot) {
		answer->hits = control()->counters[shared->job.slot].hits;
		answer->busy_ns = monotonic_ns_nolibc() - worker->snapshot_ns;
		save_machine(&shared->commit.machine, context);
		if (!has_same_segments(context) || !changes_describe())
			ending = CORELEND_ENDING_UNUSABLE;
	}
	answer->ending = ending;
	await(&shared->requested, worker->number);
	if (shared->checks && answer->has_snapshot && ending != CORELEND_ENDING_UNUSABLE)
		check_pages();
	else
		pages_keep_unchecked();
	/* The answer before its number; pairs with the runner's load. */
	__atomic_store_n(&shared->answered, worker->number, __ATOMIC_RELEASE);
	SYSCALL(futex, &shared->answered, FUTEX_WAKE, 1);
}

static bool is_requested(void)
{
	return __atomic_load_n(&worker->shared.requested, __ATOMIC_RELAXED) == worker->number;
}

/* Returns false if the job goes on. Otherwise leaves @context where the program is to go on. */
static bool ends_job(int signal, const siginfo_t *info, ucontext_t *context,
		     enum corelend_loop_ending *ending)
{
	greg_t *registers = context->uc_mcontext.gregs;

	*ending = CORELEND_ENDING_ASKED;
	if (registers[REG_RIP] == (greg_t)worker_trap) {
		registers[REG_RIP] = worker->shared.code + CORELEND_LOOP_AT_LIMIT;
		if (worker->shared.answer.has_snapshot)
			return true;
		take_snapshot(context);
		return is_requested();
	}
	/* It may have been meant for a job that had ended by itself. */
	if (info->si_code <= 0)
		return is_requested();
	if (signal == SIGSYS && info->si_arch == AUDIT_ARCH_X86_64 &&
	    (greg_t)info->si_call_addr == registers[REG_RIP]) {
		registers[REG_RIP] -= SYSCALL_BYTES;
		worker->shared.answer.system_call = info->si_syscall;
		*ending = CORELEND_ENDING_SYSTEM_CALL;
	} else if (signal == SIGSEGV && registers[REG_TRAPNO] == PAGE_FAULT_TRAP) {
		*ending = pages_fault((uintptr_t)info->si_addr, registers[REG_ERR]);
		return *ending != CORELEND_ENDING_ASKED;
	} else if (signal == SIGTRAP && registers[REG_TRAPNO] == BREAKPOINT_TRAP &&
		   exits_have(registers[REG_RIP] - 1)) {
		registers[REG_RIP]--;
		*ending = CORELEND_ENDING_EXIT;
	} else if (signal == SIGSYS || signal == SIGTRAP ||
		   (signal == SIGSEGV && registers[REG_TRAPNO] != PROTECTION_TRAP)) {
		/* These have passed their instruction. */
		*ending = CORELEND_ENDING_UNUSABLE;
	} else {
		*ending = signal == SIGSEGV ? CORELEND_ENDING_UNTRACKED : CORELEND_ENDING_FAULT;
	}
	return true;
}

void job_signal(int signal, siginfo_t *info, void *context)
{
	enum corelend_loop_ending ending;

	if (xsave_bytes(context) + FP_XSTATE_MAGIC2_SIZE > CORELEND_XSAVE_BYTES)
		SYSCALL(exit_group, 1);
	if (worker->number) {
		if (!ends_job(signal, info, context, &ending))
			return;
		end_job(context, ending);
	} else if (signal != SIGILL) {
		return;
	}
	while (!begin_job(context) || is_requested())
		end_job(context, CORELEND_ENDING_ASKED);
}
