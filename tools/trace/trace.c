// SPDX-License-Identifier: MIT
/* Walks a trace's grammar. Nothing here recurses, since a file decides how deep its rules go. */
#include "tools/trace/trace.h"

#include <stdlib.h>

#include "tools/trace/format.h"
#include "tools/trace/key_table.h"

void trace_free(struct trace *trace)
{
	if (!trace)
		return;
	for (uint32_t index = 0; index < trace->function_count; index++)
		free(trace->functions[index].name);
	free(trace->program);
	free(trace->functions);
	free(trace->symbols);
	free(trace->blocks);
	free(trace->rules);
	free(trace->items);
	free(trace->calls);
	free(trace->passes);
	free(trace);
}

static const char *measure_rule(struct trace *trace, uint32_t number)
{
	struct trace_rule *rule = &trace->rules[number];

	if (rule->items < 2 && number != trace->rule_count - 1)
		return "a rule has fewer than two items";
	for (uint32_t at = rule->first; at < rule->first + rule->items; at++) {
		uint32_t item = trace->items[at], named = item & ~TRACE_RULE;

		if (item & TRACE_RULE) {
			if (named >= number)
				return "a rule names itself or a later one, which could make a cycle";
			rule->length += trace->rules[named].length;
			rule->size += trace->rules[named].size;
		} else {
			if (item >= trace->symbol_count)
				return "a rule names a symbol that does not exist";
			rule->length++;
			rule->size += trace->symbols[item].size;
		}
		if (rule->length > TRACE_LONGEST)
			return "its grammar expands to more than 2^30 symbols";
	}
	return NULL;
}

const char *trace_measure(struct trace *trace)
{
	if (!trace->rule_count)
		return "it has no start rule";
	for (uint32_t number = 0; number < trace->rule_count; number++) {
		const char *fault = measure_rule(trace, number);

		if (fault)
			return fault;
	}
	if (trace->rules[trace->rule_count - 1].length != trace->length)
		return "its grammar does not expand to its stated length";
	trace->rules[trace->rule_count - 1].count = 1;
	for (uint32_t number = trace->rule_count; number--;) {
		const struct trace_rule *rule = &trace->rules[number];

		if (!rule->count)
			return "a rule is never used";
		for (uint32_t at = rule->first; at < rule->first + rule->items; at++) {
			uint32_t item = trace->items[at];

			if (item & TRACE_RULE)
				trace->rules[item & ~TRACE_RULE].count += rule->count;
			else
				trace->symbols[item].count += rule->count;
		}
	}
	return NULL;
}

/* The items of a rule that are yet to be visited. */
struct remainder {
	uint32_t at;
	uint32_t end;
};

static struct remainder body_of(const struct trace *trace, uint32_t rule)
{
	uint32_t first = trace->rules[rule].first;

	return (struct remainder){ first, first + trace->rules[rule].items };
}

bool trace_walk(const struct trace *trace, uint32_t rule,
		bool (*visit)(void *context, uint32_t symbol), void *context)
{
	struct remainder *stack = malloc((rule + 1UL) * sizeof(*stack));
	size_t depth = 0;

	if (!stack)
		return false;
	stack[depth++] = body_of(trace, rule);
	while (depth) {
		struct remainder *top = &stack[depth - 1];
		uint32_t item;

		if (top->at == top->end) {
			depth--;
			continue;
		}
		item = trace->items[top->at++];
		if (item & TRACE_RULE)
			stack[depth++] = body_of(trace, item & ~TRACE_RULE);
		else if (!visit(context, item))
			break;
	}
	free(stack);
	return true;
}

static bool store_symbol(void *context, uint32_t symbol)
{
	uint32_t **next = context;

	*(*next)++ = symbol;
	return true;
}

uint32_t *trace_expand(const struct trace *trace)
{
	uint32_t *sequence = malloc((trace->length + 1UL) * sizeof(*sequence)), *next = sequence;

	if (sequence && trace_walk(trace, trace->rule_count - 1, store_symbol, &next))
		return sequence;
	free(sequence);
	return NULL;
}

uint32_t *trace_match(const struct trace *known, const struct trace *other)
{
	uint32_t *numbers = calloc(other->symbol_count + 1UL, sizeof(*numbers));
	uint32_t unknown = known->symbol_count;
	struct key_table table = { 0 };
	bool obtained = numbers;

	for (uint32_t symbol = 0; obtained && symbol < known->symbol_count; symbol++)
		obtained = key_table_set(&table, known->symbols[symbol].key, symbol);
	for (uint32_t symbol = 0; obtained && symbol < other->symbol_count; symbol++)
		if (!key_table_find(&table, other->symbols[symbol].key, &numbers[symbol]))
			numbers[symbol] = unknown++;
	key_table_release(&table);
	if (obtained)
		return numbers;
	free(numbers);
	return NULL;
}
