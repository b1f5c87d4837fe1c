// SPDX-License-Identifier: MIT
/*
 * A worker's life: wait for a job, run it, report, and end when its core or its program goes.
 *
 * While a call runs, whatever records its reads is sealed. The worker keeps nothing on a stack
 * across a call either: however the call ends, the worker starts again from an empty one.
 */
#include "lib/speculate/worker.h"

#include <corelend/decision.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>

/* How often a busy worker checks that it may go on: about as often as the agent decides. */
#define BUSY_CHECK_NS (10 * MILLISECOND)

/* An idle one uses no core, so it can afford to notice later. */
#define IDLE_CHECK_NS (50 * MILLISECOND)

/* How long it polls for a job before it sleeps: a few times the cost of being woken. */
#define POLL_NS (200 * MICROSECOND)

#define SIGNAL_BIT(signal) (1ULL << ((signal)-1))
#define CAUGHT_SIGNALS                                                                        \
	(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) | \
	 SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS) | SIGNAL_BIT(ATTENTION_SIGNAL))

struct worker_region *worker;
struct worker_origin worker_origin;

static uint64_t now_ns(void)
{
	struct timespec now = { 0 };

	SYSCALL(clock_gettime, CLOCK_MONOTONIC, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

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

/* Reads fields 32 and 34 of /proc/PID/stat, which are the blocked and the caught signals. */
static bool program_heeds_children(void)
{
	char *text = (char *)worker->fetched;
	uint64_t signals = 0, number = 0;
	long length = SYSCALL(pread64, worker_origin.status_file, text, PAGE_BYTES, 0), at,
	     field = 1;

	for (at = length; at > 0 && text[at - 1] != ')'; at--)
		;
	for (; at < length; at++) {
		if (text[at] != ' ') {
			number = number * 10 + text[at] - '0';
			continue;
		}
		field++;
		signals |= field == 32 || field == 34 ? number : 0;
		number = 0;
	}
	return signals & SIGNAL_BIT(SIGCHLD);
}

static void set_timer(uint64_t interval_ns)
{
	const struct timeval interval = { .tv_usec = interval_ns / MICROSECOND };
	const struct itimerval timer = { interval, interval };

	SYSCALL(setitimer, ITIMER_REAL, &timer, NULL);
}

void worker_end(void)
{
	const struct timespec pause = { .tv_sec = 1 };

	protect_state(PROT_READ | PROT_WRITE);
	worker->state.running = false;
	__atomic_store_n(&worker->mailbox.progress.phase, WORKER_ENDED, __ATOMIC_RELAXED);
	set_timer(0);
	/*
	 * After an exec the kernel reports our end with SIGCHLD after all. If the new program would
	 * notice that, we give up our memory and wait to die with it instead.
	 */
	if (!program_word(&host.stack_end)) {
		pages_close_range(0, UINTPTR_MAX);
		SYSCALL(ftruncate, worker_origin.mailbox_file, 0);
		SYSCALL(munmap, &worker->scratch, (char *)(worker + 1) - (char *)&worker->scratch);
		while (SYSCALL(getppid, 0) == worker_origin.program && program_heeds_children())
			SYSCALL(nanosleep, &pause, NULL);
	}
	for (;;)
		SYSCALL(exit_group, 0);
}

/* Looks through the program's eyes, and so notices its exec too. A torn word costs a restart. */
static bool may_go_on(uint64_t now)
{
	const struct corelend_decision_page *page = &worker_origin.channel->decision_page;
	uint64_t lent = program_word(&page->decision.lent_cpus.words[worker_origin.cpu / 64]);

	return (lent >> worker_origin.cpu % 64 & 1) && program_word(&page->expiry_ns) > now;
}

static void await_job(void)
{
	const struct timespec timeout = { .tv_nsec = IDLE_CHECK_NS };
	struct progress *progress = &worker->mailbox.progress;
	uint32_t *submitted = &worker->mailbox.submitted;
	uint64_t since = now_ns();

	for (uint64_t now = since;; now = now_ns()) {
		if (now - worker->state.checked_ns >= BUSY_CHECK_NS) {
			worker->state.checked_ns = now;
			if (!may_go_on(now))
				worker_end();
		}
		/* The job before its count; pairs with crew_submit(). */
		if (__atomic_load_n(submitted, __ATOMIC_ACQUIRE) != progress->finished)
			break;
		if (now - since < POLL_NS) {
			__builtin_ia32_pause();
			continue;
		}
		if (!progress->sleeping)
			set_timer(0);
		/* The flag before the kernel's load of the count; pairs with crew_submit(). */
		__atomic_store_n(&progress->sleeping, true, __ATOMIC_SEQ_CST);
		SYSCALL(futex, submitted, FUTEX_WAIT, progress->finished, &timeout);
	}
	if (progress->sleeping || !worker->state.job)
		set_timer(BUSY_CHECK_NS);
	__atomic_store_n(&progress->sleeping, false, __ATOMIC_RELAXED);
}

bool worker_write_mailbox(const void *place, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		long written = SYSCALL(pwrite64, worker_origin.mailbox_file, (char *)data + done,
				       size - done, (char *)place - (char *)worker + done);

		if (written <= 0)
			return false;
		done += written;
	}
	return true;
}

bool worker_output(const void *data, size_t size)
{
	struct worker_state *state = &worker->state;
	const char *place = worker->mailbox.lanes[state->lane].output + state->output_used;

	if (size > OUTPUT_BYTES - state->output_used)
		return false;
	state->output_used += size;
	return worker_write_mailbox(place, data, size);
}

static enum corelend_failure write_results(void)
{
	const struct call_scratch *scratch = &worker->scratch;
	enum corelend_failure failure;

	if (scratch->depth)
		return CORELEND_FAILURE_JUMP;
	if (!watched_report() || !pages_report())
		return CORELEND_FAILURE_TOO_LARGE;
	failure = heap_report();
	if (failure)
		return failure;
	worker->state.report->action_bytes = scratch->action_bytes;
	return worker_output(scratch->actions, scratch->action_bytes) ? CORELEND_FAILURE_NONE :
									CORELEND_FAILURE_TOO_LARGE;
}

static _Noreturn void finish_job(void)
{
	struct progress *progress = &worker->mailbox.progress;
	struct worker_state *state = &worker->state;

	state->output_used = 0;
	state->report->failure = state->failure ?: write_results();
	/* The report and the lane before the count; pairs with crew_finished(). */
	__atomic_store_n(&progress->finished, progress->started, __ATOMIC_RELEASE);
	heap_tidy();
	pages_tidy();
	worker_serve();
}

void worker_end_call(enum corelend_failure failure)
{
	struct processor_mode mode = read_processor_mode(host.has_keys);

	protect_state(PROT_READ | PROT_WRITE);
	worker->state.running = false;
	worker->state.failure = failure;
	worker->state.report->mode = mode;
	machine_switch_stack(worker->own_stack + sizeof(worker->own_stack), finish_job);
}

static bool cancelled(void)
{
	return __atomic_load_n(&worker->state.job->cancelled, __ATOMIC_RELAXED);
}

static _Noreturn void run_call(void)
{
	const uint64_t blocked = ~CAUGHT_SIGNALS;
	const struct job *job = worker->state.job;

	worker->state.running = true;
	protect_state(PROT_READ);
	/* A call that failed left its signal handler without returning. */
	SYSCALL(rt_sigprocmask, SIG_SETMASK, &blocked, NULL, sizeof(blocked));
	write_processor_mode(job->mode, host.has_keys);
	job->function(job->args);
	worker_end_call(CORELEND_FAILURE_NONE);
}

void worker_serve(void)
{
	struct progress *progress = &worker->mailbox.progress;
	struct worker_state *state = &worker->state;

	for (;;) {
		await_job();
		state->lane = progress->finished % LANES;
		state->job = &worker->mailbox.jobs[state->lane];
		state->report = &progress->reports[state->lane];
		__atomic_store_n(&progress->started, next_job(progress->finished),
				 __ATOMIC_RELAXED);
		if (!cancelled())
			break;
		/* Our reads of the job before its reuse; pairs with crew_finished(). */
		__atomic_store_n(&progress->finished, progress->started, __ATOMIC_RELEASE);
	}
	state->started_ns = now_ns();
	worker->scratch.depth = 0;
	worker->scratch.action_bytes = 0;
	if (!watched_prepare() || !heap_prepare())
		worker_end();
	pages_prepare();
	machine_switch_stack(worker->call_stack + sizeof(worker->call_stack), run_call);
}

static enum corelend_failure handle_fault(const siginfo_t *info, ucontext_t *context)
{
	uintptr_t address = (uintptr_t)info->si_addr;
	enum corelend_failure failure;
	int watched;

	if (info->si_code != SEGV_MAPERR && info->si_code != SEGV_ACCERR)
		return CORELEND_FAILURE_INSTRUCTION;
	protect_state(PROT_READ | PROT_WRITE);
	watched = watched_index(address);
	failure = watched < 0 ? pages_fault(address) : watched_fault(watched, address, context);
	protect_state(PROT_READ);
	return failure;
}

static enum corelend_failure check_job(uint64_t now)
{
	if (!may_go_on(now))
		worker_end();
	if (cancelled())
		return CORELEND_FAILURE_CANCELLED;
	return now - worker->state.started_ns > worker->state.job->limit_ns ?
		       CORELEND_FAILURE_LATE :
		       CORELEND_FAILURE_NONE;
}

static enum corelend_failure handle_signal(int signal, const siginfo_t *info, ucontext_t *context)
{
	switch (signal) {
	case ATTENTION_SIGNAL:
		return check_job(now_ns());
	case SIGSEGV:
		return handle_fault(info, context);
	case SIGTRAP:
		return info->si_code == TRAP_TRACE && watched_step_done(context) ?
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
