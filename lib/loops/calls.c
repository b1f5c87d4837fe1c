// SPDX-License-Identifier: MIT
/*
 * A job's input and output are a log of calls, which the program makes when it commits the job. If
 * one of them goes otherwise, the job is run again up to that call. It then logs the same calls
 * over the old ones, and takes its input from those.
 */
#include "lib/loops/worker.h"

void calls_begin(void)
{
	struct corelend_loop_answer *answer = &worker->shared.answer;

	worker->call_count = worker->shared.commit.call_bytes = 0;
	answer->largest_write = 0;
	fill_bytes(answer->outputs, 0, sizeof(answer->outputs));
}

struct corelend_loop_call *calls_next(void)
{
	return (void *)&worker->shared.calls[has_snapshot() ? worker->shared.commit.call_bytes : 0];
}

bool calls_have_room(void)
{
	return (__u8 *)calls_next() - worker->shared.calls <
	       (long)(CORELEND_LOOP_LOG_BYTES - CORELEND_LOOP_CALL_BYTES - PAGE_BYTES);
}

const struct corelend_loop_failure *calls_add(const struct corelend_loop_call *call)
{
	struct corelend_loop_worker *shared = &worker->shared;
	struct corelend_loop_call *entry = calls_next();

	shared->answer.has_calls = true;
	if (!has_snapshot())
		return NULL;
	if (is_repetition() && (entry->target != call->target || entry->result != call->result ||
				entry->input_bytes != call->input_bytes))
		worker->is_spoilt = true;
	*entry = *call;
	shared->commit.call_bytes = (__u8 *)corelend_call_next(entry) - shared->calls;
	if (++worker->call_count != shared->job.failure.call)
		return NULL;
	shared->commit.call_bytes = 0;
	shared->answer.has_met_failure = true;
	return &shared->job.failure;
}

bool calls_note_output(int descriptor, size_t size)
{
	struct corelend_loop_answer *answer = &worker->shared.answer;

	answer->largest_write = larger(answer->largest_write, size);
	for (size_t index = 0; descriptor >= 0 && index < CORELEND_LOOP_OUTPUTS; index++) {
		if (!answer->outputs[index])
			answer->outputs[index] = descriptor + 1U;
		if (answer->outputs[index] == descriptor + 1U)
			return true;
	}
	return false;
}
