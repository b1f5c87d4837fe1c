// SPDX-License-Identifier: MIT
/*
 * The program itself does a job's input and output, in order, and compares each result with the one
 * that the job has assumed. Its memory is still as at the job's start, so no handler may run.
 */
#include "lib/hook/loop_calls.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>

/* How soon a signal is noticed while a write waits, and how often that is looked for. */
#define SIGNAL_CHECK_MS 2
#define SIGNAL_CHECKS 50

static bool is_buffered(const struct corelend_loop_call *call)
{
	const FILE *stream = (FILE *)call->stream;

	return call->input_bytes &&
	       stream->_IO_write_end - stream->_IO_write_ptr > (long)call->input_bytes;
}

/* False if one of the @caught signals arrives first. Also in the end, since the write might not wait. */
static bool await_room(const struct corelend_loop_call *call, uint64_t caught)
{
	struct pollfd output = { .fd = call->arguments[0], .events = POLLOUT };
	uint64_t pending = 0;

	if (call->kind > CORELEND_CALL_WRITE || (call->stream && is_buffered(call)))
		return true;
	if (call->stream)
		output.fd = ((FILE *)call->stream)->_fileno;
	for (int check = 0; check < SIGNAL_CHECKS && !(pending & caught); check++) {
		if (SYSCALL(poll, &output, 1, SIGNAL_CHECK_MS))
			return true;
		SYSCALL(rt_sigpending, &pending, sizeof(pending));
	}
	return false;
}

static long make_call(const struct corelend_loop_call *call, void *scratch)
{
	long words[] = { 0, call->arguments[0], call->arguments[1], call->arguments[2],
			 call->arguments[3] };

	words[call->input_argument] = (long)(call + 1);
	words[call->output_argument] = (long)scratch;
	if (!call->stream)
		return arch_syscall(call->target, words[1], words[2], words[3], words[4], 0, 0);
	/* None of these returns more than an int can hold. */
	return ((int (*)(long, long, long))call->target)(words[1], words[2], words[3]);
}

static bool has_output(const struct corelend_loop_call *call, const void *scratch)
{
	const memory_word *expected = corelend_call_output(call), *found = scratch;
	size_t words = call->output_bytes / sizeof(*found);
	memory_word difference = 0;

	for (size_t index = 0; index < words; index++)
		difference |= expected[index] ^ found[index];
	for (size_t index = words * sizeof(*found); index < call->output_bytes; index++)
		difference |= ((const uint8_t *)expected)[index] ^ ((const uint8_t *)found)[index];
	return !difference;
}

/* Returns false if it cannot be. */
static bool take_back(const struct corelend_loop_call *call, long result)
{
	if (call->kind == CORELEND_CALL_OPEN && result >= 0)
		SYSCALL(close, result);
	if (call->kind == CORELEND_CALL_READ && result > 0)
		SYSCALL(lseek, call->arguments[0], -result, SEEK_CUR);
	return call->kind > CORELEND_CALL_FINAL;
}

/* Leaves the memory that the job may have read as it was. */
static bool try_call(const struct corelend_loop_call *call, void *scratch, int *error,
		     struct corelend_loop_failure *failure)
{
	FILE *stream = (FILE *)call->stream;
	int flags = stream ? stream->_flags : 0, kept = stream ? *error : 0;
	long result = make_call(call, scratch);

	if (result == call->result && has_output(call, scratch) &&
	    (!stream || (stream->_flags == flags && *error == kept)))
		return true;
	failure->result = result;
	failure->was_made = !take_back(call, result);
	if (stream) {
		failure->errno_address = (uintptr_t)error;
		failure->errno_value = *error;
		failure->stream_flags = stream->_flags;
		*error = kept;
		stream->_flags = flags;
	}
	return false;
}

struct corelend_loop_failure loop_make_calls(struct corelend_loop_commit *state, uint64_t mask,
					     const struct corelend_loop_failure *earlier)
{
	const struct corelend_loop_call *call = (void *)(state + 1);
	const void *end = (char *)call + state->call_bytes;
	void *scratch = (char *)state - CORELEND_LOOP_CALL_BYTES;
	uint64_t everything = ~0ULL, blocked = mask | state->caught;
	struct corelend_loop_failure failure = { 0 };
	int unused = 0, *error = &unused;

	if (!state->call_bytes)
		return failure;
	if (state->errno_location)
		error = ((int *(*)(void))state->errno_location)();
	SYSCALL(rt_sigprocmask, SIG_SETMASK, &blocked, NULL, sizeof(blocked));
	for (uint64_t number = 1; (const void *)call < end && !failure.call;
	     call = corelend_call_next(call), number++) {
		if (!earlier) {
			if ((state->may_wait && !await_room(call, state->caught & ~mask)) ||
			    !try_call(call, scratch, error, &failure))
				failure.call = number;
		} else if (number > earlier->call ||
			   (number == earlier->call && !earlier->was_made)) {
			make_call(call, scratch);
		} else if (number == earlier->call && call->stream) {
			((FILE *)call->stream)->_flags = earlier->stream_flags;
		}
	}
	SYSCALL(rt_sigprocmask, SIG_SETMASK, &everything, NULL, sizeof(everything));
	return failure;
}
