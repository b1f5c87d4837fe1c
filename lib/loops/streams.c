// SPDX-License-Identifier: MIT
/*
 * Keeps the list of streams whose output is deferred. Generated code makes an inlined putc() or
 * sputc() take the buffer of those for full, so that it calls a function which the worker has taken
 * over. That is sound only while any other use of the buffer's pointers fails the job.
 */
#include <stdio.h>

#include "lib/loops/worker.h"

bool streams_has(uintptr_t stream)
{
	for (size_t index = 0; index < CORELEND_LOOP_OUTPUTS; index++)
		if (worker->shared.answer.streams.addresses[index] == stream)
			return stream;
	return false;
}

/* False if the list is full. */
static bool add(uintptr_t stream, bool is_filebuf)
{
	struct corelend_loop_streams *streams = &worker->shared.answer.streams;

	for (size_t index = 0; index < CORELEND_LOOP_OUTPUTS && !streams_has(stream); index++) {
		if (streams->addresses[index])
			continue;
		streams->addresses[index] = stream;
		streams->are_filebufs[index] = is_filebuf;
	}
	return streams_has(stream);
}

static bool prepare(uintptr_t stream, bool is_filebuf)
{
	return stream && !range_has(heap_range(), stream) &&
	       (is_filebuf ? filebuf_prepare(stream) : stdio_prepare(stream));
}

/* What makes a listed stream unfit, such as closing it, uses its write pointer or sets its flags. */
bool streams_use(uintptr_t stream, bool is_filebuf)
{
	return streams_has(stream) || (prepare(stream, is_filebuf) && add(stream, is_filebuf));
}

void streams_prepare(void)
{
	struct corelend_loop_streams *streams = &worker->shared.answer.streams;

	for (size_t index = 0; index < CORELEND_LOOP_OUTPUTS; index++)
		if (!prepare(streams->addresses[index], streams->are_filebufs[index]))
			streams->addresses[index] = 0;
}

/* Their pages are moved before the warm-up can open them. */
void streams_begin_job(void)
{
	const struct corelend_loop_job *job = &worker->shared.job;

	worker->shared.answer.streams = job->streams;
	if (job->stack_stream)
		add(job->stack_stream, true);
	streams_prepare();
}

bool streams_are_unchanged(void)
{
	const struct corelend_loop_streams *streams = &worker->shared.answer.streams;

	for (size_t index = 0; index < CORELEND_LOOP_OUTPUTS; index++) {
		uintptr_t stream = streams->are_filebufs[index] ? 0 : streams->addresses[index];

		if (stream && (bytes_are_stored(stream + offsetof(FILE, _flags), sizeof(int)) ||
			       bytes_are_stored(stream + offsetof(FILE, _fileno), sizeof(int))))
			return false;
	}
	return true;
}

enum verdict streams_log(const struct corelend_loop_call *entry, long *result)
{
	const struct corelend_loop_failure *failure = calls_add(entry);

	if (failure && !failure->was_made)
		return function_refuse(CORELEND_ENDING_ASKED);
	*result = failure ? failure->result : entry->result;
	if (!failure)
		return VERDICT_DONE;
	/* The FILE and errno become what the call has left them in the program. */
	worker->is_spoilt |= !job_write(entry->stream, &failure->stream_flags,
					sizeof(failure->stream_flags)) ||
			     !job_write(failure->errno_address, &failure->errno_value, sizeof(int));
	return VERDICT_DONE_LAST;
}
