/* SPDX-License-Identifier: MIT */
/*
 * Finishes a system call that a stop has cut short, such as a long write to a pipe. The tracer
 * moves the rest of the data itself, and adds each piece to the stopped thread's result. Making the
 * thread repeat the call with other arguments would corrupt it if the tracer died meanwhile; this
 * way its registers always tell the truth.
 */
#ifndef CORELEND_COMMON_TRANSFER_H
#define CORELEND_COMMON_TRANSFER_H

#include <poll.h>
#include <stdbool.h>
#include <sys/types.h>
#include <sys/user.h>

/* The code segment of 64-bit programs. */
#define USER_CS 0x33

struct transfer;

/* For a stopped thread. Undoes an EINTR, and returns whether it is leaving a system call. */
bool transfer_restart_call(pid_t tid, const struct user_regs_struct *registers);

/* For a thread that is stopped on its return from a system call. NULL if nothing is missing. */
struct transfer *transfer_begin(pid_t pid, pid_t tid, const struct user_regs_struct *registers);

/* Moves what it can without waiting. False once the call would have returned. */
bool transfer_continue(struct transfer *transfer);

/* What it waits for. */
struct pollfd transfer_pollfd(const struct transfer *transfer);

/* Takes NULL too. */
void transfer_free(struct transfer *transfer);

#endif
