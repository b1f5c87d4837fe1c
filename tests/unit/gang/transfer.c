// SPDX-License-Identifier: MIT
/* A child is stopped while it sleeps in a system call, which under turns happens only in a race. */
#include "common/transfer.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/process.h"
#include "tests/unit/unit.h"

#define SIZE (1 << 18)

static char sent[SIZE], received[SIZE];
static struct user_regs_struct registers;
static int ends[2];
static pid_t child;

static void on_signal(int number)
{
}

/* The child exits with what @call returns. */
static void stop_child_in(int (*call)(void))
{
	struct task_status task = { 0 };
	struct seed seed = seeded(1);
	int status;

	for (size_t index = 0; index < SIZE; index++)
		sent[index] = below(&seed, 256);
	assert_int_equal(pipe(ends), 0);
	assert_true(fcntl(ends[0], F_SETPIPE_SZ, SIZE / 4) > 0);
	child = fork();
	if (!child) {
		signal(SIGUSR1, on_signal);
		alarm(30);
		_exit(call());
	}
	while (process_task_status(child, child, &task) && task.state != 'S')
		usleep(1000);
	assert_int_equal(ptrace(PTRACE_SEIZE, child, 0, 0), 0);
	assert_int_equal(ptrace(PTRACE_INTERRUPT, child, 0, 0), 0);
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(ptrace(PTRACE_GETREGS, child, 0, &registers), 0);
	assert_true(transfer_restart_call(child, &registers));
}

static int release_child(void)
{
	int status;

	assert_int_equal(ptrace(PTRACE_DETACH, child, 0, 0), 0);
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_true(WIFEXITED(status));
	close(ends[0]);
	close(ends[1]);
	return WEXITSTATUS(status);
}

static int await_input(void)
{
	struct epoll_event event = { .events = EPOLLIN };
	int epoll = epoll_create1(0);

	epoll_ctl(epoll, EPOLL_CTL_ADD, ends[0], &event);
	return epoll_wait(epoll, &event, 1, -1) == 1;
}

/* Returns how many quarters were written. */
static int write_all_at_once(void)
{
	return write(ends[1], sent, SIZE) / (SIZE / 4);
}

static void a_wait_is_restarted(void **state)
{
	stop_child_in(await_input);
	assert_null(transfer_begin(child, child, &registers));
	assert_int_equal(write(ends[1], "", 1), 1);
	assert_true(release_child());
}

static void a_real_signal_still_ends_it(void **state)
{
	stop_child_in(await_input);
	kill(child, SIGUSR1);
	assert_false(release_child());
}

static struct transfer *begin_write(void)
{
	struct transfer *transfer;

	stop_child_in(write_all_at_once);
	transfer = transfer_begin(child, child, &registers);
	assert_non_null(transfer);
	assert_true(transfer_continue(transfer));
	return transfer;
}

static void a_write_is_finished(void **state)
{
	struct transfer *transfer = begin_write();

	for (size_t quarter = 0; quarter < 4; quarter++) {
		assert_int_equal(read(ends[0], received + quarter * SIZE / 4, SIZE / 4), SIZE / 4);
		if (quarter < 3)
			assert_int_equal(transfer_continue(transfer), quarter < 2);
	}
	transfer_free(transfer);
	assert_int_equal(release_child(), 4);
	assert_memory_equal(received, sent, SIZE);
}

static void only_a_signal_with_an_effect_ends_it_and_the_count_is_true(void **state)
{
	struct transfer *transfer = begin_write();

	assert_int_equal(read(ends[0], received, SIZE / 4), SIZE / 4);
	kill(child, SIGWINCH);
	assert_true(transfer_continue(transfer));
	kill(child, SIGUSR1);
	assert_false(transfer_continue(transfer));
	transfer_free(transfer);
	assert_int_equal(release_child(), 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_wait_is_restarted),
		cmocka_unit_test(a_real_signal_still_ends_it),
		cmocka_unit_test(a_write_is_finished),
		cmocka_unit_test(only_a_signal_with_an_effect_ends_it_and_the_count_is_true),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
