// SPDX-License-Identifier: MIT
/* How the runtime tells phases apart, in simulated time, and what it does with the agent's table. */
#include "lib/tm/phases.h"

#include "tests/unit/tm/support/support.h"

#define STEP_NS 100000
#define STEPS_PER_MS 10

static struct actor {
	struct tm_thread thread;
	struct corelend_counts counts;
} actors[2];

static uint64_t now_ns, word;

/* Commits as many transactions at each site in each step, and returns how often the phase changed. */
static unsigned int act(struct actor *actor, unsigned int steps,
			const unsigned int commits[CORELEND_SITES])
{
	unsigned int changes = 0;

	actor->thread.sampler.counts = &actor->counts;
	while (steps--) {
		for (unsigned int bucket = 0; bucket < CORELEND_SITES; bucket++)
			actor->counts.site_commits[bucket] += commits[bucket];
		now_ns += STEP_NS;
		changes += tm_phase_check(&actor->thread, now_ns);
	}
	return changes;
}

#define ACT(actor, steps, ...) \
	act(&actors[actor], steps, (const unsigned int[CORELEND_SITES]){ __VA_ARGS__ })

static void a_phase_is_known_again_within_a_millisecond(void **state)
{
	ACT(0, 30 * STEPS_PER_MS, 100, 100);
	for (int round = 0; round < 3; round++) {
		assert_int_equal(tm_phase(), 0);
		/* It shares a site with the first. */
		ACT(0, STEPS_PER_MS, 100, 0, 100);
		assert_int_equal(tm_phase(), 1);
		assert_int_equal(ACT(0, 30 * STEPS_PER_MS, 100, 0, 100), 0);
		/* It is a part of the first. */
		ACT(0, STEPS_PER_MS, 0, 100);
		assert_int_equal(tm_phase(), 2);
		assert_int_equal(ACT(0, 30 * STEPS_PER_MS, 0, 100), 0);
		ACT(0, STEPS_PER_MS, 100, 100);
		assert_int_equal(ACT(0, 30 * STEPS_PER_MS, 100, 100), 0);
	}
}

static void shifting_shares_and_rare_sites_are_no_phases(void **state)
{
	assert_int_equal(ACT(0, 100, 1000, 10), 0);
	assert_int_equal(ACT(0, 100, 10, 1000), 0);
	assert_int_equal(ACT(0, 100, 100, 100, 0, 20), 0);
}

static void threads_with_different_roles_that_take_turns_are_one_phase(void **state)
{
	unsigned int changes = 0;

	assert_int_equal(ACT(1, 30 * STEPS_PER_MS, [4] = 100), 1);
	for (int turn = 0; turn < 20; turn++)
		changes += ACT(0, 30 * STEPS_PER_MS, 100, 100) +
			   ACT(1, 30 * STEPS_PER_MS, [4] = 100);
	assert_int_equal(changes, 0);
	/* Once the second has stopped for good, the first has the say again. */
	ACT(0, 400 * STEPS_PER_MS, 100, 100);
	assert_int_equal(tm_phase(), 0);
}

static void phases_too_short_to_follow_become_one(void **state)
{
	unsigned int changes = 0;

	for (int round = 0; round < 200; round++) {
		changes *= round != 20;
		changes += ACT(0, STEPS_PER_MS, [5] = 100) + ACT(0, STEPS_PER_MS, [6] = 100);
	}
	assert_int_equal(changes, 0);
}

static void run_until(const struct tm_backend *backend)
{
	uint64_t deadline_ns = tm_now_ns() + 30000000000;

	while (tm_configuration.backend != backend && tm_now_ns() < deadline_ns)
		increment(&word);
	assert_ptr_equal(tm_configuration.backend, backend);
}

static void choose_everywhere(uint64_t choice)
{
	for (unsigned int phase = 0; phase < CORELEND_PHASES; phase++)
		corelend_client_channel()->phases.choices[phase] = choice;
}

static void the_table_counts_only_while_the_decision_stands(void **state)
{
	const struct corelend_phases *phases = &corelend_client_channel()->phases;
	uint64_t norec =
		corelend_choice_pack(&(struct corelend_knobs){ .backend = CORELEND_BACKEND_NOREC });
	const struct corelend_period *last;

	decide(.backend = CORELEND_BACKEND_TL2);
	run_until(&tm_tl2_backend);
	choose_everywhere(norec);
	run_until(&tm_norec_backend);
	choose_everywhere(0);
	run_until(&tm_tl2_backend);
	/* The change ended a period, just before the transaction that noticed it. */
	last = &phases->periods[(phases->logged - 1) % CORELEND_PERIODS];
	assert_int_equal(last->choice, norec);
	assert_int_equal(last->totals.commits, word - 1);

	choose_everywhere(UINT64_MAX);
	run_until(&tm_tinystm_backend);
	choose_everywhere(norec);
	run_until(&tm_norec_backend);
	corelend_client_channel()->decision_page.expiry_ns = 0;
	run_until(&tm_tinystm_backend);
	choose_everywhere(0);
}

/* Reads the same word time after time, and writes another after every @looks of those. */
static bool is_found_polling(unsigned int looks)
{
	static uint64_t flag;
	bool found = false;

	decide(.backend = CORELEND_BACKEND_TINYSTM);
	for (unsigned int index = 1; index < 200000; index++) {
		if (index % (looks + 1)) {
			_ITM_beginTransaction(ORDINARY);
			_ITM_RU8(&flag);
			_ITM_commitTransaction();
		} else {
			increment(&word);
		}
		found |= tm_self->sampler.polls;
	}
	return found;
}

static void a_thread_that_looks_between_its_writes_is_not_polling(void **state)
{
	assert_false(is_found_polling(2));
	assert_true(is_found_polling(1000));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_phase_is_known_again_within_a_millisecond),
		cmocka_unit_test(shifting_shares_and_rare_sites_are_no_phases),
		cmocka_unit_test(threads_with_different_roles_that_take_turns_are_one_phase),
		cmocka_unit_test(phases_too_short_to_follow_become_one),
		cmocka_unit_test(the_table_counts_only_while_the_decision_stands),
		cmocka_unit_test(a_thread_that_looks_between_its_writes_is_not_polling),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
