// SPDX-License-Identifier: MIT
/*
 * A worker's life: wait for a job, run it, report, and end when its core or its program goes.
 *
 * While a call runs, whatever records its reads is sealed. The worker keeps nothing on a stack
 * across a call either: however the call ends, the worker starts again from an empty one.
 */
#include "lib/speculate/worker/internal.h"

#include <corelend/decision.h>
#include <linux/falloc.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>

#include "lib/base/decode.h"
#include "lib/base/clock.h"

/* How often a busy worker checks that it may go on: about as often as the agent decides. */
#define BUSY_CHECK_NS (10 * MILLISECOND)

/* An idle one uses no core, so it can afford to notice later. */
#define IDLE_CHECK_NS (50 * MILLISECOND)

/* How long it polls for a job before it sleeps: a few times the cost of being woken. */
#define POLL_NS (200 * MICROSECOND)

#define DIRECTION_FLAG 0x400

#define SIGNAL_BIT(signal) (1ULL << ((signal)-1))
#define CAUGHT_SIGNALS                                                                        \
	(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) | \
	 SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS) | SIGNAL_BIT(ATTENTION_SIGNAL))

struct worker_region *worker;
const size_t worker_region_bytes = sizeof(struct worker_region);
struct worker_origin worker_origin;

static void protect_state(int protection)
{
	if (SYSCALL(mprotect, &worker->mailbox.progress,
		    sizeof(struct progress) + sizeof(struct worker_state), protection))
		SYSCALL(exit_group, 1);
}

/* Returns 0 once the address space that the file was opened for is gone. */
static uint64_t program_word(const void *address)
{
	uint64_t word = 0;

	SYSCALL(pread64, worker_origin.memory_file, &word, sizeof(word), address);
	return word;
}

static void set_timer(uint64_t interval_ns)
{
	const struct timeval interval = { .tv_usec = interval_ns / MICROSECOND };
	const struct itimerval timer = { interval, interval };

	SYSCALL(setitimer, ITIMER_REAL, &timer, NULL);
}

void worker_end(void)
{
	struct mailbox *mailbox = &worker->mailbox;
	const struct timespec nap = { .tv_nsec = MILLISECOND };

	protect_state(PROT_READ | PROT_WRITE);
	worker->state.running = false;
	/* The phase before the load of the flag; pairs with worker_begin_reading(). */
	__atomic_store_n(&mailbox->progress.phase, WORKER_ENDED, __ATOMIC_SEQ_CST);
	while (__atomic_load_n(&mailbox->being_read, __ATOMIC_SEQ_CST) &&
	       program_word(&process_info.stack_end))
		SYSCALL(futex, &mailbox->being_read, FUTEX_WAIT, true, &nap);
	/* The program keeps the mailbox mapped until its next call, but may need the memory. */
	SYSCALL(fallocate, worker_origin.mailbox_file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
		offsetof(struct mailbox, slots),
		offsetof(struct mailbox, progress) - offsetof(struct mailbox, slots));
	for (;;)
		SYSCALL(exit_group, 0);
}

/* Looks through the program's eyes, and so notices its exec too. A torn word costs a restart. */
static bool may_go_on(uint64_t now)
{
	const struct corelend_decision_page *page = &worker_origin.channel->decision_page;
	uint64_t lent = program_word(&page->decision.lent_cpus.words[worker_origin.cpu / 64]);

	return (lent >> worker_origin.cpu % 64 & 1) && program_word(&page->expiry_ns) > now &&
	       !__atomic_load_n(&worker->mailbox.dismissed, __ATOMIC_RELAXED);
}

/* Returns how long that took. */
static uint64_t await_job(void)
{
	const struct timespec timeout = { .tv_nsec = IDLE_CHECK_NS };
	struct progress *progress = &worker->mailbox.progress;
	uint32_t *submitted = &worker->mailbox.submitted;
	uint64_t since = monotonic_ns_nolibc(), now;

	for (now = since;; now = monotonic_ns_nolibc()) {
		if (now - worker->state.checked_ns >= BUSY_CHECK_NS) {
			worker->state.checked_ns = now;
			if (!may_go_on(now))
				worker_end();
		}
		/* The job before its count; pairs with worker_submit(). */
		if (__atomic_load_n(submitted, __ATOMIC_ACQUIRE) != progress->finished)
			break;
		if (now - since < POLL_NS) {
			__builtin_ia32_pause();
			continue;
		}
		if (!progress->sleeping)
			set_timer(0);
		/* The flag before the kernel's load of the count; pairs with worker_submit(). */
		__atomic_store_n(&progress->sleeping, true, __ATOMIC_SEQ_CST);
		SYSCALL(futex, submitted, FUTEX_WAIT, progress->finished, &timeout);
	}
	if (progress->sleeping || !worker->state.job)
		set_timer(BUSY_CHECK_NS);
	__atomic_store_n(&progress->sleeping, false, __ATOMIC_RELAXED);
	return now - since;
}

static _Noreturn void finish_job(void)
{
	struct progress *progress = &worker->mailbox.progress;
	struct worker_state *state = &worker->state;

	state->running = false;
	state->failure = worker->scratch.failure;
	state->report->failure = state->failure;
	state->report->heap_bytes = heap_used();
	state->report->stack_start = state->stack_start;
	state->report->output_bytes = output_length();
	state->report->busy_ns = monotonic_ns_nolibc() - progress->started_ns;
	byte_track_report();
	if (!pages_report() || !output_write(&worker->mailbox.slots[state->slot].report,
					     state->report, sizeof(*state->report)))
		worker_end();
	/* The report and the job slot before the count; pairs with worker_has_finished(). */
	__atomic_store_n(&progress->finished, progress->started, __ATOMIC_RELEASE);
	heap_tidy();
	pages_tidy();
	worker_serve();
}

static _Noreturn void unseal_and_finish(void)
{
	protect_state(PROT_READ | PROT_WRITE);
	finish_job();
}

static _Noreturn void continue_on_own_stack(void (*function)(void))
{
	arch_switch_stack(worker->own_stack + sizeof(worker->own_stack), function);
}

void worker_end_call(enum corelend_failure failure)
{
	worker->scratch.failure = failure;
	continue_on_own_stack(unseal_and_finish);
}

static bool cancelled(void)
{
	return __atomic_load_n(&worker->state.job->cancelled, __ATOMIC_RELAXED);
}

static uint64_t awaited_until_ns(void)
{
	return __atomic_load_n(&worker->state.job->awaited_until_ns, __ATOMIC_RELAXED);
}

static _Noreturn void begin_call(void);

static _Noreturn void call_returned(void)
{
	struct call_scratch *scratch = &worker->scratch;
	struct result result = { .mode = processor_read_mode(&process_info.processor),
				 .pages = worker->state.pages.count,
				 .progress = scratch->progress };

	if (scratch->depth)
		worker_end_call(CORELEND_FAILURE_JUMP);
	/* The commit goes on using the program's thread-local data. */
	if (result.mode.uncopied || result.mode.fs_base != worker->state.job->mode.fs_base)
		worker_end_call(CORELEND_FAILURE_PROCESSOR_MODE);
	output_result(&result);
	/* A further call could change a kept block unobserved. */
	if (++scratch->call >= worker->state.job->count || scratch->heap.reserved.live ||
	    awaited_until_ns())
		worker_end_call(CORELEND_FAILURE_NONE);
	byte_track_advance();
	begin_call();
}

static void begin_call(void)
{
	const struct predicted_call *call = &worker->state.job->calls[worker->scratch.call];

	worker->scratch.depth = 0;
	worker->scratch.progress = 0;
	worker->scratch.action_bytes = 0;
	heap_empty();
	call_on_stack(call->args, 0, call->function, call->stack - OUTERMOST_CALL_DEPTH);
	continue_on_own_stack(call_returned);
}

static void take_job(void)
{
	struct progress *progress = &worker->mailbox.progress;
	struct worker_state *state = &worker->state;

	for (;;) {
		uint64_t idle_ns = await_job();

		state->slot = worker->mailbox.queue[progress->finished % JOB_SLOTS];
		state->job = &worker->mailbox.jobs[state->slot];
		state->report = &progress->report;
		state->warming_up = state->job->warmup;
		state->jobs++;
		state->report->idle_ns = idle_ns;
		state->report->used_warmup = false;
		__atomic_store_n(&progress->started_ns, monotonic_ns_nolibc(), __ATOMIC_RELAXED);
		__atomic_store_n(&progress->started, next_job(progress->finished),
				 __ATOMIC_RELAXED);
		if (!cancelled())
			return;
		/* Our reads of the job before its reuse; pairs with worker_has_finished(). */
		__atomic_store_n(&progress->finished, progress->started, __ATOMIC_RELEASE);
	}
}

void worker_serve(void)
{
	const uint64_t blocked = ~CAUGHT_SIGNALS;
	struct worker_state *state = &worker->state;

	take_job();
	worker->scratch.call = 0;
	stack_leave();
	if (!output_prepare() || !byte_track_prepare() || !stack_prepare())
		worker_end();
	heap_prepare();
	pages_prepare();
	state->running = true;
	protect_state(PROT_READ);
	/* A call that failed left its signal handler without returning. */
	SYSCALL(rt_sigprocmask, SIG_SETMASK, &blocked, NULL, sizeof(blocked));
	processor_write_mode(&process_info.processor, &state->job->mode);
	if (processor_has_uncopied_state(&process_info.processor))
		worker_end();
	begin_call();
}

/*
 * A string store, as corelend_scratch() and a large memset() make, says how much it will overwrite.
 * What the job's first call has not yet touched of that range is no input. Returns whether
 * that has opened the page of @address.
 */
static bool blank_ahead(uintptr_t address, const greg_t *registers)
{
	uintptr_t start = registers[REG_RDI], end;
	size_t width = decode_fill((const uint8_t *)registers[REG_RIP]);
	bool opened;

	if (!width || !output_is_empty() || (registers[REG_EFL] & DIRECTION_FLAG) ||
	    (size_t)registers[REG_RCX] > MOST_PAGES * PAGE_BYTES / width)
		return false;
	end = start + registers[REG_RCX] * width;
	opened = byte_track_blank(start, end, address);
	return pages_blank(start, end, address) || opened;
}

static enum corelend_failure handle_fault(const siginfo_t *info, ucontext_t *context)
{
	const greg_t *registers = context->uc_mcontext.gregs;
	uintptr_t address = (uintptr_t)info->si_addr;
	bool store = registers[REG_ERR] & FAULT_WAS_STORE;
	int watched = byte_track_index(address);
	enum corelend_failure failure;

	if (info->si_code != SEGV_MAPERR && info->si_code != SEGV_ACCERR)
		return CORELEND_FAILURE_INSTRUCTION;
	if (page_of(address) == UNREADABLE_FRAME)
		return CORELEND_FAILURE_JUMP;
	/* To decode patched code. The call gets its own rights back when the handler returns. */
	if (process_info.processor.has_keys)
		processor_write_key_rights(0);
	if (watched >= 0 && byte_track_emulate(watched, address, context))
		return CORELEND_FAILURE_NONE;
	protect_state(PROT_READ | PROT_WRITE);
	if (stack_holds(address))
		failure = stack_fault(address, registers[REG_RSP]);
	else if (address - worker->state.heap_reserve < worker->state.heap_reserve_bytes)
		failure = heap_fault();
	else if (store && blank_ahead(address, registers))
		failure = CORELEND_FAILURE_NONE;
	else if (watched >= 0)
		failure = byte_track_fault(watched, address, context);
	else
		failure = pages_fault(address, store);
	protect_state(PROT_READ);
	return failure;
}

static enum corelend_failure check_job(uint64_t now)
{
	if (!may_go_on(now))
		worker_end();
	/* The calls that are done should not wait for one that may never be. */
	if (cancelled() || (worker->scratch.call && awaited_until_ns() && now > awaited_until_ns()))
		return CORELEND_FAILURE_CANCELLED;
	return now - worker->mailbox.progress.started_ns > worker->state.job->limit_ns ?
		       CORELEND_FAILURE_LATE :
		       CORELEND_FAILURE_NONE;
}

static enum corelend_failure handle_signal(int signal, const siginfo_t *info, ucontext_t *context)
{
	switch (signal) {
	case ATTENTION_SIGNAL:
		return check_job(monotonic_ns_nolibc());
	case SIGSEGV:
		return handle_fault(info, context);
	case SIGTRAP:
		return info->si_code == TRAP_TRACE && byte_track_step_done(context) ?
			       CORELEND_FAILURE_NONE :
			       CORELEND_FAILURE_INSTRUCTION;
	case SIGSYS:
		protect_state(PROT_READ | PROT_WRITE);
		worker->state.report->system_call = info->si_syscall;
		return CORELEND_FAILURE_SYSTEM_CALL;
	default:
		return CORELEND_FAILURE_FAULT;
	}
}

void worker_signal(int signal, siginfo_t *info, void *context)
{
	enum corelend_failure failure;

	if (!worker->state.running) {
		if (signal != ATTENTION_SIGNAL)
			worker_end();
		return;
	}
	failure = handle_signal(signal, info, context);
	if (failure)
		worker_end_call(failure);
}
