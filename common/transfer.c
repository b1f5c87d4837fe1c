// SPDX-License-Identifier: MIT
#include "common/transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/major.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/pidfd.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

#include "common/process.h"
#include "common/units.h"

/* The kernel's own: repeat the call, unless a signal handler runs first. */
#define ERESTARTNOHAND 514

/* The kernel's MAX_RW_COUNT: no call moves more. */
#define LONGEST_TRANSFER 0x7ffff000

/* Then other threads get their attention: about a millisecond of copying. */
#define PIECES_AT_ONCE 256

/* /dev/zero, full, random and urandom. Others, such as kmsg, return one record at a time. */
#define ZERO_MINOR 5
#define URANDOM_MINOR 9

#define SIGNAL_BIT(number) (1ULL << ((number)-1))
#define IGNORED_BY_DEFAULT \
	(SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH))

/**
 * struct transfer - one call
 * @tid: the thread that made it
 * @file: the tracer's copy of its descriptor
 * @reads: its direction
 * @is_socket: whether @file is one
 * @flags: those of send() or recv()
 * @done: its result so far
 * @total: what it was asked to move
 * @buffers: in the thread's memory
 */
struct transfer {
	pid_t tid;
	int file;
	bool reads, is_socket;
	int flags;
	size_t done, total;
	struct iovec buffers[IOV_MAX];
};

bool transfer_restart_call(pid_t tid, const struct user_regs_struct *registers)
{
	/* The syscall instruction leaves its return address in rcx; entering a handler does not. */
	if (registers->cs != USER_CS || (long)registers->orig_rax < 0 ||
	    registers->rcx != registers->rip)
		return false;
	/* Most calls restart by themselves, but not epoll_wait() and its like. close() may not. */
	if ((long)registers->rax == -EINTR && registers->orig_rax != SYS_close)
		ptrace(PTRACE_POKEUSER, tid, offsetof(struct user, regs.rax),
		       -(long)ERESTARTNOHAND);
	return true;
}

static bool copy_in(pid_t tid, void *local, void *remote, size_t size)
{
	return process_vm_readv(tid, &(struct iovec){ local, size }, 1,
				&(struct iovec){ remote, size }, 1, 0) == (ssize_t)size;
}

static bool read_arguments(struct transfer *transfer, const struct user_regs_struct *registers)
{
	struct msghdr message = { .msg_iov = (void *)registers->rsi, .msg_iovlen = registers->rdx };
	long call = registers->orig_rax;

	transfer->reads = call == SYS_read || call == SYS_readv || call == SYS_recvfrom ||
			  call == SYS_recvmsg || call == SYS_getrandom;
	switch (call) {
	case SYS_getrandom:
		transfer->buffers[0] = (struct iovec){ (void *)registers->rdi, registers->rsi };
		return true;
	case SYS_sendto:
	case SYS_recvfrom:
		transfer->flags = registers->r10;
		/* fallthrough */
	case SYS_write:
	case SYS_read:
		transfer->buffers[0] = (struct iovec){ (void *)registers->rsi, registers->rdx };
		return true;
	case SYS_sendmsg:
	case SYS_recvmsg:
		transfer->flags = registers->rdx;
		if (!copy_in(transfer->tid, &message, (void *)registers->rsi, sizeof(message)) ||
		    (transfer->reads && message.msg_controllen))
			return false;
		/* fallthrough */
	case SYS_writev:
	case SYS_readv:
		return message.msg_iovlen <= IOV_MAX &&
		       copy_in(transfer->tid, transfer->buffers, message.msg_iov,
			       message.msg_iovlen * sizeof(struct iovec));
	default:
		return false;
	}
}

static int copy_descriptor(pid_t pid, int descriptor)
{
	int pidfd = pidfd_open(pid, 0), file = pidfd_getfd(pidfd, descriptor, 0);

	close(pidfd);
	return file;
}

/* A terminal, or a pipe with another writer, may have less room than a piece needs. */
static void reopen_without_blocking(struct transfer *transfer)
{
	char path[32];
	int file;

	snprintf(path, sizeof(path), "/proc/self/fd/%d", transfer->file);
	file = open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (file < 0)
		return;
	close(transfer->file);
	transfer->file = file;
}

/* Whether only a signal or an error makes this call return less than it was asked for. */
static bool promises_all(struct transfer *transfer)
{
	struct timeval timeout = { 0 };
	struct stat status;
	int type = 0;

	if (fstat(transfer->file, &status))
		return false;
	if (S_ISCHR(status.st_mode) && major(status.st_rdev) == MEM_MAJOR)
		return minor(status.st_rdev) >= ZERO_MINOR &&
		       minor(status.st_rdev) <= URANDOM_MINOR;
	if (fcntl(transfer->file, F_GETFL) & O_NONBLOCK)
		return false;
	transfer->is_socket = S_ISSOCK(status.st_mode);
	if (!transfer->is_socket) {
		if (transfer->reads || (!S_ISFIFO(status.st_mode) && !isatty(transfer->file)))
			return false;
		/* Opening the master of a terminal would make another. */
		if (major(status.st_rdev) != TTYAUX_MAJOR)
			reopen_without_blocking(transfer);
		return true;
	}
	/* The peer could be told the tracer's credentials. */
	if (!transfer->reads && !process_has_only_uid(transfer->tid, geteuid()))
		return false;
	getsockopt(transfer->file, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){ sizeof(type) });
	getsockopt(transfer->file, SOL_SOCKET, transfer->reads ? SO_RCVTIMEO : SO_SNDTIMEO,
		   &timeout, &(socklen_t){ sizeof(timeout) });
	if (type != SOCK_STREAM || timeout.tv_sec || timeout.tv_usec)
		return false;
	return transfer->reads ? (transfer->flags & ~MSG_NOSIGNAL) == MSG_WAITALL :
				 !(transfer->flags & ~(MSG_NOSIGNAL | MSG_MORE));
}

struct transfer *transfer_begin(pid_t pid, pid_t tid, const struct user_regs_struct *registers)
{
	struct transfer *transfer = (long)registers->rax > 0 ? calloc(1, sizeof(*transfer)) : NULL;

	if (!transfer)
		return NULL;
	transfer->tid = tid;
	transfer->file = -1;
	transfer->done = registers->rax;
	if (read_arguments(transfer, registers))
		for (size_t index = 0; index < IOV_MAX; index++)
			transfer->total += transfer->buffers[index].iov_len;
	transfer->total = MIN(transfer->total, LONGEST_TRANSFER);
	if (transfer->done < transfer->total)
		transfer->file = registers->orig_rax == SYS_getrandom ?
					 open("/dev/urandom", O_RDONLY | O_CLOEXEC) :
					 copy_descriptor(pid, registers->rdi);
	if (transfer->file >= 0 && promises_all(transfer))
		return transfer;
	transfer_free(transfer);
	return NULL;
}

/* No more than PIPE_BUF, which a pipe that polls as writable takes without waiting. */
static struct iovec next_piece(const struct transfer *transfer)
{
	const struct iovec *buffer = transfer->buffers;
	size_t offset = transfer->done;

	for (; offset >= buffer->iov_len; buffer++)
		offset -= buffer->iov_len;
	return (struct iovec){ (char *)buffer->iov_base + offset,
			       MIN(MIN(buffer->iov_len - offset, transfer->total - transfer->done),
				   PIPE_BUF) };
}

static ssize_t move_piece(const struct transfer *transfer)
{
	struct iovec remote = next_piece(transfer);
	char piece[PIPE_BUF];
	ssize_t size;

	if (!copy_in(transfer->tid, piece, remote.iov_base, remote.iov_len))
		return 0;
	if (!transfer->reads)
		return transfer->is_socket ? send(transfer->file, piece, remote.iov_len,
						  transfer->flags | MSG_DONTWAIT) :
					     write(transfer->file, piece, remote.iov_len);
	size = transfer->is_socket ? recv(transfer->file, piece, remote.iov_len, MSG_DONTWAIT) :
				     read(transfer->file, piece, remote.iov_len);
	if (size <= 0)
		return size;
	return process_vm_writev(transfer->tid, &(struct iovec){ piece, size }, 1, &remote, 1, 0);
}

static uint64_t signal_set(pid_t tid, const char *key)
{
	char *text = process_status_value(tid, key);
	uint64_t set = text ? strtoull(text, NULL, 16) : 0;

	free(text);
	return set;
}

/* Whether a signal waits that would have ended the call anyway. */
static bool is_signalled(pid_t tid)
{
	uint64_t pending = signal_set(tid, "SigPnd") | signal_set(tid, "ShdPnd");

	return pending && pending & ~signal_set(tid, "SigBlk") & ~signal_set(tid, "SigIgn") &
				  (signal_set(tid, "SigCgt") | ~IGNORED_BY_DEFAULT);
}

bool transfer_continue(struct transfer *transfer)
{
	for (int pieces = 0; pieces < PIECES_AT_ONCE; pieces++) {
		struct pollfd ready = transfer_pollfd(transfer);
		ssize_t size;

		if (poll(&ready, 1, 0) <= 0)
			break;
		/* An error is left for the thread's next call to find. */
		if (ready.revents & POLLERR)
			return false;
		size = move_piece(transfer);
		if (size < 0 && errno == EAGAIN)
			break;
		if (size <= 0)
			return false;
		transfer->done += size;
		if (ptrace(PTRACE_POKEUSER, transfer->tid, offsetof(struct user, regs.rax),
			   transfer->done) ||
		    transfer->done == transfer->total)
			return false;
	}
	return !is_signalled(transfer->tid);
}

struct pollfd transfer_pollfd(const struct transfer *transfer)
{
	return (struct pollfd){ .fd = transfer->file,
				.events = transfer->reads ? POLLIN : POLLOUT };
}

void transfer_free(struct transfer *transfer)
{
	if (transfer && transfer->file >= 0)
		close(transfer->file);
	free(transfer);
}
