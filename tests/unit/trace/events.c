// SPDX-License-Identifier: MIT
/* Where blocks are cut into paths, and events that a wild program has scribbled on. */
#include <string.h>

#include "tests/fuzz/trace.h"
#include "tests/unit/unit.h"
#include "tools/trace/events.h"

static void emit(struct event_reader *reader, enum event event, uint64_t payload)
{
	events_read(reader, (uint64_t)event << PAYLOAD_BITS | payload);
}

/* Two functions: blocks a to d, and e to h. */
static void start(struct event_reader *reader, enum trace_kind kind)
{
	memset(reader, 0, sizeof(*reader));
	assert_true(builder_start(&reader->builder, kind, "program"));
	emit(reader, EVENT_TEXT, 'x');
	emit(reader, EVENT_FILE, true);
	for (uint64_t place = 0; place < 8; place++)
		emit(reader, place % 4 ? EVENT_DEFINE_BLOCK : EVENT_DEFINE_ENTRY, place);
}

/* A capital is a block that is reached in a higher frame. */
static void assert_cut(const char *blocks, const char *expected)
{
	char paths[64], *next = paths;
	struct event_reader reader;
	struct trace *trace;
	uint32_t *sequence;

	start(&reader, TRACE_PATHS);
	for (; *blocks; blocks++)
		emit(&reader, *blocks < 'a' ? EVENT_RETURN_TO : EVENT_REACH, *blocks % 32 - 1);
	trace = events_finish(&reader);
	sequence = trace_expand(trace);
	for (uint32_t at = 0; at < trace->length; at++) {
		const struct trace_symbol *path = &trace->symbols[sequence[at]];
		char entry = strcmp(trace->functions[path->function].name, "x+0x0") ? 'e' : 'a';

		for (uint32_t block = 0; block < path->size; block++)
			*next++ = entry + trace->blocks[path->blocks + block];
		*next++ = at + 1 < trace->length ? ' ' : '\0';
	}
	assert_string_equal(paths, expected);
	free(sequence);
	trace_free(trace);
}

static void a_path_ends_at_a_repeat_a_call_and_a_return(void **unused)
{
	assert_cut("abcbcbcd", "abc bc bcd");
	assert_cut("abbb", "ab b b");
	assert_cut("abefgCd", "ab efg cd");
	assert_cut("abacD", "ab ac d");
	assert_cut("afb", "a f b");
}

static void scribbled_events_still_give_a_sound_file(void **unused)
{
	unsigned int stopped = 0;

	for (unsigned int number = 0; number < 400; number++) {
		struct seed seed = seeded(number);
		struct event_reader reader;
		struct trace *trace;
		size_t size;
		void *file;

		start(&reader, number % 2 ? TRACE_CALLS : TRACE_PATHS);
		for (int count = 0; count < 20; count++)
			emit(&reader,
			     1 + below(&seed, number % 4 ? EVENT_EXIT + 1 : EVENT_RETURN_TO),
			     below(&seed, 30) ? below(&seed, 8) : PAYLOAD_MASK);
		trace = events_finish(&reader);
		stopped += !!reader.stopped;
		file = trace_encode(trace, &size);
		assert_true(try_as_trace(file, size));
		free(file);
		trace_free(trace);
	}
	assert_in_range(stopped, 50, 390);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_path_ends_at_a_repeat_a_call_and_a_return),
		cmocka_unit_test(scribbled_events_still_give_a_sound_file),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
