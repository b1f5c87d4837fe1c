/* SPDX-License-Identifier: MIT */
/* A recorded run of a program, held as its grammar. Documentation/traces.md has the file format. */
#ifndef CORELEND_TOOLS_TRACE_H
#define CORELEND_TOOLS_TRACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/loop_pass.h"
#include "lib/trace/observer_protocol.h"

/* The longest sequence that a trace may stand for, in symbols: 4 GiB once it is expanded. */
#define TRACE_LONGEST (1U << 30)

/* An item of a rule's body is the number of a symbol, or this with the number of a rule. */
#define TRACE_RULE 0x40000000U

#define TRACE_ERROR_SIZE 256

enum trace_kind {
	TRACE_PATHS = 1, /* each symbol is an acyclic path through one function */
	TRACE_CALLS = 2, /* each is a corelend_call(): its site, and how its argument changed */
	TRACE_LOOPS = 3, /* each is a pass through a loop: which, and about how long */
};

/**
 * struct trace_function - a function of the traced program
 * @name: from the symbol table, or else the file and offset; for a loop, with its source line
 */
struct trace_function {
	char *name;
};

/**
 * struct trace_symbol - a terminal of the grammar
 * @key: the same in every run of one build of the program, whatever the input or load address
 * @count: how often the symbol occurs in the sequence
 * @function: an index into the trace's functions
 * @size: the basic blocks of a path, at least one; 1 for a call or a pass
 * @blocks: for a path, where its blocks start in the trace's blocks
 */
struct trace_symbol {
	uint64_t key;
	uint32_t count;
	uint32_t function;
	uint32_t size;
	uint32_t blocks;
};

/**
 * struct trace_rule - a rule of the grammar
 * @first: where its body starts in the trace's items
 * @items: how many items the body has; two or more, but for the start rule
 * @length: how many symbols it expands to
 * @count: how often it is expanded in the whole sequence
 * @size: the sum of the sizes of the symbols that it expands to
 */
struct trace_rule {
	uint32_t first;
	uint32_t items;
	uint32_t length;
	uint32_t count;
	uint64_t size;
};

/**
 * struct trace_call - one outermost corelend_call()
 * @duration_ns: the time in its function
 * @gap_ns: the time from the previous call's return to this one's start, deferred actions included;
 *          for the first call, from the program's start
 * @footprint: what it touched
 */
struct trace_call {
	uint64_t duration_ns;
	uint64_t gap_ns;
	struct footprint footprint;
};

/* @gap_ns is the time since the previous pass ended, or the program started. */
struct trace_pass {
	uint64_t gap_ns;
	struct loop_pass pass;
};

/**
 * struct trace - everything that a trace file holds
 * @kind: what its symbols are
 * @program: the command that was recorded, for people to read
 * @length: how many symbols the sequence has
 * @tail_ns: for calls and loops, the time from the last one's end to the program's end
 * @functions: the functions that symbols name
 * @function_count: their number
 * @symbols: the terminals
 * @symbol_count: their number
 * @blocks: the blocks of all paths, each as its offset in bytes from its function's start
 * @block_count: their number
 * @rules: a rule names only rules before it, and the last one is the start rule
 * @rule_count: their number, at least one
 * @items: the bodies of all rules
 * @item_count: their number
 * @calls: for calls, one for each of the @length symbols; otherwise NULL
 * @passes: the same for loops
 */
struct trace {
	enum trace_kind kind;
	char *program;
	uint32_t length;
	uint64_t tail_ns;
	struct trace_function *functions;
	uint32_t function_count;
	struct trace_symbol *symbols;
	uint32_t symbol_count;
	int32_t *blocks;
	uint32_t block_count;
	struct trace_rule *rules;
	uint32_t rule_count;
	uint32_t *items;
	uint32_t item_count;
	struct trace_call *calls;
	struct trace_pass *passes;
};

/**
 * trace_load() - read and check a trace file
 * @path: the file
 * @error: receives what is wrong with it, without its name
 *
 * Return: the trace, for trace_free(); or NULL.
 */
struct trace *trace_load(const char *path, char error[TRACE_ERROR_SIZE]);

/* The same for the @size bytes of a file. */
struct trace *trace_decode(const void *bytes, size_t size, char error[TRACE_ERROR_SIZE]);

/* Returns the @size bytes of the trace's file, for free(); or NULL if memory is short. */
void *trace_encode(const struct trace *trace, size_t *size);

void trace_free(struct trace *trace);

/**
 * trace_walk() - visit the symbols that a rule expands to, in order
 * @trace: the trace
 * @rule: the rule's number
 * @visit: takes each symbol's number, and returns whether to go on
 * @context: for @visit
 *
 * Return: false if memory is short.
 */
bool trace_walk(const struct trace *trace, uint32_t rule,
		bool (*visit)(void *context, uint32_t symbol), void *context);

/**
 * trace_expand() - write out the sequence
 * @trace: the trace
 *
 * Return: the numbers of its @trace->length symbols, for free(); or NULL if memory is short.
 */
uint32_t *trace_expand(const struct trace *trace);

/**
 * trace_match() - number one trace's symbols as another run of the same program does
 * @known: the trace whose numbers count
 * @other: the trace to be translated
 *
 * Return: for each symbol of @other, the number of the same symbol in @known; those that @known
 * lacks get distinct numbers from @known->symbol_count up. For free(); NULL if memory is short.
 */
uint32_t *trace_match(const struct trace *known, const struct trace *other);

/**
 * trace_call_commits() - tell whether a correctly predicted call would commit, had it run early
 * @call: the call
 * @ahead: how many calls before it had not yet returned when its job copied the program's memory;
 *         the gaps after those calls had not run either
 * @own: how many of the calls just before it ran in the same job, so that it saw their writes
 */
static inline bool trace_call_commits(const struct trace_call *call, uint32_t ahead, uint32_t own)
{
	uint64_t unseen = ahead < TRACE_WINDOW ? (1ULL << ahead) - 1 : UINT64_MAX;
	uint64_t seen = own < TRACE_WINDOW ? (1ULL << own) - 1 : UINT64_MAX;
	const struct footprint *found = &call->footprint;

	return !found->obstacle && !(found->call_conflicts & unseen & ~seen) &&
	       !(found->gap_conflicts & unseen) &&
	       !(found->distant_conflict && found->distant_conflict < ahead);
}

#endif
