// SPDX-License-Identifier: MIT
#include "tools/trace/builder.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "tools/trace/format.h"

/* In symbols of the rules' bodies. The greatest takes up to 3 GiB. */
#define FIRST_CAPACITY (1U << 10)
#define GREATEST_CAPACITY (1U << 26)

static size_t room_for(size_t count)
{
	return count <= 1 ? count : 1UL << (64 - __builtin_clzl(count - 1));
}

bool array_extend(void *pointer, size_t used, size_t extra, size_t size)
{
	void *array;

	if (used + extra <= room_for(used))
		return true;
	memcpy(&array, pointer, sizeof(array));
	array = reallocarray(array, room_for(used + extra), size);
	if (array)
		memcpy(pointer, &array, sizeof(array));
	return array;
}

static void *map_grammar(uint32_t capacity)
{
	void *memory = mmap(NULL, sequitur_size(capacity), PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		return NULL;
	/* Digrams are looked up all over it. */
	madvise(memory, sequitur_size(capacity), MADV_HUGEPAGE);
	return memory;
}

static bool grow_grammar(struct sequitur *grammar)
{
	const struct sequitur old = *grammar;
	void *memory = old.capacity < GREATEST_CAPACITY ? map_grammar(2 * old.capacity) : NULL;

	if (!memory)
		return false;
	sequitur_grow(grammar, memory, 2 * old.capacity);
	munmap(old.nodes, sequitur_size(old.capacity));
	return true;
}

bool builder_start(struct trace_builder *builder, enum trace_kind kind, const char *program)
{
	void *memory;

	*builder = (struct trace_builder){ .trace = calloc(1, sizeof(struct trace)) };
	if (!builder->trace)
		return false;
	builder->trace->kind = kind;
	builder->trace->program = strdup(program);
	memory = builder->trace->program ? map_grammar(FIRST_CAPACITY) : NULL;
	if (memory)
		sequitur_init(&builder->grammar, memory, FIRST_CAPACITY);
	return memory;
}

bool builder_function(struct trace_builder *builder, uint64_t key, uint32_t *function)
{
	struct trace *trace = builder->trace;

	if (key_table_find(&builder->functions, key, function))
		return true;
	*function = trace->function_count;
	if (!array_extend(&trace->functions, *function, 1, sizeof(*trace->functions)) ||
	    !key_table_set(&builder->functions, key, *function))
		return false;
	trace->functions[trace->function_count++].name = NULL;
	return true;
}

bool builder_define(struct trace_builder *builder, uint64_t key, uint32_t function,
		    const int32_t *blocks, uint32_t size)
{
	struct trace *trace = builder->trace;

	if (trace->symbol_count + 1 >= TRACE_RULE || size >= TRACE_RULE - trace->block_count ||
	    !array_extend(&trace->symbols, trace->symbol_count, 1, sizeof(*trace->symbols)) ||
	    !array_extend(&trace->blocks, trace->block_count, size, sizeof(*trace->blocks)) ||
	    !key_table_set(&builder->symbols, key, trace->symbol_count))
		return false;
	trace->symbols[trace->symbol_count++] = (struct trace_symbol){
		.key = key, .function = function, .size = size ?: 1, .blocks = trace->block_count
	};
	for (uint32_t block = 0; block < size; block++)
		trace->blocks[trace->block_count++] = blocks[block];
	return true;
}

bool builder_append(struct trace_builder *builder, uint32_t symbol, const struct trace_call *call)
{
	struct trace *trace = builder->trace;

	if (trace->length == TRACE_LONGEST ||
	    (call && !array_extend(&trace->calls, trace->length, 1, sizeof(*call))))
		return false;
	while (!sequitur_append(&builder->grammar, symbol))
		if (!grow_grammar(&builder->grammar))
			return false;
	if (call)
		trace->calls[trace->length] = *call;
	trace->length++;
	return true;
}

/* @items holds what stands for each rule that is copied already, by its guard. */
static bool copy_rule(struct trace *trace, const struct sequitur_node *nodes, uint32_t guard,
		      uint32_t *items)
{
	uint32_t first = trace->item_count;

	if (!array_extend(&trace->rules, trace->rule_count, 1, sizeof(*trace->rules)))
		return false;
	for (uint32_t node = nodes[guard].next; node != guard; node = nodes[node].next) {
		uint32_t value = nodes[node].value;

		trace->items[trace->item_count++] = value & SEQUITUR_RULE ?
							    items[value & ~SEQUITUR_RULE] :
							    value;
	}
	items[guard] = TRACE_RULE | trace->rule_count;
	trace->rules[trace->rule_count++] =
		(struct trace_rule){ .first = first, .items = trace->item_count - first };
	return true;
}

/* Copies each rule after those that it names. The stack holds a place in each unfinished rule. */
static bool copy_grammar(struct trace *trace, const struct sequitur *grammar)
{
	const struct sequitur_node *nodes = grammar->nodes;
	uint32_t *items = calloc(grammar->nodes_used, sizeof(*items));
	uint32_t *stack = calloc(grammar->nodes_used, sizeof(*stack));
	size_t depth = 0;
	bool obtained;

	trace->items = calloc(grammar->symbols + 1UL, sizeof(*trace->items));
	obtained = items && stack && trace->items;
	if (obtained)
		stack[depth++] = SEQUITUR_START;
	while (obtained && depth) {
		uint32_t node = nodes[stack[depth - 1]].next, value = nodes[node].value;

		stack[depth - 1] = node;
		if (value & SEQUITUR_GUARD) {
			obtained = copy_rule(trace, nodes, node, items);
			depth--;
		} else if ((value & SEQUITUR_RULE) && !items[value & ~SEQUITUR_RULE]) {
			stack[depth++] = value & ~SEQUITUR_RULE;
		}
	}
	free(items);
	free(stack);
	return obtained;
}

struct trace *builder_finish(struct trace_builder *builder)
{
	struct trace *trace = builder->trace;

	if (!builder->grammar.nodes || !copy_grammar(trace, &builder->grammar) ||
	    trace_measure(trace)) {
		trace_free(trace);
		trace = NULL;
	}
	if (builder->grammar.nodes)
		munmap(builder->grammar.nodes, sequitur_size(builder->grammar.capacity));
	key_table_release(&builder->symbols);
	key_table_release(&builder->functions);
	*builder = (struct trace_builder){ 0 };
	return trace;
}

struct trace *trace_of_sequence(const uint32_t *sequence, uint32_t length,
				const struct trace_call *calls)
{
	struct trace_builder builder;
	const int32_t entry = 0;
	struct trace *trace;
	uint32_t function;
	bool obtained = builder_start(&builder, calls ? TRACE_CALLS : TRACE_PATHS, "sequence") &&
			builder_function(&builder, 0, &function);

	if (obtained) {
		builder.trace->functions[function].name = strdup("function");
		obtained = builder.trace->functions[function].name;
	}
	for (uint32_t at = 0; obtained && at < length; at++) {
		while (obtained && builder.trace->symbol_count <= sequence[at])
			obtained = builder_define(&builder, builder.trace->symbol_count, function,
						  &entry, !calls);
		obtained = obtained &&
			   builder_append(&builder, sequence[at], calls ? &calls[at] : NULL);
	}
	trace = builder_finish(&builder);
	if (obtained)
		return trace;
	trace_free(trace);
	return NULL;
}
