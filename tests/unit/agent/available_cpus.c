// SPDX-License-Identifier: MIT
/* Processes that size their teams by their room, on a fair scheduler with /proc's rounding. */
#include "agent/controllers/pools/available_cpus.h"

#include <sys/param.h>

#include "common/units.h"
#include "tests/unit/unit.h"

#define ROUND (20 * MILLISECOND)
#define TICK (10 * MILLISECOND)
#define MOST_COPIES 4

static struct machine {
	unsigned int cpus, copies, hogs;
	double stolen, idle_ns;
	struct copy {
		struct available_cpus available;
		unsigned int threads;
		uint64_t age_ns;
	} copy[MOST_COPIES];
} machine;

static void run_round(void)
{
	unsigned int runnable = machine.hogs;
	uint64_t ticks = machine.idle_ns / TICK;

	for (unsigned int index = 0; index < machine.copies; index++)
		runnable += machine.copy[index].threads;
	machine.idle_ns += saturating_delta(runnable, machine.cpus) * ROUND * (1 - machine.stolen);
	ticks = (uint64_t)(machine.idle_ns / TICK) - ticks;
	for (struct copy *copy = machine.copy; copy < machine.copy + machine.copies; copy++) {
		struct available_cpus_sample sample = {
			.ceiling = machine.cpus,
			.sharers = machine.copies,
			.vacant = saturating_delta(runnable - copy->threads, machine.cpus),
			.age_ns = copy->age_ns,
			.elapsed_ns = copy->threads ? ROUND : 0,
			.own_ns = copy->threads * ROUND * (1 - machine.stolen) *
				  fmin(1, (double)machine.cpus / runnable),
			.idle_ns = ticks * TICK,
		};

		copy->threads = available_cpus_update(&copy->available, &sample);
		copy->age_ns += ROUND;
	}
}

/* After @within_ms, every copy has that many @threads, and keeps them. */
static void expect_settled(unsigned int within_ms, unsigned int threads)
{
	for (uint64_t ns = 0; ns < 5 * SECOND; ns += ROUND) {
		run_round();
		for (unsigned int index = 0; index < machine.copies; index++)
			if (ns >= within_ms * (uint64_t)MILLISECOND)
				assert_int_equal(machine.copy[index].threads, threads);
	}
}

static void a_lone_process_keeps_every_cpu_on_a_noisy_host(void **state)
{
	machine = (struct machine){ .cpus = 2, .copies = 1, .stolen = 0.1 };
	expect_settled(0, 2);
}

static void a_neighbour_is_followed_both_ways(void **state)
{
	for (unsigned int cpus = 2; cpus <= 16; cpus *= 2) {
		machine = (struct machine){ .cpus = cpus, .copies = 1 };
		expect_settled(0, cpus);
		machine.hogs = cpus / 2;
		expect_settled(400, cpus / 2);
		machine.hogs = 0;
		expect_settled(200, cpus);
	}
}

static void load_is_seen_at_launch(void **state)
{
	machine = (struct machine){ .cpus = 8, .copies = 1, .hogs = 5 };
	expect_settled(0, 3);
}

static void a_task_that_passes_at_launch_costs_one_round(void **state)
{
	machine = (struct machine){ .cpus = 2, .copies = 1, .hogs = 1 };
	run_round();
	machine.hogs = 0;
	expect_settled(0, 2);
}

static void copies_share_at_once_and_never_fight_over_a_spare_cpu(void **state)
{
	machine = (struct machine){ .cpus = 7, .copies = 1 };
	expect_settled(0, 7);
	machine.copies = 2;
	expect_settled(20, 3);
	machine.copies = 3;
	expect_settled(20, 2);
	machine.copies = 1;
	expect_settled(0, 7);
}

static void more_copies_than_cpus_get_one_each(void **state)
{
	machine = (struct machine){ .cpus = 2, .copies = 3 };
	expect_settled(0, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_lone_process_keeps_every_cpu_on_a_noisy_host),
		cmocka_unit_test(a_neighbour_is_followed_both_ways),
		cmocka_unit_test(load_is_seen_at_launch),
		cmocka_unit_test(a_task_that_passes_at_launch_costs_one_round),
		cmocka_unit_test(copies_share_at_once_and_never_fight_over_a_spare_cpu),
		cmocka_unit_test(more_copies_than_cpus_get_one_each),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
