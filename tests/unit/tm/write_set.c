// SPDX-License-Identifier: MIT
/* The write set against a plain array, on seeded random subwords. */
#include <stdlib.h>
#include <string.h>

#include "lib/tm/subword.h"
#include "tests/unit/tm/support/support.h"

#define AREA 8192

static unsigned char memory[AREA] cache_aligned, model[AREA];
static unsigned int seed = 1;

static void write_and_read(struct tm_write_set *set, size_t span)
{
	size_t offset = rand_r(&seed) % span;
	unsigned int size = tm_subword_size(memory + offset, 1 + rand_r(&seed) % TM_WORD);
	uint64_t value = rand_r(&seed) * 0x9e3779b97f4a7c15, expected = 0;

	if (rand_r(&seed) % 2) {
		tm_write_set_add(set, memory + offset, value, size);
		memcpy(model + offset, &value, size);
	}
	memcpy(&expected, model + offset, size);
	value = tm_subword_load(memory + offset, size);
	assert_int_equal(tm_write_set_overlay(set, memory + offset, value, size), expected);
}

/* The sizes alternate, so that the set is reused on both sides of needing an index. */
static void behaves_like_memory(void **state)
{
	static const size_t spans[] = { 8, AREA, 100, 300, AREA, 16 };
	struct tm_write_set set = { 0 };

	for (size_t round = 0; round < 10 * ARRAY_SIZE(spans); round++) {
		size_t span = spans[round % ARRAY_SIZE(spans)];

		for (size_t offset = 0; offset < AREA; offset++)
			model[offset] = memory[offset] = rand_r(&seed);
		for (size_t step = 0; step < span; step++)
			write_and_read(&set, span);
		tm_write_set_apply(&set);
		assert_memory_equal(memory, model, AREA);
		tm_write_set_clear(&set);
	}
	tm_write_set_free(&set);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(behaves_like_memory) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
