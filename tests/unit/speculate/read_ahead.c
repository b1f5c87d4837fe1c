// SPDX-License-Identifier: MIT
#include "lib/speculate/worker/read_ahead.h"

#include "tests/unit/unit.h"

#define BASE (1024 * MIB)

/* A fault in page number @page of a mapping that has room for all that is wanted. */
static size_t fault(struct read_ahead *ahead, size_t page, bool novel)
{
	size_t wanted = read_ahead_wanted(ahead, BASE + page * PAGE_BYTES, BASE, novel);

	read_ahead_note(ahead, BASE + page * PAGE_BYTES, wanted, novel);
	return wanted;
}

/* Reads pages 0 to 14. The last fault, which shows the stream, is in page 7. */
static struct read_ahead after_a_stream(bool novel)
{
	struct read_ahead ahead = { 0 };

	assert_int_equal(fault(&ahead, 0, novel), 1);
	assert_int_equal(fault(&ahead, 1, novel), 2);
	assert_int_equal(fault(&ahead, 3, novel), 4);
	assert_int_equal(fault(&ahead, 7, novel), 8);
	return ahead;
}

static void doubling_stops_at_sixteen_pages(void **state)
{
	struct read_ahead ahead = after_a_stream(true);

	assert_int_equal(fault(&ahead, 15, true), 16);
	assert_int_equal(fault(&ahead, 31, true), 16);
}

static void only_a_novel_read_near_a_stream_fetches_a_window(void **state)
{
	struct read_ahead ahead = after_a_stream(false);

	assert_int_equal(fault(&ahead, 100, true), 1);
	ahead = after_a_stream(true);
	assert_int_equal(fault(&ahead, 100, false), 1);
	assert_int_equal(fault(&ahead, 7 + 1024, true), 1);
	/* The stream lies in the mapping before this one. */
	assert_int_equal(read_ahead_wanted(&ahead, BASE + MIB, BASE + MIB, true), 1);
	assert_int_equal(fault(&ahead, 7 + 1023, true), 16);
	assert_int_equal(fault(&ahead, 7 + 1023 - 1024, true), 16);
}

static void an_overrun_widens_the_window(void **state)
{
	struct read_ahead ahead = after_a_stream(true);

	assert_int_equal(fault(&ahead, 100, true), 16);
	/* Two steps of 19 / 8 + 1 pages. */
	assert_int_equal(fault(&ahead, 116, true), 6);
	assert_int_equal(fault(&ahead, 200, true), 19);
	for (size_t page = 300; page < 3000; page += 100)
		fault(&ahead, page + fault(&ahead, page, true), true);
	assert_int_equal(fault(&ahead, 3000, true), FETCH_PAGES);
}

static void a_window_that_keeps_fitting_shrinks(void **state)
{
	struct read_ahead ahead = after_a_stream(true);

	for (size_t job = 1; job < 16; job++)
		assert_int_equal(fault(&ahead, 100 * job, true), 16);
	assert_int_equal(fault(&ahead, 1600, true), 13);
	for (size_t job = 17; job < 400; job++)
		fault(&ahead, 100 * job, true);
	assert_int_equal(ahead.window, 1);
}

/* A worker's buffer holds no more, and a fault that fetched nothing would fail its call. */
static void every_fetch_is_within_bounds(void **state)
{
	struct read_ahead ahead = { 0 };
	struct seed seed = seeded(1);

	for (int turn = 0; turn < 100000; turn++) {
		uintptr_t page = ahead.end && below(&seed, 2) ?
					 ahead.end :
					 BASE + below(&seed, 4096) * PAGE_BYTES;
		bool novel = below(&seed, 4);
		size_t wanted = read_ahead_wanted(&ahead, page, BASE, novel);

		assert_in_range(wanted, 1, FETCH_PAGES);
		read_ahead_note(&ahead, page, below(&seed, 4) ? wanted : below(&seed, wanted),
				novel);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(doubling_stops_at_sixteen_pages),
		cmocka_unit_test(only_a_novel_read_near_a_stream_fetches_a_window),
		cmocka_unit_test(an_overrun_widens_the_window),
		cmocka_unit_test(a_window_that_keeps_fitting_shrinks),
		cmocka_unit_test(every_fetch_is_within_bounds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
