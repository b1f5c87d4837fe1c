// SPDX-License-Identifier: MIT
/* Traces through their files and back, and files that are wrong in every way. */
#include <string.h>

#include "common/units.h"
#include "tests/fuzz/trace.h"
#include "tests/unit/unit.h"
#include "tools/corelend/trace/trace.h"
#include "tools/eval/support.h"
#include "tools/trace/builder.h"
#include "tools/trace/format.h"

#define MUTANTS 20000

/* Copies of earlier stretches give a deep grammar. */
static uint32_t *random_sequence(struct seed *seed, uint32_t length, uint32_t alphabet)
{
	uint32_t *sequence = allocate(length, sizeof(*sequence)), distance = 0;

	for (uint32_t at = 0; at < length; at++) {
		if (!below(seed, 6))
			distance = below(seed, 2) * below(seed, at + 1);
		sequence[at] = distance ? sequence[at - distance] : below(seed, alphabet);
	}
	return sequence;
}

static struct trace_call *random_calls(struct seed *seed, uint32_t length)
{
	struct trace_call *calls = allocate(length, sizeof(*calls));

	for (struct trace_call *call = calls; call < calls + length; call++) {
		call->duration_ns = 1ULL << below(seed, 40);
		call->gap_ns = below(seed, 1000);
		call->footprint.call_conflicts = 1ULL << below(seed, 64);
		call->footprint.gap_conflicts = UINT64_MAX << below(seed, 64);
		call->footprint.distant_conflict = below(seed, 500);
		call->footprint.pages = below(seed, 300);
		call->footprint.written_pages = below(seed, call->footprint.pages);
		call->footprint.new_pages = below(seed, call->footprint.pages);
		call->footprint.obstacle = below(seed, TRACE_OBSTACLES);
	}
	return calls;
}

#define DRAW_FIELD(member) trace->passes[index].pass.member = 1ULL << below(seed, 40);

static void turn_into_loops(struct trace *trace, struct seed *seed)
{
	trace->kind = TRACE_LOOPS;
	trace->block_count = 0;
	trace->passes = allocate(trace->length, sizeof(*trace->passes));
	for (uint32_t index = 0; index < trace->length; index++) {
		trace->passes[index].gap_ns = below(seed, 1000);
		LOOP_PASS_FIELDS(DRAW_FIELD)
	}
}

static uint8_t *random_file(unsigned int number, uint32_t length, size_t *size)
{
	struct seed seed = seeded(number);
	uint32_t *sequence = random_sequence(&seed, length, 5);
	struct trace_call *calls = number % 2 ? random_calls(&seed, length) : NULL;
	struct trace *trace = trace_of_sequence(sequence, length, calls);
	uint8_t *file;

	if (number % 4 == 2)
		turn_into_loops(trace, &seed);
	file = trace_encode(trace, size);
	trace_free(trace);
	free(calls);
	free(sequence);
	return file;
}

static void assert_refused(const void *file, size_t size, const char *reason)
{
	char error[TRACE_ERROR_SIZE] = "";

	assert_null(trace_decode(file, size, error));
	if (!strstr(error, reason))
		fail_msg("expected '%s' in '%s'", reason, error);
}

/* Sequitur's two properties, on the grammar as a file holds it. */
static void assert_properties(const struct trace *trace)
{
	uint32_t *uses = allocate(trace->rule_count, sizeof(*uses));
	struct key_table digrams = { 0 };

	for (const struct trace_rule *rule = trace->rules; rule < trace->rules + trace->rule_count;
	     rule++) {
		for (uint32_t at = rule->first, first; at < rule->first + rule->items; at++) {
			uint64_t digram;

			if (trace->items[at] & TRACE_RULE)
				uses[trace->items[at] & ~TRACE_RULE]++;
			if (at == rule->first)
				continue;
			digram = (uint64_t)trace->items[at - 1] << 32 | trace->items[at];
			if (key_table_find(&digrams, digram, &first))
				assert_int_equal(first, at - 1);
			else
				assert_true(key_table_set(&digrams, digram, at));
		}
	}
	for (uint32_t rule = 0; rule + 1 < trace->rule_count; rule++)
		assert_true(uses[rule] >= 2);
	key_table_release(&digrams);
	free(uses);
}

static void a_file_expands_to_what_was_recorded(void **unused)
{
	for (unsigned int number = 0; number < 60; number++) {
		struct seed seed = seeded(number);
		uint32_t length = number * number * 8, *expanded;
		uint32_t *sequence = random_sequence(&seed, length, 1 + number % 7 * (number % 9));
		struct trace_call *calls = number % 2 ? random_calls(&seed, length) : NULL;
		struct trace *trace = trace_of_sequence(sequence, length, calls);
		char error[TRACE_ERROR_SIZE];
		size_t size;
		void *file = trace_encode(trace, &size);

		trace_free(trace);
		trace = trace_decode(file, size, error);
		assert_non_null(trace);
		assert_int_equal(trace->length, length);
		assert_properties(trace);
		expanded = trace_expand(trace);
		assert_memory_equal(expanded, sequence, length * sizeof(*sequence));
		if (calls)
			assert_memory_equal(trace->calls, calls, length * sizeof(*calls));
		trace_free(trace);
		free(expanded);
		free(file);
		free(calls);
		free(sequence);
	}
}

/* "ab ab" of two paths in f, byte for byte as Documentation/traces.md describes it. */
static void version_1_stays_readable(void **unused)
{
	static const char file[] = "\211CLTRACE\1\0\0\0\33\117\336\351\33\0\0\0\0\0\0\0"
				   "\1\1p\4\1\1f"
				   "\2\3\7\0\2\0\20\210\1\0\1\40"
				   "\2\4\2\0\2\2\1\1";
	char error[TRACE_ERROR_SIZE];
	struct trace *trace = trace_decode(file, sizeof(file) - 1, error);
	uint32_t *sequence;

	assert_non_null(trace);
	sequence = trace_expand(trace);
	assert_memory_equal(sequence, ((uint32_t[]){ 0, 1, 0, 1 }), 4 * sizeof(*sequence));
	assert_memory_equal(trace->blocks, ((int32_t[]){ 0, 16, 32 }), 3 * sizeof(int32_t));
	assert_int_equal(trace->symbols[1].key, 136);
	assert_int_equal(trace->rules[1].size, 6);
	assert_string_equal(trace->functions[0].name, "f");
	free(sequence);
	trace_free(trace);
}

/* One pass through a loop in f, in the same way. */
static void version_2_stays_readable(void **unused)
{
	char file[] = "\211CLTRACE\2\0\0\0............"
		      "\3\1p\1\1\1f"
		      "\1\0\7\0"
		      "\1\1\1\0"
		      "\40\41\1\2\3\4\5\6\7\10\11\12\13";
	const struct trace_pass expected = { 33, { 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11 } };
	char error[TRACE_ERROR_SIZE];
	struct trace *trace;

	trace_seal(file, sizeof(file) - 1);
	assert_int_equal(file[8], 2);
	trace = trace_decode(file, sizeof(file) - 1, error);
	assert_non_null(trace);
	assert_int_equal(trace->tail_ns, 32);
	assert_memory_equal(trace->passes, &expected, sizeof(expected));
	trace_free(trace);
	file[8] = 1;
	assert_refused(file, sizeof(file) - 1, "neither paths nor calls");
}

static void every_truncation_and_flipped_bit_is_refused(void **unused)
{
	size_t size;
	uint8_t *file = random_file(1, 30, &size);

	assert_refused(file, 0, "empty");
	for (size_t kept = 1; kept < size; kept++)
		assert_refused(file, kept, "truncated");
	for (size_t bit = 0; bit < 8 * size; bit++) {
		file[bit / 8] ^= 1 << bit % 8;
		assert_refused(file, size,
			       bit < 64				     ? "not a corelend trace" :
			       bit < 96				     ? "format version" :
			       bit < 8 * sizeof(struct trace_header) ? "the trace is" :
								       "checksum");
		file[bit / 8] ^= 1 << bit % 8;
	}
	free(file);
}

/* Encodes rules that each hold the one before twice, after @spoil has had its way. */
static void *doubling_file(uint32_t rule_count, void (*spoil)(struct trace *trace), size_t *size)
{
	struct trace *trace = trace_of_sequence((uint32_t[]){ 0, 1 }, 2, NULL);
	void *file;

	free(trace->rules);
	free(trace->items);
	trace->rules = allocate(rule_count, sizeof(*trace->rules));
	trace->items = allocate(2 * rule_count, sizeof(*trace->items));
	trace->rule_count = rule_count;
	trace->item_count = 2 * rule_count;
	trace->length = rule_count < 32 ? 1U << rule_count : 0;
	for (uint32_t rule = 0; rule < rule_count; rule++) {
		trace->rules[rule] = (struct trace_rule){ .first = 2 * rule, .items = 2 };
		trace->items[2 * rule] = trace->items[2 * rule + 1] =
			rule ? TRACE_RULE | (rule - 1) : 0;
	}
	if (spoil)
		spoil(trace);
	file = trace_encode(trace, size);
	trace_free(trace);
	return file;
}

static void name_itself(struct trace *trace)
{
	trace->items[2] = TRACE_RULE | 1;
}

static void close_a_cycle(struct trace *trace)
{
	trace->items[0] = TRACE_RULE | 2;
}

static void name_no_symbol(struct trace *trace)
{
	trace->items[0] = 2;
}

static void misstate_the_length(struct trace *trace)
{
	trace->length++;
}

static void share_a_key(struct trace *trace)
{
	trace->symbols[1].key = trace->symbols[0].key;
}

static void bypass_a_rule(struct trace *trace)
{
	trace->items[2] = trace->items[3] = 0;
	trace->length /= 2;
}

static void impossible_grammars_are_refused(void **unused)
{
	static const struct {
		uint32_t rules;
		void (*spoil)(struct trace *trace);
		const char *reason;
	} cases[] = {
		{ 4, name_itself, "cycle" },
		{ 4, close_a_cycle, "cycle" },
		{ 4, name_no_symbol, "not exist" },
		{ 4, misstate_the_length, "stated length" },
		{ 4, share_a_key, "one key" },
		{ 4, bypass_a_rule, "never used" },
		{ 31, NULL, "more than 2^30 symbols" },
		{ 200, NULL, "more than 2^30 symbols" },
		{ 0, NULL, "no start rule" },
	};

	for (size_t index = 0; index < ARRAY_SIZE(cases); index++) {
		size_t size;
		void *file = doubling_file(cases[index].rules, cases[index].spoil, &size);

		assert_refused(file, size, cases[index].reason);
		free(file);
	}
}

static void the_longest_trace_is_summarised_without_expanding(void **unused)
{
	char error[TRACE_ERROR_SIZE];
	size_t size;
	void *file = doubling_file(30, NULL, &size);
	struct trace *trace = trace_decode(file, size, error);
	json_t *summary = summarise_trace(trace, 5, 8);
	json_t *hottest = json_array_get(json_object_get(summary, "sub_paths"), 0);

	assert_int_equal(json_integer_value(json_object_get(hottest, "count")), 1 << 27);
	assert_true(json_real_value(json_object_get(hottest, "share")) == 1);
	json_decref(summary);
	trace_free(trace);
	free(file);
}

static void lengthen_by_one(struct trace *trace)
{
	for (uint32_t rule = 0; rule < trace->rule_count; rule++)
		trace->items[2 * rule + 1] = 1;
	trace->length = trace->rule_count + 1;
}

static void a_deep_grammar_needs_no_deep_stack(void **unused)
{
	const uint32_t depth = 500000;
	char error[TRACE_ERROR_SIZE];
	size_t size;
	void *file = doubling_file(depth, lengthen_by_one, &size);
	struct trace *trace = trace_decode(file, size, error);
	uint32_t *sequence = trace_expand(trace);

	assert_true(sequence[0] == 0 && sequence[1] == 1 && sequence[depth] == 1);
	free(sequence);
	trace_free(trace);
	free(file);
}

static void mutants_are_refused_or_sound(void **unused)
{
	unsigned int accepted = 0;

	for (unsigned int number = 0; number < 20; number++) {
		struct seed seed = seeded(number);
		size_t size;
		uint8_t *file = random_file(number, 3 * number, &size), *mutant = allocate(size, 1);

		for (unsigned int trial = 0; trial < MUTANTS / 20; trial++) {
			size_t kept = size;

			memcpy(mutant, file, size);
			for (unsigned int edits = 1 + below(&seed, 3); edits--;) {
				size_t at = below(&seed, kept), kind = below(&seed, 4);

				if (!kind)
					memmove(mutant + at, mutant + at + 1, --kept - at);
				else
					mutant[at] = kind == 1 ?
							     below(&seed, 256) :
							     mutant[at] + (kind == 2 ? 1U : -1U);
			}
			accepted += try_as_trace(mutant, kept);
		}
		free(mutant);
		free(file);
	}
	assert_in_range(accepted, MUTANTS / 50, MUTANTS / 2);
}

static void symbols_are_matched_by_key(void **unused)
{
	struct trace *known = trace_of_sequence((uint32_t[]){ 0, 1 }, 2, NULL);
	struct trace *other = trace_of_sequence((uint32_t[]){ 3 }, 1, NULL);
	uint32_t *numbers;

	known->symbols[0].key = 2;
	numbers = trace_match(known, other);
	assert_memory_equal(numbers, ((uint32_t[]){ 2, 1, 0, 3 }), 4 * sizeof(*numbers));
	free(numbers);
	trace_free(other);
	trace_free(known);
}

static void a_call_commits_unless_it_missed_a_change(void **unused)
{
	const struct trace_call on_third = { .footprint.call_conflicts = 1 << 2 };
	const struct trace_call on_own_gap = { .footprint.gap_conflicts = 1 };
	const struct trace_call distant = { .footprint.distant_conflict = 100 };

	assert_true(trace_call_commits(&on_third, 2, 0));
	assert_false(trace_call_commits(&on_third, 3, 2));
	assert_true(trace_call_commits(&on_third, 1000, 3));
	assert_true(trace_call_commits(&on_own_gap, 0, 0));
	assert_false(trace_call_commits(&on_own_gap, 1, 1));
	assert_true(trace_call_commits(&distant, 100, 0));
	assert_false(trace_call_commits(&distant, 101, 64));
	assert_false(trace_call_commits(&(struct trace_call){ .footprint.obstacle = TRACE_CLOCK },
					0, 0));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_file_expands_to_what_was_recorded),
		cmocka_unit_test(version_1_stays_readable),
		cmocka_unit_test(version_2_stays_readable),
		cmocka_unit_test(every_truncation_and_flipped_bit_is_refused),
		cmocka_unit_test(impossible_grammars_are_refused),
		cmocka_unit_test(the_longest_trace_is_summarised_without_expanding),
		cmocka_unit_test(a_deep_grammar_needs_no_deep_stack),
		cmocka_unit_test(mutants_are_refused_or_sound),
		cmocka_unit_test(symbols_are_matched_by_key),
		cmocka_unit_test(a_call_commits_unless_it_missed_a_change),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
