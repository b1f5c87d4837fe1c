// SPDX-License-Identifier: MIT
/* The choice of spinning or sleeping, for programs with a given rate of regions in each way. */
#include "agent/teams/waits.h"

#include "agent/units.h"
#include "tests/unit/unit.h"

#define ROUND (60 * MILLISECOND)

static struct program {
	struct waits waits;
	uint64_t now_ns, regions;
} program;

static int start(void **state)
{
	program = (struct program){ .now_ns = SECOND };
	return 0;
}

/* Returns the percentage of that many @rounds in which it spun. */
static unsigned int run(unsigned int rounds, unsigned int spinning_rate, unsigned int sleeping_rate)
{
	unsigned int spun = 0;

	for (unsigned int round = 0; round < rounds; round++) {
		waits_step(&program.waits, program.regions, program.now_ns);
		spun += program.waits.spins;
		program.regions += (uint64_t)(program.waits.spins ? spinning_rate : sleeping_rate) *
				   ROUND / SECOND;
		program.now_ns += ROUND;
	}
	return 100 * spun / rounds;
}

static void short_regions_spin_beside_a_light_neighbour(void **state)
{
	assert_in_range(run(16, 7400, 5800), 85, 100);
	assert_in_range(run(500, 7400, 5800), 96, 100);
}

static void they_sleep_beside_a_heavy_one(void **state)
{
	assert_in_range(run(16, 3600, 6300), 0, 15);
	assert_in_range(run(500, 3600, 6300), 0, 4);
}

static void long_regions_never_spin(void **state)
{
	assert_int_equal(run(100, 2000, 500), 0);
}

static void a_neighbour_that_grows_is_followed_at_once(void **state)
{
	run(50, 7400, 5800);
	assert_in_range(run(10, 3600, 6300), 0, 10);
}

static void a_stale_rate_does_not_hold_for_ever(void **state)
{
	run(100, 7400, 5800);
	run(33, 10000, 50000);
	assert_in_range(run(100, 10000, 50000), 0, 4);
	run(33, 90000, 50000);
	assert_in_range(run(100, 90000, 50000), 96, 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(short_regions_spin_beside_a_light_neighbour, start),
		cmocka_unit_test_setup(they_sleep_beside_a_heavy_one, start),
		cmocka_unit_test_setup(long_regions_never_spin, start),
		cmocka_unit_test_setup(a_neighbour_that_grows_is_followed_at_once, start),
		cmocka_unit_test_setup(a_stale_rate_does_not_hold_for_ever, start),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
