// SPDX-License-Identifier: MIT
/*
 * calls MODE: a team that spins, whose leader also does what a stop could disturb.
 * Once the file "end" exists it prints "right", or before that the first thing that it noticed.
 *
 *	wait		epoll_wait() and sigtimedwait(), which the kernel does not restart
 *	transfer	long reads and writes, which a stop cuts short
 *	signal		queued signals, which must each arrive once and unchanged
 *	exec		replaces itself again and again, as the leader or from another thread
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/programs/gang/team.h"

#define BLOCK_SIZE (1 << 20)
#define ROUNDS_PER_EXEC 2000

static unsigned char block[BLOCK_SIZE], scratch[BLOCK_SIZE];
static volatile sig_atomic_t received;
static int to_pipe, to_socket;
static char **arguments;

static void expect(const char *call, long result, long expected)
{
	if (result != expected)
		err(1, "%s returned %ld and not %ld", call, result, expected);
}

static void try_waits(unsigned long round)
{
	static int epoll;
	sigset_t nothing;

	epoll = epoll ?: epoll_create1(0);
	sigemptyset(&nothing);
	expect("epoll_pwait2",
	       epoll_pwait2(epoll, &(struct epoll_event){ 0 }, 1,
			    &(struct timespec){ .tv_nsec = 1000 }, NULL),
	       0);
	sigtimedwait(&nothing, NULL, &(struct timespec){ .tv_nsec = 1000 });
	expect("sigtimedwait's errno", errno, EAGAIN);
}

/* In a process of its own, which has one thread and so is never held. It answers on a socket. */
static _Noreturn void check_stream(int file, bool answers)
{
	for (size_t offset = 0;;) {
		ssize_t size = read(file, scratch, BLOCK_SIZE - offset);

		if (size <= 0)
			_exit(0);
		if (memcmp(scratch, block + offset, size))
			errx(1, "the stream has the wrong bytes");
		offset = (offset + size) % BLOCK_SIZE;
		if (answers && !offset)
			expect("the answer", write(file, block, BLOCK_SIZE), BLOCK_SIZE);
	}
}

static int start_checker(bool is_socket)
{
	int ends[2];

	expect("pipe", is_socket ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends) : pipe(ends), 0);
	if (!fork()) {
		close(ends[1]);
		check_stream(ends[0], is_socket);
	}
	close(ends[0]);
	return ends[1];
}

static void try_transfers(unsigned long round)
{
	struct iovec parts[] = { { block, 100 },
				 { block + 100, 0 },
				 { block + 100, BLOCK_SIZE - 100 } };
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = 3 };
	static int zero;

	zero = zero ?: open("/dev/zero", O_RDONLY);
	if (round % 64)
		return;
	expect("write", write(to_pipe, block, BLOCK_SIZE), BLOCK_SIZE);
	expect("writev", writev(to_pipe, parts, 3), BLOCK_SIZE);
	expect("sendmsg", sendmsg(to_socket, &message, MSG_NOSIGNAL), BLOCK_SIZE);
	expect("recv", recv(to_socket, scratch, BLOCK_SIZE, MSG_WAITALL), BLOCK_SIZE);
	expect("memcmp", memcmp(scratch, block, BLOCK_SIZE), 0);
	expect("getrandom", getrandom(scratch, BLOCK_SIZE / 4, 0), BLOCK_SIZE / 4);
	expect("read", read(zero, scratch, BLOCK_SIZE), BLOCK_SIZE);
	expect("the last byte", scratch[BLOCK_SIZE - 1], 0);
}

static void on_queued(int number, siginfo_t *signal, void *context)
{
	if (signal->si_code == SI_QUEUE && signal->si_value.sival_int == received)
		received++;
}

static void try_signals(unsigned long round)
{
	for (int count = 0; count < 10; count++) {
		int sent = received;

		pthread_sigqueue(pthread_self(), SIGRTMIN, (union sigval){ .sival_int = sent });
		expect("the count of signals", received, sent + 1);
	}
}

static void *replace_process(void *unused)
{
	execvp(arguments[0], arguments);
	err(1, "execvp");
}

static void try_exec(unsigned long round)
{
	pthread_t other;

	if (round != ROUNDS_PER_EXEC)
		return;
	if (time(NULL) % 2)
		replace_process(NULL);
	pthread_create(&other, NULL, replace_process, NULL);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*try)(unsigned long round);
	} modes[] = { { "wait", try_waits },
		      { "transfer", try_transfers },
		      { "signal", try_signals },
		      { "exec", try_exec } },
	  *mode = modes;
	static struct team team = { .size = 2, .work = 20000, .waits = true, .pauses = true };
	int status;

	arguments = argv;
	while (argc != 2 || strcmp(mode->name, argv[1]))
		if (++mode == modes + sizeof(modes) / sizeof(*mode))
			return 2;
	sigaction(SIGRTMIN,
		  &(struct sigaction){ .sa_sigaction = on_queued, .sa_flags = SA_SIGINFO }, NULL);
	if (mode->try == try_transfers) {
		expect("getrandom", getrandom(block, BLOCK_SIZE, 0), BLOCK_SIZE);
		to_pipe = start_checker(false);
		to_socket = start_checker(true);
	}
	team_start(&team);
	for (unsigned long round = 1; !team_should_end(round); round++) {
		team_round(&team);
		mode->try(round);
	}
	if (to_pipe)
		expect("close", close(to_pipe) | close(to_socket), 0);
	while (wait(&status) > 0)
		expect("a checker", status, 0);
	return puts("right") < 0;
}
