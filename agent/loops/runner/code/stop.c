// SPDX-License-Identifier: MIT
/* Stops the main thread for a moment, without a signal, and without its parent being told. */
#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "agent/loops/runner/code/process.h"
#include "common/process.h"
#include "common/stall_timer.h"
#include "common/transfer.h"

/* How soon a signal for the thread is noticed while its transfer waits. */
#define SIGNAL_CHECK_MS 5

/* Any event means that it was killed, as by another thread's exit or exec. */
static bool is_still_stopped(pid_t pid)
{
	siginfo_t event = { 0 };

	return !waitid(P_PID, pid, &event, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL) &&
	       !event.si_pid;
}

/* It takes as long as the thread itself would have been in the call. */
static void finish_transfer(pid_t pid, const struct user_regs_struct *registers)
{
	struct transfer *transfer = transfer_begin(pid, pid, registers);

	while (transfer && transfer_continue(transfer) && is_still_stopped(pid)) {
		struct pollfd ready = transfer_pollfd(transfer);

		stall_timer_start();
		poll(&ready, 1, SIGNAL_CHECK_MS);
	}
	transfer_free(transfer);
}

static int seize(pid_t pid, struct user_regs_struct *registers)
{
	struct task_status task;
	bool in_call;
	int status;

	if (!process_task_status(pid, pid, &task))
		return -ESRCH;
	if (task.state != 'R')
		return -EAGAIN;
	/* Without the option, a thread that exits before the others would never be reported. */
	if (ptrace(PTRACE_SEIZE, pid, 0, PTRACE_O_TRACEEXIT))
		return -errno;
	ptrace(PTRACE_INTERRUPT, pid, 0, 0);
	if (TEMP_FAILURE_RETRY(waitpid(pid, &status, __WALL)) != pid || !WIFSTOPPED(status) ||
	    ptrace(PTRACE_GETREGS, pid, 0, registers))
		return -ESRCH;
	in_call = transfer_restart_call(pid, registers);
	if (status >> 16 == PTRACE_EVENT_STOP && WSTOPSIG(status) == SIGTRAP) {
		if (in_call)
			finish_transfer(pid, registers);
		return 0;
	}
	/* A signal is passed on, and the kernel itself resumes a job-control stop. */
	ptrace(PTRACE_DETACH, pid, 0, status >> 16 ? 0L : WSTOPSIG(status));
	return -EAGAIN;
}

int thread_stop(pid_t pid, struct user_regs_struct *registers)
{
	int error = stall_timer_start() ? seize(pid, registers) : -errno;

	if (error)
		stall_timer_stop();
	return error;
}

void thread_resume(pid_t pid)
{
	/*
	 * One that was killed meanwhile reaches its parent only once its tracer has waited for it.
	 */
	while (ptrace(PTRACE_DETACH, pid, 0, 0) &&
	       TEMP_FAILURE_RETRY(waitpid(pid, NULL, __WALL)) == pid)
		;
	stall_timer_stop();
}
