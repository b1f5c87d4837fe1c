/* SPDX-License-Identifier: MIT */
/*
 * The command keeps standard error for its summary. If that is a pipe or a socket, its reader
 * must still get end-of-file when the program closes it, and so the command then lets go as well.
 */
#ifndef CORELEND_COMMAND_RUN_ERROR_STREAM_H
#define CORELEND_COMMAND_RUN_ERROR_STREAM_H

#include <stdbool.h>
#include <sys/stat.h>
#include <time.h>

struct error_stream {
	struct stat identity;
	bool watched, missed, released;
	struct timespec period;
};

void error_stream_watch(struct error_stream *stream);

/* How long to wait before the next error_stream_check(), or NULL for ever. */
const struct timespec *error_stream_period(const struct error_stream *stream);

void error_stream_check(struct error_stream *stream, pid_t program);

/* Once the program has ended. A pipe that was let go is opened again, in case it is still read. */
void error_stream_recover(const struct error_stream *stream);

#endif
