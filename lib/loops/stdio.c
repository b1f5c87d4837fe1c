// SPDX-License-Identifier: MIT
/*
 * A job cannot know how full a stream's buffer is. So it formats its output, and logs the bytes. The
 * program passes those to the stream call by call, and so writes the buffer out at the same places.
 */
#include <stdarg.h>
#include <stdio.h>

#include "lib/loops/worker.h"

/* In a FILE's flags. */
#define UNBUFFERED 0x2
#define NO_WRITES 0x8
#define LINE_BUFFERED 0x200
#define IS_PUTTING 0x800

/* The x86-64 ABI's va_list. */
struct arguments {
	uint32_t word_offset, vector_offset;
	uintptr_t stack;
	const void *registers;
};

typedef int format_function(char *text, size_t size, int flag, size_t room, uintptr_t format,
			    struct arguments *arguments);

/* Where each has its stream and its text, among its arguments; -1 for stdout. */
static const struct form {
	int8_t stream, text;
	bool has_flag, has_list;
} forms[] = {
	[CORELEND_FUNCTION_PRINTF] = { -1, 0 },
	[CORELEND_FUNCTION_FPRINTF] = { 0, 1 },
	[CORELEND_FUNCTION_VPRINTF] = { -1, 0, .has_list = true },
	[CORELEND_FUNCTION_VFPRINTF] = { 0, 1, .has_list = true },
	[CORELEND_FUNCTION_PRINTF_CHK] = { -1, 1, .has_flag = true },
	[CORELEND_FUNCTION_FPRINTF_CHK] = { 0, 2, .has_flag = true },
	[CORELEND_FUNCTION_VPRINTF_CHK] = { -1, 1, .has_flag = true, .has_list = true },
	[CORELEND_FUNCTION_VFPRINTF_CHK] = { 0, 2, .has_flag = true, .has_list = true },
	[CORELEND_FUNCTION_PUTS] = { -1, 0 },
	[CORELEND_FUNCTION_FPUTS] = { 1, 0 },
	[CORELEND_FUNCTION_FWRITE] = { 3, 0 },
	[CORELEND_FUNCTION_PUTCHAR] = { -1, 0 },
	[CORELEND_FUNCTION_PUTC] = { 1, 0 },
	[CORELEND_FUNCTION_OVERFLOW] = { 0, 1 },
	[CORELEND_FUNCTION_FFLUSH] = { 0, 0 },
};

#define READ_MEMBER(copy, stream, member) \
	job_read(&(copy)->member, (stream) + offsetof(FILE, member), sizeof((copy)->member))

/* Only one that has been written to already has a buffer, and keeps its flags. */
static bool is_putting(const FILE *stream)
{
	return (stream->_flags & (NO_WRITES | IS_PUTTING)) == IS_PUTTING;
}

/* Just after setvbuf() it is not, and the pieces of one printf() then go otherwise than its whole. */
static bool is_settled(const FILE *stream)
{
	return stream->_IO_write_end == (stream->_flags & (UNBUFFERED | LINE_BUFFERED) ?
						 stream->_IO_buf_base :
						 stream->_IO_buf_end);
}

bool stdio_prepare(uintptr_t stream)
{
	const size_t pointers = offsetof(FILE, _IO_read_ptr);
	struct {
		/* NOLINTNEXTLINE(cert-fio38-c,misc-non-copyable-objects): it is only looked at */
		FILE file;
		uintptr_t methods;
	} copy;

	/* First, so that these reads do not count for the whole page. Not in vain, as for input. */
	if (!is_repetition() && !bytes_find(stream) &&
	    (!pages_read(&copy.file._flags, stream, sizeof(copy.file._flags)) ||
	     !is_putting(&copy.file) || !bytes_move_page(stream, 0)))
		return false;
	if (!job_read(&copy.methods, stream + sizeof(FILE), sizeof(copy.methods)) ||
	    copy.methods != worker->shared.job.libc.file_methods ||
	    !READ_MEMBER(&copy.file, stream, _flags) || !READ_MEMBER(&copy.file, stream, _mode) ||
	    !READ_MEMBER(&copy.file, stream, _fileno) ||
	    !job_read(&copy.file._IO_write_end, stream + offsetof(FILE, _IO_write_end),
		      3 * sizeof(char *)) ||
	    !is_settled(&copy.file) || !is_putting(&copy.file) || copy.file._mode >= 0 ||
	    !calls_note_output(copy.file._fileno,
			       copy.file._IO_buf_end - copy.file._IO_buf_base - 1))
		return false;
	return is_repetition() ||
	       (bytes_reserve(stream + pointers, offsetof(FILE, _IO_write_end) - pointers) &&
		bytes_reserve(stream + offsetof(FILE, _offset), sizeof(copy.file._offset)));
}

/* Returns the length, or -1. Nothing is stored after it, where a repetition has its next call. */
static long format_text(const struct form *form, struct function_call *call, char *text)
{
	const size_t room = CORELEND_LOOP_CALL_BYTES;
	struct arguments arguments = { (form->text + 1) * sizeof(*call->words), sizeof(call->words),
				       call->stack + sizeof(uintptr_t), call };
	long length;

	if (form->has_list && !job_read(&arguments, call->words[form->text + 1], sizeof(arguments)))
		return -1;
	length = ((format_function *)worker->shared.job.libc.format)(
		worker->text, room, form->has_flag ? call->words[form->text - 1] : 0, room,
		call->words[form->text], &arguments);
	if (length < 0 || length >= (long)room)
		return -1;
	copy_bytes(text, worker->text, length);
	return length;
}

/* The same. */
static long gather_text(enum corelend_loop_function function, struct function_call *call,
			char *text)
{
	long length;

	if (function < CORELEND_FUNCTION_PUTS)
		return format_text(&forms[function], call, text);
	if (function != CORELEND_FUNCTION_FWRITE)
		length = job_measure(call->words[0], CORELEND_LOOP_CALL_BYTES);
	else if (__builtin_mul_overflow(call->words[1], call->words[2], &length) ||
		 length > (long)CORELEND_LOOP_CALL_BYTES)
		return -1;
	return length < 0 || !job_read(text, call->words[0], length) ? -1 : length;
}

/* What glibc's @function returns when the stream has answered @taken for @length bytes. */
static long result_of(enum corelend_loop_function function, const struct function_call *call,
		      long length, long taken)
{
	if (function == CORELEND_FUNCTION_FWRITE) {
		if (!length)
			return 0;
		return taken == length || taken == EOF ? call->words[2] : taken / call->words[1];
	}
	if (function > CORELEND_FUNCTION_FWRITE)
		return taken;
	if (taken != length)
		return EOF;
	return function == CORELEND_FUNCTION_FPUTS ? 1 : length;
}

enum verdict stdio_call(enum corelend_loop_function function, struct function_call *call)
{
	const struct corelend_loop_libc *libc = &worker->shared.job.libc;
	struct corelend_loop_call entry = { .kind = CORELEND_CALL_STREAM }, *next = calls_next();
	enum verdict verdict;
	long length = 0, taken;

	if (function == CORELEND_FUNCTION_OVERFLOW && (int)call->words[1] == EOF)
		return VERDICT_DECLINED;
	if (forms[function].stream >= 0)
		entry.stream = call->words[forms[function].stream];
	else if (!job_read(&entry.stream, libc->stdout_pointer, sizeof(entry.stream)))
		return VERDICT_DECLINED;
	if (!streams_use(entry.stream, false))
		return entry.stream ? VERDICT_DECLINED : function_refuse(CORELEND_ENDING_UNTRACKED);
	if (!calls_have_room())
		return function_refuse(CORELEND_ENDING_FULL);
	if (function == CORELEND_FUNCTION_FFLUSH) {
		entry.target = libc->flush;
		entry.arguments[0] = entry.stream;
	} else if (function > CORELEND_FUNCTION_FWRITE) {
		entry.target = libc->put;
		entry.arguments[0] = entry.result = (uint8_t)call->words[forms[function].text];
		entry.arguments[1] = entry.stream;
		entry.input_bytes = 1;
	} else {
		length = gather_text(function, call, (char *)(next + 1));
		if (length < 0)
			return function_refuse(CORELEND_ENDING_UNTRACKED);
		if (function == CORELEND_FUNCTION_PUTS)
			((char *)(next + 1))[length++] = '\n';
		entry.target = libc->write;
		entry.arguments[0] = entry.stream;
		entry.arguments[2] = entry.result = entry.input_bytes = length;
		entry.input_argument = 2;
		worker->shared.answer.largest_write = larger(worker->shared.answer.largest_write,
							     length);
	}
	verdict = streams_log(&entry, &taken);
	if (verdict != VERDICT_REFUSED)
		call->result = result_of(function, call, length, taken);
	return verdict;
}
