/* SPDX-License-Identifier: MIT */
/* Makes a trace from a sequence, a symbol at a time. Each step returns false if memory is short. */
#ifndef CORELEND_TOOLS_TRACE_BUILDER_H
#define CORELEND_TOOLS_TRACE_BUILDER_H

#include "common/learn/predict/sequitur.h"
#include "tools/trace/key_table.h"
#include "tools/trace/trace.h"

/**
 * struct trace_builder - a trace in the making
 * @trace: all but its grammar; the caller names its functions
 * @grammar: of the sequence so far
 * @symbols: the number of each symbol, by its key
 * @functions: the same for functions
 */
struct trace_builder {
	struct trace *trace;
	struct sequitur grammar;
	struct key_table symbols;
	struct key_table functions;
};

bool builder_start(struct trace_builder *builder, enum trace_kind kind, const char *program);

/* Finds the number of the function with @key. One that is new has a NULL name. */
bool builder_function(struct trace_builder *builder, uint64_t key, uint32_t *function);

/* Adds a symbol, which gets the next number. Only a path has @blocks, and @size is their number. */
bool builder_define(struct trace_builder *builder, uint64_t key, uint32_t function,
		    const int32_t *blocks, uint32_t size);

/* @call is for traces of calls. Fails at TRACE_LONGEST too; what came before is kept. */
bool builder_append(struct trace_builder *builder, uint32_t symbol, const struct trace_call *call);

/* Releases the builder, even one that failed to start. Returns the trace, or NULL. */
struct trace *builder_finish(struct trace_builder *builder);

/*
 * Makes a trace of any @sequence of small numbers. Symbol n has key n, and belongs to the one
 * function. A path has one block; @calls is NULL for paths.
 */
struct trace *trace_of_sequence(const uint32_t *sequence, uint32_t length,
				const struct trace_call *calls);

/* Makes room for @extra more in the array at @pointer, whose @used elements all came this way. */
bool array_extend(void *pointer, size_t used, size_t extra, size_t size);

#endif
