// SPDX-License-Identifier: MIT
/* Whatever the reader accepts must be safe to use, and agree with itself. A fault aborts. */
#include "tests/fuzz/trace.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "tools/corelend/trace/trace.h"
#include "tools/eval/support.h"
#include "tools/trace/format.h"

/* Longer sequences would only slow the search. */
#define LONGEST_EXPANDED 100000

static void check_expansion(const struct trace *trace)
{
	uint32_t *counts = allocate(trace->symbol_count, sizeof(*counts));
	uint32_t *sequence = trace_expand(trace), *numbers = trace_match(trace, trace);

	assert(sequence && numbers);
	for (uint32_t at = 0; at < trace->length; at++)
		counts[sequence[at]]++;
	for (uint32_t symbol = 0; symbol < trace->symbol_count; symbol++)
		assert(counts[symbol] == trace->symbols[symbol].count && numbers[symbol] == symbol);
	free(numbers);
	free(sequence);
	free(counts);
}

static void check_round_trip(const struct trace *trace)
{
	char error[TRACE_ERROR_SIZE];
	size_t size, size_again;
	void *file = trace_encode(trace, &size), *file_again;
	struct trace *again = trace_decode(file, size, error);

	assert(again);
	file_again = trace_encode(again, &size_again);
	assert(size == size_again && !memcmp(file, file_again, size));
	free(file_again);
	trace_free(again);
	free(file);
}

bool try_as_trace(const uint8_t *data, size_t size)
{
	char error[TRACE_ERROR_SIZE] = "";
	void *sealed = memcpy(allocate(size, 1), data, size);
	struct trace *trace;

	trace_free(trace_decode(data, size, error));
	if (size >= sizeof(struct trace_header))
		trace_seal(sealed, size);
	*error = '\0';
	trace = trace_decode(sealed, size, error);
	free(sealed);
	assert(!trace == !!*error);
	if (!trace)
		return false;
	check_round_trip(trace);
	if (trace->length <= LONGEST_EXPANDED)
		check_expansion(trace);
	make_names_printable(trace);
	json_decref(summarise_trace(trace, 3, 8));
	trace_free(trace);
	return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	try_as_trace(data, size);
	return 0;
}
