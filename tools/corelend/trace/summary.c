// SPDX-License-Identifier: MIT
/*
 * corelend trace summary. The grammar cuts the sequence into sub-paths: going down from the start
 * rule, each is the first rule or symbol that is short enough. So they do not overlap, and their
 * shares add up to the whole. A path costs its blocks, and a call or a pass its symbol's mean duration.
 */
#include <stdlib.h>
#include <string.h>

#include "common/units.h"
#include "tools/corelend/trace/trace.h"
#include "tools/corelend/util/json_get.h"
#include "tools/eval/support.h"

/**
 * struct cost_table - numbers for each symbol, and then for each rule
 * @trace: the trace
 * @costs: what one use of it costs
 * @uses: how often it is a sub-path
 * @position: for a walk
 */
struct cost_table {
	const struct trace *trace;
	double *costs;
	uint32_t *uses;
	uint32_t position;
};

/* The steps of a sub-path, with each run of one symbol as one step. */
struct steps {
	const struct trace *trace;
	json_t *list;
	json_t *times;
	uint32_t symbol;
};

static size_t index_of(const struct trace *trace, uint32_t item)
{
	return item & TRACE_RULE ? trace->symbol_count + (item & ~TRACE_RULE) : item;
}

static bool add_duration(void *context, uint32_t symbol)
{
	struct cost_table *table = context;
	const struct trace *trace = table->trace;
	uint64_t duration_ns = trace->calls ? trace->calls[table->position].duration_ns :
					      trace->passes[table->position].pass.duration_ns;

	table->position++;
	table->costs[symbol] += (double)duration_ns / trace->symbols[symbol].count;
	return true;
}

static void find_costs(struct cost_table *table)
{
	const struct trace *trace = table->trace;

	if (trace->kind != TRACE_PATHS)
		require_memory(trace_walk(trace, trace->rule_count - 1, add_duration, table));
	for (uint32_t symbol = 0; trace->kind == TRACE_PATHS && symbol < trace->symbol_count;
	     symbol++)
		table->costs[symbol] = trace->symbols[symbol].size;
	for (uint32_t number = 0; number < trace->rule_count; number++) {
		const struct trace_rule *rule = &trace->rules[number];

		for (uint32_t at = rule->first; at < rule->first + rule->items; at++)
			table->costs[trace->symbol_count + number] +=
				table->costs[index_of(trace, trace->items[at])];
	}
}

static void cut_into_sub_paths(struct cost_table *table, uint32_t longest)
{
	const struct trace *trace = table->trace;
	uint32_t *rule_uses = table->uses + trace->symbol_count, start = trace->rule_count - 1;

	rule_uses[start] = 1;
	for (uint32_t number = trace->rule_count; number--;) {
		const struct trace_rule *rule = &trace->rules[number];

		if (rule->length <= longest && number != start)
			continue;
		for (uint32_t at = rule->first; at < rule->first + rule->items; at++)
			table->uses[index_of(trace, trace->items[at])] += rule_uses[number];
		rule_uses[number] = 0;
	}
}

static double share_of(const struct cost_table *table, double cost)
{
	double total = table->costs[table->trace->symbol_count + table->trace->rule_count - 1];

	return total > 0 ? cost / total : 0;
}

static bool add_step(void *context, uint32_t symbol)
{
	struct steps *steps = context;

	if (!steps->times || steps->symbol != symbol) {
		json_t *step = symbol_to_json(steps->trace, symbol);

		steps->symbol = symbol;
		steps->times = json_integer(0);
		require_memory(!json_object_set_new(step, "times", steps->times) &&
			       !json_array_append_new(steps->list, step));
	}
	json_integer_set(steps->times, json_integer_value(steps->times) + 1);
	return true;
}

static json_t *sub_path_to_json(const struct cost_table *table, size_t index)
{
	const struct trace *trace = table->trace;
	struct steps steps = { .trace = trace, .list = json_array() };
	json_int_t length = 1;

	if (index < trace->symbol_count) {
		add_step(&steps, index);
	} else {
		length = trace->rules[index - trace->symbol_count].length;
		require_memory(trace_walk(trace, index - trace->symbol_count, add_step, &steps));
	}
	return json_pack("{s:f, s:I, s:I, s:o}", "share",
			 share_of(table, table->uses[index] * table->costs[index]), "count",
			 (json_int_t)table->uses[index], "length", length, "steps", steps.list);
}

static json_t *hottest_sub_paths(const struct cost_table *table, uint32_t top)
{
	size_t count = (size_t)table->trace->symbol_count + table->trace->rule_count, *order;
	double *negated_costs = allocate(count, sizeof(*negated_costs));
	json_t *list = json_array();

	for (size_t index = 0; index < count; index++)
		negated_costs[index] = -table->costs[index] * table->uses[index];
	order = rank_numbers(negated_costs, count);
	for (size_t rank = 0; rank < count && json_array_size(list) < top; rank++)
		if (table->uses[order[rank]])
			json_array_append_new(list, sub_path_to_json(table, order[rank]));
	free(order);
	free(negated_costs);
	return list;
}

static json_t *hottest_functions(const struct cost_table *table, uint32_t top)
{
	const struct trace *trace = table->trace;
	double *negated_costs = allocate(trace->function_count, sizeof(*negated_costs));
	uint32_t *counts = allocate(trace->function_count, sizeof(*counts));
	json_t *list = json_array();
	size_t *order;

	for (uint32_t index = 0; index < trace->symbol_count; index++) {
		const struct trace_symbol *symbol = &trace->symbols[index];

		negated_costs[symbol->function] -= table->costs[index] * symbol->count;
		counts[symbol->function] += symbol->count;
	}
	order = rank_numbers(negated_costs, trace->function_count);
	for (size_t rank = 0; rank < trace->function_count && rank < top; rank++)
		json_array_append_new(list,
				      json_pack("{s:s, s:f, s:I}", "function",
						trace->functions[order[rank]].name, "share",
						share_of(table, 0 - negated_costs[order[rank]]),
						"count", (json_int_t)counts[order[rank]]));
	free(order);
	free(counts);
	free(negated_costs);
	return list;
}

static json_t *calls_to_json(const struct trace *trace)
{
	json_int_t inside_ns = 0, between_ns = trace->tail_ns, pages = 0, written_pages = 0;
	json_int_t obstructed[TRACE_OBSTACLES] = { 0 }, on_previous = 0, on_window = 0;
	json_t *obstacles = json_object();

	for (uint32_t index = 0; index < trace->length; index++) {
		const struct trace_call *call = &trace->calls[index];

		inside_ns += call->duration_ns;
		between_ns += call->gap_ns;
		pages += call->footprint.pages;
		written_pages += call->footprint.written_pages;
		obstructed[call->footprint.obstacle]++;
		on_previous += !call->footprint.obstacle && !trace_call_commits(call, 1, 0);
		on_window += !call->footprint.obstacle &&
			     !trace_call_commits(call, TRACE_WINDOW, 0);
	}
	for (int obstacle = TRACE_NO_OBSTACLE + 1; obstacle < TRACE_OBSTACLES; obstacle++)
		if (obstructed[obstacle])
			json_object_set_new(obstacles, trace_obstacle_name(obstacle),
					    json_integer(obstructed[obstacle]));
	return json_pack("{s:I, s:I, s:f, s:f, s:I, s:I, s:o}", "inside_ns", inside_ns,
			 "between_ns", between_ns, "mean_pages",
			 (double)pages / (trace->length ?: 1), "mean_written_pages",
			 (double)written_pages / (trace->length ?: 1), "conflicts_1_ahead",
			 on_previous, "conflicts_64_ahead", on_window, "obstacles", obstacles);
}

static json_t *passes_to_json(const struct trace *trace)
{
	json_int_t inside_ns = 0, between_ns = trace->tail_ns, iterations = 0, committed = 0;
	json_int_t jobs = 0, busy_ns = 0, cost_ns = 0;

	for (const struct trace_pass *at = trace->passes; at < trace->passes + trace->length;
	     at++) {
		inside_ns += at->pass.duration_ns;
		between_ns += at->gap_ns;
		iterations += at->pass.iterations;
		committed += at->pass.committed;
		jobs += at->pass.jobs;
		busy_ns += at->pass.busy_ns;
		cost_ns += at->pass.cost_ns;
	}
	return json_pack("{s:I, s:I, s:I, s:I, s:I, s:I, s:I}", "inside_ns", inside_ns,
			 "between_ns", between_ns, "iterations", iterations, "committed", committed,
			 "jobs", jobs, "busy_ns", busy_ns, "cost_ns", cost_ns);
}

json_t *summarise_trace(const struct trace *trace, uint32_t top, uint32_t longest)
{
	size_t count = (size_t)trace->symbol_count + trace->rule_count;
	struct cost_table table = { .trace = trace,
				    .costs = allocate(count, sizeof(*table.costs)),
				    .uses = allocate(count, sizeof(*table.uses)) };
	json_int_t blocks = trace->rules[trace->rule_count - 1].size;
	json_t *summary;

	find_costs(&table);
	cut_into_sub_paths(&table, longest);
	summary = json_pack("{s:s, s:s, s:I, s:I, s:I, s:I, s:o, s:o, s:o}", "kind",
			    trace_kind_name(trace->kind), "program", trace->program, "length",
			    (json_int_t)trace->length, "symbols", (json_int_t)trace->symbol_count,
			    "rules", (json_int_t)trace->rule_count, "items",
			    (json_int_t)trace->item_count,
			    trace->calls  ? "calls" :
			    trace->passes ? "passes" :
					    "blocks",
			    trace->calls  ? calls_to_json(trace) :
			    trace->passes ? passes_to_json(trace) :
					    json_integer(blocks),
			    "functions", hottest_functions(&table, top), "sub_paths",
			    hottest_sub_paths(&table, top));
	require_memory(summary);
	free(table.costs);
	free(table.uses);
	return summary;
}

static void print_calls(const json_t *calls, double length)
{
	const char *obstacle;
	json_t *count;

	printf("Time       %.3f s in calls, %.1f us each; %.3f s outside them\n",
	       get_real(calls, "inside_ns") / SECOND,
	       get_real(calls, "inside_ns") / MICROSECOND / (length ?: 1),
	       get_real(calls, "between_ns") / SECOND);
	printf("Pages      %.1f touched by a call, %.1f changed\n", get_real(calls, "mean_pages"),
	       get_real(calls, "mean_written_pages"));
	printf("Conflicts  %.0f calls if run 1 ahead, %.0f if run %d ahead\n",
	       get_real(calls, "conflicts_1_ahead"), get_real(calls, "conflicts_64_ahead"),
	       TRACE_WINDOW);
	json_object_foreach(json_object_get(calls, "obstacles"), obstacle, count)
		printf("Serial     %.0f calls: %s\n", json_number_value(count), obstacle);
}

static void print_passes(const json_t *passes)
{
	printf("Time       %.3f s in passes, run serially; %.3f s outside them\n",
	       get_real(passes, "inside_ns") / SECOND, get_real(passes, "between_ns") / SECOND);
	printf("Ahead      %.0f of %.0f iterations, in %.0f jobs\n", get_real(passes, "committed"),
	       get_real(passes, "iterations"), get_real(passes, "jobs"));
	if (get_real(passes, "busy_ns"))
		printf("Cost       %.1f%% of the jobs' time, to start, check and commit them\n",
		       100 * get_real(passes, "cost_ns") / get_real(passes, "busy_ns"));
}

static void print_sub_path(const json_t *sub_path)
{
	const char *function = NULL;
	size_t index;
	json_t *step;

	printf("%5.1f%% %10.0f ", 100 * get_real(sub_path, "share"), get_real(sub_path, "count"));
	json_array_foreach(json_object_get(sub_path, "steps"), index, step) {
		if (!function || strcmp(function, get_text(step, "function")))
			printf("%s %s", function ? "," : "", get_text(step, "function"));
		function = get_text(step, "function");
		printf(" #%.0f", get_real(step, "symbol"));
		if (get_real(step, "times") > 1)
			printf("x%.0f", get_real(step, "times"));
	}
	putchar('\n');
}

void print_summary(const json_t *summary)
{
	const json_t *calls = json_object_get(summary, "calls");
	const json_t *passes = json_object_get(summary, "passes");
	const char *measure = calls || passes ? "TIME" : "BLOCKS";
	size_t index;
	json_t *row;

	printf("Program    %s\nTrace      %.0f %s, %.0f distinct", get_text(summary, "program"),
	       get_real(summary, "length"), passes ? "passes" : get_text(summary, "kind"),
	       get_real(summary, "symbols"));
	if (!calls && !passes)
		printf(", through %.0f blocks", get_real(summary, "blocks"));
	printf("\nGrammar    %.0f rules of %.0f items\n", get_real(summary, "rules"),
	       get_real(summary, "items"));
	if (calls)
		print_calls(calls, get_real(summary, "length"));
	if (passes)
		print_passes(passes);
	printf("\n%6s %10s  %s\n", measure,
	       passes ? "PASSES" :
	       calls  ? "CALLS" :
			"PATHS",
	       passes ? "LOOP" : "FUNCTION");
	json_array_foreach(json_object_get(summary, "functions"), index, row)
		printf("%5.1f%% %10.0f  %s\n", 100 * get_real(row, "share"), get_real(row, "count"),
		       get_text(row, "function"));
	printf("\n%6s %10s  SUB-PATH\n", measure, "TIMES");
	json_array_foreach(json_object_get(summary, "sub_paths"), index, row)
		print_sub_path(row);
}
