// SPDX-License-Identifier: MIT
/*
 * Defers what goes into libstdc++'s std::filebuf, as stdio.c does for a FILE. While one is being
 * written to, only its write pointer and the bytes of its buffer change.
 */
#include <limits.h>
#include <stdio.h>

#include "lib/loops/worker.h"

/* Offsets that libstdc++.so.6's ABI fixes: in the object, its table, its type and a codecvt's table. */
#define WRITE_BASE 0x20
#define C_FILE 0x68
#define IS_WRITING 0xaa
#define CONVERTER 0xc8
#define TYPE_SLOT (-0x8)
#define WRITE_SLOT 0x60
#define TYPE_NAME 0x8
#define CONVERTS_NOTHING_SLOT 0x30

/* Returns 0 if it cannot be read. */
static uintptr_t word_at(uintptr_t address)
{
	uintptr_t word;

	return job_read(&word, address, sizeof(word)) ? word : 0;
}

static bool has_type(uintptr_t methods, const char *name)
{
	uintptr_t found = word_at(word_at(methods + TYPE_SLOT) + TYPE_NAME);

	for (char letter; job_read(&letter, found++, 1) && letter == *name; name++)
		if (!letter)
			return true;
	return false;
}

/*
 * A commit must run none of the program's own code, as that of a locale. A derived class could also
 * call overflow() when there is room.
 */
static bool is_plain(uintptr_t stream)
{
	const struct corelend_loop_filebuf *known = &worker->shared.job.libc.filebuf;
	uintptr_t methods = word_at(stream);

	return known->write && word_at(methods + WRITE_SLOT) == known->write &&
	       (has_type(methods, "St13basic_filebufIcSt11char_traitsIcEE") ||
		has_type(methods, "N9__gnu_cxx13stdio_filebufIcSt11char_traitsIcEEE")) &&
	       word_at(word_at(word_at(stream + CONVERTER)) + CONVERTS_NOTHING_SLOT) ==
		       known->converts_nothing;
}

/* Makes any use of its write pointer fail the job. On the stack, a watchpoint does that. */
static bool guard_pointer(uintptr_t stream)
{
	const struct corelend_loop_job *job = &worker->shared.job;

	if (!range_has(job->stack, stream))
		return is_repetition() ||
		       bytes_reserve(stream + CORELEND_STREAM_POINTER, sizeof(char *));
	worker->shared.answer.stack_stream = stream;
	return stream == job->stack_stream;
}

bool filebuf_prepare(uintptr_t stream)
{
	bool is_writing = false;
	int descriptor;

	/* First, so that these reads do not count for the whole page. */
	if (!bytes_find(stream) && !range_has(worker->shared.job.stack, stream))
		bytes_move_page(stream, 0);
	/* Nothing says how much one of its calls will write at once. */
	return is_plain(stream) && job_read(&is_writing, stream + IS_WRITING, 1) && is_writing &&
	       word_at(stream + WRITE_BASE) &&
	       job_read(&descriptor, word_at(stream + C_FILE) + offsetof(FILE, _fileno),
			sizeof(descriptor)) &&
	       calls_note_output(descriptor, PIPE_BUF + 1) && guard_pointer(stream);
}

enum verdict filebuf_call(enum corelend_loop_function function, struct function_call *call)
{
	const struct corelend_loop_filebuf *known = &worker->shared.job.libc.filebuf;
	uintptr_t stream = call->words[0];
	struct corelend_loop_call entry = { .arguments = { stream }, .kind = CORELEND_CALL_STREAM };

	if (function == CORELEND_FUNCTION_FILEBUF_OVERFLOW && (int)call->words[1] == EOF)
		return VERDICT_DECLINED;
	if (!streams_use(stream, true))
		return VERDICT_DECLINED;
	if (!calls_have_room())
		return function_refuse(CORELEND_ENDING_FULL);
	entry.stream = word_at(stream + C_FILE);
	if (function == CORELEND_FUNCTION_FILEBUF_SYNC) {
		entry.target = known->sync;
	} else if (function == CORELEND_FUNCTION_FILEBUF_OVERFLOW) {
		entry.target = known->put;
		entry.arguments[1] = entry.result = (uint8_t)call->words[1];
	} else {
		if (call->words[2] > CORELEND_LOOP_CALL_BYTES ||
		    !job_read(calls_next() + 1, call->words[1], call->words[2]))
			return function_refuse(CORELEND_ENDING_UNTRACKED);
		entry.target = known->write;
		entry.arguments[2] = entry.result = entry.input_bytes = call->words[2];
		entry.input_argument = 2;
	}
	return streams_log(&entry, &call->result);
}
