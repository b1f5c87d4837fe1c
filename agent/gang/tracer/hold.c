// SPDX-License-Identifier: MIT
/*
 * A thread is attached only from just before its stop until its release. PTRACE_INTERRUPT sends no
 * signal and tells the parent nothing, and the kernel releases the thread if the tracer dies.
 */
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "agent/gang/tracer/tracer.h"
#include "common/clock.h"
#include "common/process.h"
#include "common/seccomp.h"

/* A thread that was caught in a long transfer, or could not be attached, is left for this long. */
#define SPARED_TIME SECOND

/* Each has one event at a time, or two if it is killed. Further transfers wait for the tick. */
#define MOST_ATTACHED 4096
#define MOST_POLLED 64

/* Room for /proc/TID/status with NGROUPS_MAX groups. Only the part that is used takes memory. */
#define STATUS_BYTES (1 << 20)

/* What the SIGCHLD handler has collected. That signal is blocked wherever this is read. */
static struct {
	struct {
		pid_t tid;
		int status;
	} all[2 * MOST_ATTACHED];
	size_t count;
} events;

static size_t attached_count;
static sigset_t child_signal, while_waiting;

/*
 * A handler, since PTRACE_SEIZE waits for an exec in the same process, which in turn waits until
 * the tracer has reaped the held threads that it killed.
 */
static void collect_events(int number)
{
	int saved_errno = errno;

	while (events.count < ARRAY_SIZE(events.all) &&
	       (events.all[events.count].tid = waitpid(-1, &events.all[events.count].status,
						       __WALL | WNOHANG)) > 0)
		events.count++;
	errno = saved_errno;
}

void hold_init(void)
{
	sigemptyset(&child_signal);
	sigaddset(&child_signal, SIGCHLD);
	sigprocmask(SIG_BLOCK, &child_signal, &while_waiting);
	sigdelset(&while_waiting, SIGCHLD);
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = collect_events }, NULL);
}

static int seize(pid_t tid)
{
	int error;

	sigprocmask(SIG_UNBLOCK, &child_signal, NULL);
	error = ptrace(PTRACE_SEIZE, tid, 0, 0) ? errno : 0;
	if (!error)
		ptrace(PTRACE_INTERRUPT, tid, 0, 0);
	sigprocmask(SIG_BLOCK, &child_signal, NULL);
	return error;
}

/*
 * A stop turns a timed wait into restart_syscall(), which a program's own filter may forbid. One
 * can be installed at any time, so only "yes" is remembered.
 */
static bool has_own_filter(struct thread *thread)
{
	static char status[STATUS_BYTES];
	struct process *process = thread->process;

	if (thread->has_own_filter ||
	    !read_text(status, sizeof(status), "/proc/%d/status", thread->tid))
		return true;
	if (!seccomp_has_own_filter(status, process->tested_filters))
		return false;
	process->tested_filters = seccomp_tested_filters(process->pid);
	thread->has_own_filter = seccomp_has_own_filter(status, process->tested_filters);
	if (thread->has_own_filter)
		record_outcome(process->record, GANG_FILTERED);
	return thread->has_own_filter;
}

bool hold_interrupt(struct thread *thread, uint64_t now_ns)
{
	struct process *process = thread->process;
	int error;

	if (thread->state != THREAD_FREE || !thread_is_runnable(thread) ||
	    !thread_is_busy(thread) || now_ns < thread->spared_until_ns ||
	    attached_count == MOST_ATTACHED || thread_is_real_time(thread->tid) ||
	    has_own_filter(thread))
		return false;
	error = seize(thread->tid);
	if (error) {
		/* A thread that is exiting refuses too, but only once. */
		if (thread->spared_until_ns && error != ESRCH) {
			process->record->error = error;
			record_outcome(process->record, GANG_REFUSED);
		}
		thread->spared_until_ns = now_ns + (thread->spared_until_ns ? SPARED_TIME : 1);
		return false;
	}
	thread->state = THREAD_STOPPING;
	TAILQ_INSERT_TAIL(&tracer.attached, thread, attached_link);
	attached_count++;
	return true;
}

void hold_forget(struct thread *thread)
{
	if (thread->state == THREAD_FREE)
		return;
	TAILQ_REMOVE(&tracer.attached, thread, attached_link);
	attached_count--;
	transfer_free(thread->transfer);
	thread->transfer = NULL;
	thread->state = THREAD_FREE;
	thread->wants_sample = false;
}

/* Detaching fails only for a thread that was killed, which the handler then reaps. */
static void detach(struct thread *thread, long signal_number)
{
	ptrace(PTRACE_DETACH, thread->tid, 0, signal_number);
	hold_forget(thread);
}

void hold_release(struct process *process)
{
	unsigned int own_cpu = sched_getcpu();
	struct thread *thread;

	process->held = false;
	/* A thread whose CPU the tracer is on goes last, or it would take another's idle one. */
	for_each_thread(thread, process)
		if (thread->state == THREAD_HELD && thread->cpu != own_cpu)
			detach(thread, 0);
	for_each_thread(thread, process)
		if (thread->state == THREAD_HELD || (thread->transfer && process->stopped))
			detach(thread, 0);
}

static void handle_stop(struct thread *thread, int status)
{
	bool is_signal = status >> 16 != PTRACE_EVENT_STOP;
	bool is_ours = !is_signal && WSTOPSIG(status) == SIGTRAP;
	bool wants_sample = thread->wants_sample;
	struct user_regs_struct registers;

	if (ptrace(PTRACE_GETREGS, thread->tid, 0, &registers)) {
		hold_forget(thread);
		return;
	}
	if (transfer_restart_call(thread->tid, &registers) && is_ours && !thread->transfer)
		thread->transfer = transfer_begin(thread->process->pid, thread->tid, &registers);
	thread->wants_sample = false;
	if (thread->transfer) {
		thread->state = THREAD_TRANSFERRING;
		thread->spared_until_ns = monotonic_ns() + SPARED_TIME;
	} else if (is_ours && thread->process->held) {
		thread->state = THREAD_HELD;
	} else {
		/* A signal is passed on, and the kernel itself resumes a job-control stop. */
		detach(thread, is_signal ? WSTOPSIG(status) : 0);
	}
	if (wants_sample && registers.cs == USER_CS)
		sample_take(thread, &registers);
}

static void handle_event(pid_t tid, int status)
{
	struct thread *thread;

	TAILQ_FOREACH(thread, &tracer.attached, attached_link)
		if (thread->tid == tid)
			break;
	if (thread && WIFSTOPPED(status))
		handle_stop(thread, status);
	else if (thread)
		hold_forget(thread);
	else if (WIFSTOPPED(status)) /* exec has given it its leader's number */
		ptrace(PTRACE_DETACH, tid, 0, status >> 16 ? 0L : WSTOPSIG(status));
}

/* Returns how many of @waits it has filled in. */
static size_t continue_transfers(struct pollfd *waits, size_t most)
{
	size_t count = 0;

	for (struct thread *thread = TAILQ_FIRST(&tracer.attached), *next; thread; thread = next) {
		next = TAILQ_NEXT(thread, attached_link);
		if (thread->transfer && !transfer_continue(thread->transfer))
			detach(thread, 0);
		if (thread->transfer && count < most)
			waits[count++] = transfer_pollfd(thread->transfer);
	}
	return count;
}

bool hold_serve(uint64_t until_ns, int watched)
{
	struct pollfd waits[1 + MOST_POLLED] = { { .fd = watched } };

	for (;;) {
		uint64_t left_ns;
		size_t count;

		for (size_t index = 0; index < events.count; index++)
			handle_event(events.all[index].tid, events.all[index].status);
		events.count = 0;
		count = 1 + continue_transfers(waits + 1, MOST_POLLED);
		left_ns = saturating_delta(monotonic_ns(), until_ns);
		if (!left_ns || waits[0].revents)
			return !waits[0].revents;
		/* ppoll() runs no handler while a descriptor is ready. */
		if (ppoll(waits, count, &(struct timespec){ left_ns / SECOND, left_ns % SECOND },
			  &while_waiting) > 0)
			collect_events(SIGCHLD);
	}
}
