// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "common/learn/predict/sequitur.h"
#include "tests/unit/unit.h"

#define LONGEST 400

struct digram {
	uint64_t values;
	uint32_t node;
};

static uint32_t draw(uint64_t *state, uint32_t bound)
{
	*state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
	return (*state >> 33) % bound;
}

static int compare_digrams(const void *a, const void *b)
{
	const struct digram *left = a, *right = b;

	return (left->values > right->values) - (left->values < right->values);
}

static void assert_invariants(const struct sequitur *grammar)
{
	const struct sequitur_node *nodes = grammar->nodes;
	uint32_t uses[2 * LONGEST + 8] = { 0 }, count = 0, symbols = 0;
	struct digram digrams[LONGEST];

	for (uint32_t rule = SEQUITUR_START; rule < grammar->nodes_used; rule++) {
		if (nodes[rule].value != SEQUITUR_GUARD)
			continue;
		for (uint32_t node = nodes[rule].next; node != rule; node = nodes[node].next) {
			uint64_t value = nodes[node].value;

			symbols++;
			if (value & SEQUITUR_RULE)
				uses[value & ~SEQUITUR_RULE]++;
			if (nodes[node].next != rule)
				digrams[count++] = (struct digram){
					value << 32 | nodes[nodes[node].next].value, node
				};
		}
	}
	assert_int_equal(symbols, grammar->symbols);
	for (uint32_t rule = SEQUITUR_START + 1; rule < grammar->nodes_used; rule++)
		assert_true(nodes[rule].value == SEQUITUR_GUARD ? uses[rule] >= 2 : !uses[rule]);
	qsort(digrams, count, sizeof(*digrams), compare_digrams);
	for (uint32_t index = 1; index < count; index++) {
		uint32_t one = digrams[index - 1].node, other = digrams[index].node;

		if (digrams[index - 1].values != digrams[index].values)
			continue;
		assert_true(nodes[one].next == other || nodes[other].next == one);
		assert_true(index < 2 || digrams[index - 2].values != digrams[index].values);
	}
}

static void *start(struct sequitur *grammar, uint32_t capacity)
{
	void *memory = calloc(1, sequitur_size(capacity));

	sequitur_init(grammar, memory, capacity);
	return memory;
}

static void *grow(struct sequitur *grammar, void *old)
{
	void *memory = calloc(1, sequitur_size(2 * grammar->capacity));

	sequitur_grow(grammar, memory, 2 * grammar->capacity);
	free(old);
	return memory;
}

/* Small alphabets give long runs, and copies of earlier stretches give deep hierarchies. */
static void random_sequences_keep_the_invariants(void **unused)
{
	for (uint64_t seed = 1; seed <= 300; seed++) {
		uint32_t input[LONGEST], output[LONGEST], distance = 0;
		struct sequitur grammar;
		void *memory = start(&grammar, seed % 3 ? LONGEST : 1);
		uint64_t state = seed;

		for (uint32_t length = 0; length < LONGEST; length++) {
			if (seed % 2 && !draw(&state, 12))
				distance = draw(&state, length + 1);
			input[length] = distance ? input[length - distance] :
						   draw(&state, 1 + seed % 5);
			if (grammar.symbols == grammar.capacity)
				memory = grow(&grammar, memory);
			assert_true(sequitur_append(&grammar, input[length]));
			assert_invariants(&grammar);
			sequitur_expand(&grammar, output);
			assert_memory_equal(input, output, (length + 1) * sizeof(*input));
			if (grammar.echo)
				assert_int_equal(input[grammar.echo - 1], input[length]);
		}
		free(memory);
	}
}

/* S -> AA, A -> aBdB, B -> bc. */
static void a_known_sequence_gets_its_grammar(void **unused)
{
	struct sequitur grammar;
	void *memory = start(&grammar, LONGEST);

	for (const char *letter = "abcdbcabcdbc"; *letter; letter++)
		sequitur_append(&grammar, *letter);
	assert_int_equal(grammar.symbols, 8);
	assert_int_equal(grammar.echo, 6);
	free(memory);
}

static void a_loop_takes_logarithmic_space(void **unused)
{
	struct sequitur grammar;
	void *memory = start(&grammar, 100);

	for (uint32_t length = 0; length < 1000000; length++)
		assert_true(sequitur_append(&grammar, length % 7));
	free(memory);
}

static void a_full_grammar_refuses(void **unused)
{
	struct sequitur grammar;
	void *memory = start(&grammar, 50);

	for (uint32_t terminal = 0; terminal < 60; terminal++)
		assert_int_equal(sequitur_append(&grammar, terminal), terminal < 50);
	assert_int_equal(grammar.length, 50);
	assert_invariants(&grammar);
	free(memory);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_sequences_keep_the_invariants),
		cmocka_unit_test(a_known_sequence_gets_its_grammar),
		cmocka_unit_test(a_loop_takes_logarithmic_space),
		cmocka_unit_test(a_full_grammar_refuses),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
