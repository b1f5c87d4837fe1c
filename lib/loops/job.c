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

#define PROTECTION_TRAP 13 /* also of rdtsc and cpuid, here */
#define PAGE_FAULT_TRAP 14
#define SYSCALL_BYTES 2
#define TRAP_FLAG 0x100
#define MXCSR_FLAGS 0x3f

/* The linker's names for the bounds of the worker's own code. */
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char _etext[] __attribute__((visibility("hidden")));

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

static struct corelend_loop_counter *counter(void)
{
	return &control()->counters[worker->shared.job.slot];
}

static void count_until(ucontext_t *context, uint64_t hits)
{
	counter()->limit = hits;
	context->uc_mcontext.gregs[REG_RIP] = hits == counter()->hits ?
						      (uintptr_t)worker_trap :
						      worker->shared.code + CORELEND_LOOP_PASS;
}

static bool begin_job(ucontext_t *context)
{
	const struct corelend_loop_job *job = &worker->shared.job;
	struct corelend_loop_answer *answer = &worker->shared.answer;

	await(&worker->shared.submitted, ++worker->number);
	answer->is_valid = answer->has_allocated = answer->has_calls = false;
	answer->has_met_failure = false;
	answer->stack_stream = 0;
	worker->is_spoilt = false;
	worker->function_depth = 0;
	answer->conflict_count = answer->reused_count = 0;
	fill_bytes(control()->counters, 0, sizeof(control()->counters));
	counter()->hits = job->start.hits;
	control()->on_limit = (uintptr_t)worker_trap;
	load_machine(context, &job->start.machine);
	count_until(context, job->bridge_hits ?: job->snapshot_hits);
	__asm__ volatile("wrfsbase %0; wrgsbase %1" : : "r"(job->fs_base), "r"(job->gs_base));
	bytes_begin_job();
	heap_begin_job();
	totals_begin_job();
	system_calls_begin_job();
	if (!pages_begin_job() || !overlay_install())
		return false;
	streams_begin_job();
	return true;
}

/*
 * A warm-up may compute with anything, so the floating-point flags that it has raised do not count.
 * Returns whether there were any.
 */
static bool restore_flags(ucontext_t *context)
{
	const struct _libc_fpstate *start = (const void *)worker->shared.job.start.machine.xsave;
	struct _libc_fpstate *now = context->uc_mcontext.fpregs;
	uint32_t raised = (now->mxcsr ^ start->mxcsr) & MXCSR_FLAGS;

	now->mxcsr ^= raised;
	return raised;
}

static void take_snapshot(ucontext_t *context)
{
	const struct corelend_loop_job *job = &worker->shared.job;
	uintptr_t pointer = context->uc_mcontext.gregs[REG_RSP];
	uintptr_t red_zone = pointer + CORELEND_LOOP_RED_ZONE;

	worker->dead.parts[0] = (struct address_range){ job->stack.start, pointer };
	worker->dead.parts[1] = (struct address_range){
		red_zone, job->dead_red_zone ? pointer + CORELEND_LOOP_STUB_STACK : red_zone
	};
	restore_flags(context);
	save_machine(&worker->shared.answer.snapshot, context);
	/* The snapshot before the flag; pairs with the runner's load. */
	__atomic_store_n(&worker->shared.answer.has_snapshot, true, __ATOMIC_RELEASE);
	worker->shared.answer.snapshot_ns = monotonic_ns_nolibc();
	worker->is_spoilt |= !heap_take_snapshot();
	pages_take_snapshot();
	bytes_take_snapshot();
	system_calls_take_snapshot();
	calls_begin();
	worker->is_spoilt |= !totals_take_snapshot();
	streams_prepare();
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

/* What a job changes is known only after the check if it has totals. */
static void end_job(const ucontext_t *context, enum corelend_loop_ending ending)
{
	struct corelend_loop_worker *shared = &worker->shared;
	struct corelend_loop_answer *answer = &shared->answer;
	bool is_described = !shared->job.placeholder;

	if (answer->has_snapshot) {
		answer->hits = counter()->hits;
		answer->update_bytes = shared->totals.cursor - (uintptr_t)worker->updates;
		answer->busy_ns = monotonic_ns_nolibc() - answer->snapshot_ns;
		save_machine(&shared->commit.machine, context);
		if (worker->is_spoilt || !has_same_segments(context) || !streams_are_unchanged() ||
		    (is_described && !changes_describe()))
			ending = CORELEND_ENDING_UNUSABLE;
	}
	/* Pairs with the load of a runner that looks for jobs which have ended. */
	__atomic_store_n(&answer->ending, ending, __ATOMIC_RELEASE);
	await(&shared->requested, worker->number);
	if (shared->checks && answer->has_snapshot && ending != CORELEND_ENDING_UNUSABLE &&
	    totals_fetch())
		check_pages();
	else
		pages_keep_unchecked();
	if (answer->is_valid && !is_described)
		answer->is_valid = totals_replay() && changes_describe();
	/* The answer before its number; pairs with the runner's load. */
	__atomic_store_n(&shared->answered, worker->number, __ATOMIC_RELEASE);
	SYSCALL(futex, &shared->answered, FUTEX_WAKE, 1);
}

static bool is_own_code(uintptr_t address)
{
	return address >= (uintptr_t)__ehdr_start && address < (uintptr_t)_etext;
}

static bool is_in_worker(uintptr_t address)
{
	return worker->function_depth || is_own_code(address);
}

/* Returns whether the job ends. */
static bool reach_limit(ucontext_t *context)
{
	const struct corelend_loop_job *job = &worker->shared.job;

	context->uc_mcontext.gregs[REG_RIP] = worker->shared.code + CORELEND_LOOP_AT_LIMIT;
	if (has_snapshot())
		return true;
	if (counter()->hits == job->snapshot_hits) {
		take_snapshot(context);
	} else {
		worker->is_spoilt |= !heap_use(job->bridge_reserve);
		count_until(context, job->snapshot_hits);
	}
	return is_requested();
}

/*
 * Returns whether it can stop here. If not, it is stepped to where it can. A function of the
 * worker's looks for a request by itself, since it may be in the middle of opening a page.
 */
static bool try_to_stop(ucontext_t *context)
{
	greg_t *registers = context->uc_mcontext.gregs;

	if (worker->function_depth && is_own_code(registers[REG_RIP]))
		return false;
	if (!has_snapshot() || !worker->shared.checks ||
	    (!is_in_worker(registers[REG_RIP]) && overlay_can_leave(context)))
		return true;
	if (!worker->function_depth)
		registers[REG_EFL] |= TRAP_FLAG;
	return false;
}

/* Returns whether the job ends. */
static bool meet_trap(ucontext_t *context, enum corelend_loop_ending *ending)
{
	greg_t *registers = context->uc_mcontext.gregs;
	const struct corelend_overlay_point *point = overlay_point(registers[REG_RIP]);

	if (registers[REG_RIP] == (greg_t)worker_trap)
		return reach_limit(context);
	if (registers[REG_RIP] == (greg_t)function_stop) {
		registers[REG_RIP] = registers[REG_R11];
		*ending = worker->function_ending;
		return true;
	}
	/* A jump has led into the middle of some instructions that were replaced. */
	if (!point && overlay_entry(registers[REG_RIP]) != (uintptr_t)registers[REG_RIP]) {
		registers[REG_RIP] = overlay_entry(registers[REG_RIP]);
		return false;
	}
	if (point && point->kind == CORELEND_POINT_UNMOVED && fault_move_page(context, point))
		return false;
	/* The update of a total traps once a flag has changed. */
	if (point && point->kind == CORELEND_POINT_SAVED && !has_snapshot() &&
	    restore_flags(context) && overlay_leave(context)) {
		registers[REG_RIP] = overlay_entry(registers[REG_RIP]);
		return false;
	}
	*ending = !point			     ? CORELEND_ENDING_FAULT :
		  point->kind == CORELEND_POINT_EXIT ? CORELEND_ENDING_EXIT :
						       CORELEND_ENDING_UNTRACKED;
	return true;
}

/* The same. */
static bool meet_system_call(const siginfo_t *info, greg_t *registers,
			     enum corelend_loop_ending *ending)
{
	enum verdict verdict = system_call(info->si_syscall, registers);

	if (verdict == VERDICT_DONE || verdict == VERDICT_DONE_LAST)
		return verdict == VERDICT_DONE_LAST;
	registers[REG_RIP] -= SYSCALL_BYTES;
	worker->shared.answer.system_call = info->si_syscall;
	*ending = verdict == VERDICT_REFUSED ? worker->function_ending :
					       CORELEND_ENDING_SYSTEM_CALL;
	return true;
}

/* Returns false if the job goes on. */
static bool ends_job(int signal, const siginfo_t *info, ucontext_t *context,
		     enum corelend_loop_ending *ending)
{
	greg_t *registers = context->uc_mcontext.gregs;

	*ending = CORELEND_ENDING_ASKED;
	/* It may have been meant for a job that had ended by itself. */
	if (info->si_code <= 0 || (signal == SIGTRAP && info->si_code == TRAP_TRACE)) {
		if (!is_requested() && info->si_code <= 0)
			return false;
		registers[REG_EFL] &= ~TRAP_FLAG;
		worker->is_spoilt |= !is_requested();
		return try_to_stop(context);
	}
	if (signal == SIGILL)
		return meet_trap(context, ending);
	if (signal == SIGSYS && info->si_arch == AUDIT_ARCH_X86_64 &&
	    (greg_t)info->si_call_addr == registers[REG_RIP])
		return meet_system_call(info, registers, ending);
	if (signal == SIGSEGV && registers[REG_TRAPNO] == PAGE_FAULT_TRAP) {
		*ending = fault_handle(context, (uintptr_t)info->si_addr);
		return *ending != CORELEND_ENDING_ASKED;
	}
	/* These have passed their instruction. */
	if (signal == SIGSYS || signal == SIGTRAP ||
	    (signal == SIGSEGV && registers[REG_TRAPNO] != PROTECTION_TRAP))
		*ending = CORELEND_ENDING_UNUSABLE;
	else
		*ending = signal == SIGSEGV ? CORELEND_ENDING_UNTRACKED : CORELEND_ENDING_FAULT;
	return true;
}

/* Leaves @context where the program is to go on. False if it cannot. */
static bool leave_job(ucontext_t *context)
{
	greg_t *registers = context->uc_mcontext.gregs;

	registers[REG_EFL] &= ~TRAP_FLAG;
	return overlay_leave(context) && !is_in_worker(registers[REG_RIP]) &&
	       overlay_is_stoppable(registers[REG_RIP]);
}

static bool has_interrupted_handler(const ucontext_t *context)
{
	return context->uc_mcontext.gregs[REG_RSP] - (uintptr_t)worker->signal_stack <
	       sizeof(worker->signal_stack);
}

void job_signal(int signal, siginfo_t *info, void *context)
{
	enum corelend_loop_ending ending;

	if (signal == SIGTRAP && has_interrupted_handler(context)) {
		worker->watchpoint_hits++;
		return;
	}
	if (xsave_bytes(context) + FP_XSTATE_MAGIC2_SIZE > CORELEND_XSAVE_BYTES)
		SYSCALL(exit_group, 1);
	if (worker->number) {
		if (!ends_job(signal, info, context, &ending))
			return;
		end_job(context, leave_job(context) ? ending : CORELEND_ENDING_UNUSABLE);
	} else if (signal != SIGILL) {
		return;
	}
	while (!begin_job(context) || is_requested())
		end_job(context, CORELEND_ENDING_ASKED);
}
