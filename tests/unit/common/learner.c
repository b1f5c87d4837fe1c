// SPDX-License-Identifier: MIT
/* The dispatch learner, with the test as the actor on a channel. */
#include "common/learn/dispatch/learner.h"

#include <corelend/channel.h>
#include <string.h>

#include "tests/unit/unit.h"

#define OPTION_NS 4000000

static struct corelend_channel channel;
static struct learner learner;
static struct seed seed;

static int start(void **state)
{
	memset(&channel, 0, sizeof(channel));
	memset(&learner, 0, sizeof(learner));
	for (unsigned int from = 0; from < CORELEND_STATES; from++)
		learner.table.values[from][CORELEND_OPTION_DISPATCH].value = 0.5F;
	learner_start(&learner, &channel.speculation);
	seed = seeded(5);
	return 0;
}

static void log_option(unsigned int from, unsigned int option, double share, unsigned int to)
{
	channel.speculation.ring.entries[channel.speculation.ring.head++ % CORELEND_RING_SIZE] =
		(struct corelend_experience){ from, to, option, 4, share * OPTION_NS, OPTION_NS };
}

static unsigned int choose(unsigned int from)
{
	struct corelend_policy_entry entry = channel.speculation.policy[from];

	return below(&seed, 65536) < entry.exploration ? entry.alternative : entry.option;
}

/* Returns the share of @choices that were to dispatch, when that saves @share on average. */
static double act(unsigned int from, double share, unsigned int choices)
{
	unsigned int dispatches = 0;

	for (unsigned int choice = 0; choice < choices; choice++) {
		unsigned int option = choose(from);

		dispatches += option != CORELEND_OPTION_DECLINE;
		log_option(from, option, option ? share + 0.2 * normal(&seed) : 0, from);
		learner_drain(&learner, &channel.speculation);
	}
	return (double)dispatches / choices;
}

static void an_update_follows_the_equation(void **state)
{
	struct q_rule rule = { .discount = 0.5, .prior_visits = 1, .least_step_size = 0.4 };
	struct q_value taken = { 1, 0 };

	/* 1 + 1/2 (3 + 8/4 - 1) */
	q_update(&taken, &rule, 3, 2, 8);
	assert_float_equal(taken.value, 3, 1e-6);
	/* 3 + 0.4 (-1 + 8/8 - 3), since 1/3 is below the least step size. */
	q_update(&taken, &rule, -1, 3, 8);
	assert_float_equal(taken.value, 1.8, 1e-6);
	/* 1.8 + 0.4 (3/4 * 2 + 8/4 - 1.8) */
	rule.per_step = true;
	q_update(&taken, &rule, 2, 2, 8);
	assert_float_equal(taken.value, 2.48, 1e-6);
	assert_int_equal(taken.visits, 3);
}

static void the_live_reward_is_the_share_of_time_saved(void **state)
{
	const struct corelend_experience experience = {
		1, 2, CORELEND_OPTION_DISPATCH, 2, -40, 100
	};
	const struct q_value *values = learner.table.values[1];

	learner.table.values[2][CORELEND_OPTION_DISPATCH].value = 2;
	assert_true(q_table_learn(&learner.table, &q_live_rule, &experience));
	/* D = 0.99 over 2 steps, from 1/2, with a first step size of 1/4 and a rent of 2%. */
	assert_float_equal(values[CORELEND_OPTION_DISPATCH].value,
			   0.5 + (0.0199 * -0.42 + 0.9801 * 2 - 0.5) / 4, 1e-6);
	assert_float_equal(values[CORELEND_OPTION_DECLINE].value, 0, 0);
}

static void a_small_gain_after_high_hopes_brings_no_pause(void **state)
{
	for (int option = 0; option < 2000; option++) {
		log_option(7, CORELEND_OPTION_DISPATCH, 0.04, 7);
		learner_drain(&learner, &channel.speculation);
		assert_int_equal(channel.speculation.policy[7].option, CORELEND_OPTION_DISPATCH);
	}
}

/* State 8 is hopeless, so this option is worth far less than state 7 has been so far. */
static void one_bad_option_brings_no_pause(void **state)
{
	act(7, 0.4, 500);
	learner.table.values[8][CORELEND_OPTION_DISPATCH].value = -0.01F;
	log_option(7, CORELEND_OPTION_DISPATCH, -1, 8);
	learner_drain(&learner, &channel.speculation);
	assert_int_equal(channel.speculation.policy[7].option, CORELEND_OPTION_DISPATCH);
}

static void it_dispatches_where_that_pays_and_only_there(void **state)
{
	assert_true(act(7, 0.4, 2000) > 0.98);
	act(8, -0.3, 200);
	assert_true(act(8, -0.3, 2000) < 0.02);
	assert_int_not_equal(channel.speculation.policy[7].option, CORELEND_OPTION_DECLINE);
}

static void it_follows_a_change_either_way(void **state)
{
	act(7, 0.5, 2000);
	act(7, -0.5, 120);
	assert_true(act(7, -0.5, 500) < 0.02);
	act(7, 0.5, 5000);
	assert_true(act(7, 0.5, 500) > 0.98);
}

static void the_next_run_starts_from_the_policy_and_can_overturn_it(void **state)
{
	act(7, -0.3, 5000);
	memset(&channel, 0, sizeof(channel));
	learner_start(&learner, &channel.speculation);
	assert_int_equal(channel.speculation.policy[7].option, CORELEND_OPTION_DECLINE);
	act(7, 0.6, 300);
	assert_int_not_equal(channel.speculation.policy[7].option, CORELEND_OPTION_DECLINE);
}

/* In state 0 a dispatch costs a little, but leads to state 1, where it saves a lot. */
static void it_takes_a_small_loss_for_a_later_large_gain(void **state)
{
	unsigned int from = 0;

	for (int step = 0; step < 10000; step++) {
		unsigned int option = choose(from), to = !from && option;

		log_option(from, option, !option ? 0 : from ? 2 : -0.1, to);
		learner_drain(&learner, &channel.speculation);
		from = to;
	}
	assert_int_equal(channel.speculation.policy[0].option, CORELEND_OPTION_DISPATCH);
	assert_int_equal(channel.speculation.policy[1].option, CORELEND_OPTION_DISPATCH);
}

static void a_lagging_learner_reads_only_whole_entries(void **state)
{
	for (int entry = 0; entry < 5 * CORELEND_RING_SIZE; entry++)
		log_option(3, CORELEND_OPTION_DISPATCH, 0.5, 3);
	learner_drain(&learner, &channel.speculation);
	/* The oldest is where the writer may be writing. */
	assert_int_equal(learner.table.updates, CORELEND_RING_SIZE - 1);
	learner_drain(&learner, &channel.speculation);
	assert_int_equal(learner.table.updates, CORELEND_RING_SIZE - 1);
}

static void a_scribbled_ring_leaves_the_table_sound(void **state)
{
	for (int round = 0; round < 1000; round++) {
		for (size_t byte = 0; byte < sizeof(channel.speculation.ring); byte++)
			((uint8_t *)&channel.speculation.ring)[byte] = below(&seed, 3) ?
									       0 :
									       below(&seed, 256);
		learner_drain(&learner, &channel.speculation);
	}
	assert_true(learner.table.updates > 100);
	for (unsigned int from = 0; from < CORELEND_STATES; from++)
		for (unsigned int option = 0; option < CORELEND_OPTION_COUNT; option++)
			assert_true(fabsf(learner.table.values[from][option].value) <= 4);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(an_update_follows_the_equation, start),
		cmocka_unit_test_setup(the_live_reward_is_the_share_of_time_saved, start),
		cmocka_unit_test_setup(a_small_gain_after_high_hopes_brings_no_pause, start),
		cmocka_unit_test_setup(one_bad_option_brings_no_pause, start),
		cmocka_unit_test_setup(it_dispatches_where_that_pays_and_only_there, start),
		cmocka_unit_test_setup(it_follows_a_change_either_way, start),
		cmocka_unit_test_setup(the_next_run_starts_from_the_policy_and_can_overturn_it,
				       start),
		cmocka_unit_test_setup(it_takes_a_small_loss_for_a_later_large_gain, start),
		cmocka_unit_test_setup(a_lagging_learner_reads_only_whole_entries, start),
		cmocka_unit_test_setup(a_scribbled_ring_leaves_the_table_sound, start),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
