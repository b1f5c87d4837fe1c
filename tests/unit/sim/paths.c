// SPDX-License-Identifier: MIT
/* The paper's machine on traces small enough to follow by hand. */
#include <string.h>

#include "common/units.h"
#include "tests/unit/unit.h"
#include "tools/sim/paths/counterfactual.h"
#include "tools/sim/paths/training.h"
#include "tools/trace/builder.h"

#define LENGTH 32

static struct prediction_index *prediction_index_of(const uint32_t *known, uint32_t known_length,
						    const uint32_t *run, uint32_t length,
						    uint32_t count)
{
	struct trace *first = trace_of_sequence(known, known_length, NULL);
	struct trace *second = run ? trace_of_sequence(run, length, NULL) : first;
	struct prediction_index *prediction_index = prediction_index_create(first, second, count);

	if (run)
		trace_free(second);
	trace_free(first);
	return prediction_index;
}

static void expect_prediction(const struct prediction_index *prediction_index,
			      const struct prediction *prediction, uint32_t offset,
			      const char *paths, double confidence)
{
	assert_int_equal(prediction->offset, offset);
	assert_int_equal(prediction->size, strlen(paths));
	for (uint32_t index = 0; index < prediction->size; index++)
		assert_int_equal(prediction_index->known[prediction->source + index],
				 paths[index] - '0');
	assert_float_equal(prediction->confidence, confidence, 1e-6);
}

/* S -> B 7 B 8 A 9, B -> A 4 5 6, A -> 0 1 2 3 */
static const uint32_t nested[] = { 0, 1, 2, 3, 4, 5, 6, 7, 0, 1, 2, 3, 4, 5, 6, 8, 0, 1, 2, 3, 9 };

static void a_digram_gives_the_rest_of_its_rule_and_climbing_the_rest_above(void **state)
{
	static const uint32_t run[] = { 9, 9, 0, 1, 2, 3 };
	struct prediction_index *prediction_index = prediction_index_of(nested, ARRAY_SIZE(nested),
									run, ARRAY_SIZE(run), 4);
	const struct prediction *row = prediction_index_predict(prediction_index, 4);

	/* "0 1" occurs twice with no streak behind it, and one failure is added. */
	expect_prediction(prediction_index, &row[0], 0, "23", 2 / 3.0);
	expect_prediction(prediction_index, &row[1], 2, "456", 1 / 3.0);
	expect_prediction(prediction_index, &row[2], 5, "70123456", 1 / 3.0);
	assert_int_equal(row[3].size, 0);
	/* Neither "9 9" nor "9 0" is in the grammar. */
	assert_int_equal(prediction_index_predict(prediction_index, 2)->size, 0);
	assert_int_equal(prediction_index_predict(prediction_index, 3)->size, 0);
	prediction_index_free(prediction_index);
}

static void a_digram_across_two_symbols_predicts_the_rest_of_the_second(void **state)
{
	struct prediction_index *prediction_index = prediction_index_of(nested, ARRAY_SIZE(nested),
									NULL, 0, 2);
	const struct prediction *row = prediction_index_predict(prediction_index, 9);

	expect_prediction(prediction_index, &row[0], 0, "123", 1 / 2.0);
	expect_prediction(prediction_index, &row[1], 3, "456", 1 / 2.0);
	prediction_index_free(prediction_index);
}

/* Two phrases share their middle, and only what came six paths earlier tells how each goes on. */
static void a_longer_digram_outranks_a_shorter(void **state)
{
	static const uint32_t phrases[2][12] = { { 2, 3, 2, 4, 2, 5, 2, 0, 1, 6, 6, 7 },
						 { 9, 3, 9, 4, 9, 5, 9, 0, 1, 8, 7, 8 } };
	uint32_t known[13 * 13];
	struct prediction_index *prediction_index;

	for (uint32_t turn = 0; turn < 13; turn++) {
		memcpy(&known[13 * turn], phrases[turn % 3 == 2], sizeof(phrases[0]));
		known[13 * turn + 12] = 10 + turn;
	}
	prediction_index = prediction_index_of(known, ARRAY_SIZE(known), NULL, 0, 1);
	assert_int_equal(
		prediction_index
			->known[prediction_index_predict(prediction_index, 13 + 8)->source + 1],
		6);
	assert_int_equal(
		prediction_index
			->known[prediction_index_predict(prediction_index, 26 + 8)->source + 1],
		8);
	prediction_index_free(prediction_index);
}

/* Every position predicts 4 paths from 2 on, and then 8 that are wrong from the fifth. */
static uint32_t known[LENGTH] = { [8] = 1 }, paths[LENGTH], rows[LENGTH];
static struct prediction predictions[] = { { 2, 4, 0, 0.9F }, { 6, 8, 4, 0.5F }, { 0 } };
static const struct prediction_index by_hand = { known, paths, LENGTH, 3, rows, predictions };

/* Takes its actions in turn, and then waits. */
struct fixed_chooser {
	struct chooser chooser;
	struct action actions[4];
	struct prediction offers[4][3];
	struct refusal refusals[2];
};

static struct action pull_string(struct chooser *chooser, const struct episode *episode)
{
	struct fixed_chooser *fixed_chooser = (struct fixed_chooser *)chooser;

	if (episode->option_count >= ARRAY_SIZE(fixed_chooser->actions))
		return (struct action){ 0 };
	for (uint32_t index = 0; !episode->option_count && index < 2; index++)
		fixed_chooser->refusals[index] = counterfactual_note(episode,
								     &episode->offers[index]);
	memcpy(fixed_chooser->offers[episode->option_count], episode->offers,
	       sizeof(fixed_chooser->offers[0]));
	return fixed_chooser->actions[episode->option_count];
}

static struct episode *play(const struct environment *environment,
			    struct fixed_chooser *fixed_chooser)
{
	struct episode *episode = episode_create(environment);

	fixed_chooser->chooser.choose = pull_string;
	episode_run(episode, &fixed_chooser->chooser, 0, 20, (struct random){ 1 });
	return episode;
}

static const struct environment machine = { &by_hand, 4, SPLITS, .cost = 1, .penalty = 3 };

static void the_program_is_spared_what_was_done_before_it_came(void **state)
{
	struct episode *episode = play(&machine,
				       &(struct fixed_chooser){ .actions = { { 0, 1 } } });

	/* The job runs from step 1 to 5, and the program reaches it at 3. */
	assert_int_equal(episode->jobs[0].saved, 2);
	assert_int_equal(episode->now, 20 + 1 - 2);
	episode_free(episode);
}

static void a_wrong_job_costs_its_dispatch_and_a_split_keeps_the_right_piece(void **state)
{
	struct episode *whole = play(&machine, &(struct fixed_chooser){ .actions = { { 1, 1 } } });
	struct episode *halves = play(&machine, &(struct fixed_chooser){ .actions = { { 1, 2 } } });

	assert_int_equal(whole->now, 20 + 1);
	assert_true(halves->jobs[0].right && !halves->jobs[1].right);
	assert_int_equal(halves->now, 20 + 2 - 4);
	episode_free(whole);
	episode_free(halves);
}

static void an_invalid_choice_wastes_the_penalty(void **state)
{
	struct fixed_chooser fixed_chooser = { .actions = { { 2, 1 }, { 1, 4 } } };
	struct episode *episode = play(&machine, &fixed_chooser);
	struct scorer scorer = { .reward = REWARD_COSTED };

	/* There is no third prediction, and no fourth free processor. */
	assert_int_equal(episode->job_count, 0);
	assert_int_equal(episode->now, 20 + 2 * 3);
	scorer_review(&scorer, episode);
	assert_float_equal(scorer_reward(&scorer, &episode->options[1]), -3, 0);
	scorer_release(&scorer);
	episode_free(episode);
}

static void paths_that_have_a_job_are_not_offered_again(void **state)
{
	struct fixed_chooser fixed_chooser = { .actions = { { 0, 1 } } };

	episode_free(play(&machine, &fixed_chooser));
	assert_int_equal(fixed_chooser.offers[1][0].size, 0);
	assert_int_equal(fixed_chooser.offers[1][1].size, 8);
	/* A path later, the job has all but the last of the four. */
	assert_memory_equal(&fixed_chooser.offers[2][0], (&(struct prediction){ 5, 1, 3, 0.9F }),
			    sizeof(struct prediction));
}

/*
 * The first option's job runs rightly from step 1 to 5. The second assigns from 1 to 3, so its four
 * steps are 3 to 7: its right piece runs from 2 to 6, and its other is wrong.
 */
static void each_reward_follows_its_equation(void **state)
{
	static const double expected[REWARD_COUNT][3] = {
		[REWARD_TOTAL] = { (4 + 3) / 4.0, (4 + 2) / 4.0, 1 },
		[REWARD_DISCOUNTED] = { (4 + 0.5 * 3) / 4, (4 + 0.5 * 2) / 4, 0.5 },
		[REWARD_COSTED] = { (-1 + 4 + 0.5 * 3) / (1 + 4), (-2 + 4 + 0.5 * 2) / (2 + 4),
				    0.5 },
		[REWARD_SAVED] = { (4 - 1) / 4.0, (3 - 2) / 8.0, (4 - 1) / 4.0 },
	};
	/* Leaves the job's first path, at step 5. */
	const struct option_taken declined = { .chosen = 5, .start = 2, .size = 1 };
	struct episode *episode =
		play(&machine, &(struct fixed_chooser){ .actions = { { 0, 1 }, { 1, 2 } } });

	for (enum reward reward = 0; reward < REWARD_COUNT; reward++) {
		struct scorer scorer = { .reward = reward, .others = 0.5 };

		scorer_review(&scorer, episode);
		assert_float_equal(scorer_reward(&scorer, &episode->options[0]),
				   expected[reward][0], 1e-6);
		assert_float_equal(scorer_reward(&scorer, &episode->options[1]),
				   expected[reward][1], 1e-6);
		assert_float_equal(scorer_reward(&scorer, &declined), expected[reward][2], 1e-6);
		scorer_release(&scorer);
	}
	episode_free(episode);
}

static void counterfactual_gives_the_reward_that_a_lone_dispatch_earns(void **state)
{
	static const struct action actions[] = { { 0, 1 }, { 0, 2 }, { 1, 1 }, { 1, 2 } };
	struct fixed_chooser idle = { 0 };
	struct episode *declined = play(&machine, &idle);

	assert_int_equal(idle.refusals[0].most_ways, 3);
	for (size_t index = 0; index < ARRAY_SIZE(actions) * REWARD_COUNT; index++) {
		struct action action = actions[index / REWARD_COUNT];
		struct episode *taken = play(&machine,
					     &(struct fixed_chooser){ .actions = { action } });
		struct scorer scorer = { .reward = index % REWARD_COUNT, .others = 0.5 };
		double earned;

		scorer_review(&scorer, taken);
		earned = scorer_reward(&scorer, &taken->options[0]);
		scorer_review(&scorer, declined);
		assert_float_equal(counterfactual_reward(&scorer, &idle.refusals[action.offer],
							 action.ways),
				   earned, 1e-6);
		scorer_release(&scorer);
		episode_free(taken);
	}
	episode_free(declined);
}

static void counterfactual_loses_the_job_of_a_processor_that_was_taken(void **state)
{
	struct fixed_chooser idle = { 0 };
	struct episode *episode = play(&machine, &idle);
	struct scorer scorer = { .reward = REWARD_SAVED };

	scorer_review(&scorer, episode);
	/* The job would run from step 1 to 5. */
	idle.refusals[0].taken_at[0] = 5;
	assert_float_equal(counterfactual_reward(&scorer, &idle.refusals[0], 1), (2 - 1) / 4.0,
			   1e-6);
	idle.refusals[0].taken_at[0] = 4;
	assert_float_equal(counterfactual_reward(&scorer, &idle.refusals[0], 1), -1 / 4.0, 1e-6);
	scorer_release(&scorer);
	episode_free(episode);
}

static struct action first_choice(enum policy policy, double threshold, uint32_t piece)
{
	struct baseline baseline = baseline_start((struct setting){ policy, piece, threshold },
						  (struct random){ 0 });
	struct episode episode = { .environment = &machine, .free = 3, .offer_count = 2 };

	memcpy(episode.offers, predictions, sizeof(predictions));
	return baseline.chooser.choose(&baseline.chooser, &episode);
}

#define EXPECT_CHOICE(choice, ...)                                                          \
	assert_memory_equal((struct action[]){ choice }, (&(struct action){ __VA_ARGS__ }), \
			    sizeof(struct action))

static void each_baseline_takes_its_own_pick(void **state)
{
	/* The expected gains are 0.9 * 2 and 0.5 * 6; in halves, 0.9 * 4 and 0.5 * 8. */
	EXPECT_CHOICE(first_choice(POLICY_NEVER, 0, 0), 0, 0);
	EXPECT_CHOICE(first_choice(POLICY_LARGEST, 1, 0), 1, 1);
	EXPECT_CHOICE(first_choice(POLICY_CONFIDENT, 1, 0), 0, 1);
	EXPECT_CHOICE(first_choice(POLICY_CONFIDENT, 2, 0), 1, 1);
	EXPECT_CHOICE(first_choice(POLICY_GAIN, 1, 4), 1, 2);
	EXPECT_CHOICE(first_choice(POLICY_GAIN, 3.5, 0), 0, 0);
	EXPECT_CHOICE(first_choice(POLICY_ORACLE, 1.5, 0), 0, 2);
}

static void background_work_takes_its_share_of_the_time(void **state)
{
	struct background background = background_start(0.3, 100, (struct random){ 1 });
	unsigned int busy = 0;

	for (uint64_t now = 0; now < 1000000; now++) {
		background_advance(&background, now);
		busy += background.start <= now;
	}
	assert_in_range(busy, 280000, 320000);
}

/* Loops of 100 to 300 turns, between stretches of noise. */
static struct prediction_index *prediction_index_of_loops(void)
{
	static uint32_t inputs[2][20000];
	struct seed seed = seeded(1);

	for (size_t input = 0; input < 2; input++) {
		for (size_t at = 0, left = 0, looping = 0; at < ARRAY_SIZE(inputs[0]);
		     at++, left--) {
			if (!left) {
				looping = !looping;
				left = 100 + below(&seed, 200);
			}
			inputs[input][at] = looping ? 0 : 1 + below(&seed, 6);
		}
	}
	return prediction_index_of(inputs[0], ARRAY_SIZE(inputs[0]), inputs[1],
				   ARRAY_SIZE(inputs[1]), 10);
}

static void the_learner_dispatches_as_the_cost_allows(void **state)
{
	struct prediction_index *prediction_index = prediction_index_of_loops();
	struct training training = training_default(prediction_index);
	struct path_score learnt;
	double tuned;

	training.portion = 1000;
	training.episodes = 150;
	training.tests = 10;
	learnt = training_train(&training, POLICY_LEARNER, 1, NULL);
	assert_true(learnt.speedup > 1.2 && !learnt.invalid);
	tuned = training_score(&training, training_tune(&training, POLICY_GAIN, NAN, 1), 1).speedup;
	assert_true(learnt.speedup > tuned);
	assert_true(training_score(&training, training_tune(&training, POLICY_ORACLE, NAN, 1), 1)
			    .speedup > tuned);
	assert_true(
		training_score(&training, (struct setting){ .policy = POLICY_RANDOM }, 1).speedup <
		1);
	assert_float_equal(
		training_score(&training, (struct setting){ .policy = POLICY_NEVER }, 1).speedup, 1,
		0);
	/* Drawing the curve changes nothing that is learnt. */
	assert_float_equal(
		training_train(&training, POLICY_LEARNER, 1, &(struct curve){ 0 }).speedup,
		learnt.speedup, 0);

	training.environment.load = 0.9;
	assert_true(training_train(&training, POLICY_LEARNER, 1, NULL).speedup < learnt.speedup);
	training.environment.cost = 1000;
	assert_float_equal(training_train(&training, POLICY_LEARNER, 1, NULL).speedup, 1, 0);
	prediction_index_free(prediction_index);
}

static void the_papers_learner_learns_to_avoid_invalid_choices(void **state)
{
	struct prediction_index *prediction_index = prediction_index_of_loops();
	struct training training = training_default(prediction_index);
	struct path_score learnt, random;

	training.reward = REWARD_COSTED;
	training.environment.splits = 1;
	training.portion = 1000;
	training.episodes = 100;
	training.tests = 10;
	learnt = training_train(&training, POLICY_PAPER, 1, NULL);
	random = training_score(&training, (struct setting){ .policy = POLICY_RANDOM }, 1);
	assert_true(random.invalid > 0.5 && learnt.invalid < 0.05);
	assert_true(random.reward < 0 && learnt.reward > 0);
	prediction_index_free(prediction_index);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_digram_gives_the_rest_of_its_rule_and_climbing_the_rest_above),
		cmocka_unit_test(a_digram_across_two_symbols_predicts_the_rest_of_the_second),
		cmocka_unit_test(a_longer_digram_outranks_a_shorter),
		cmocka_unit_test(the_program_is_spared_what_was_done_before_it_came),
		cmocka_unit_test(a_wrong_job_costs_its_dispatch_and_a_split_keeps_the_right_piece),
		cmocka_unit_test(an_invalid_choice_wastes_the_penalty),
		cmocka_unit_test(paths_that_have_a_job_are_not_offered_again),
		cmocka_unit_test(each_reward_follows_its_equation),
		cmocka_unit_test(counterfactual_gives_the_reward_that_a_lone_dispatch_earns),
		cmocka_unit_test(counterfactual_loses_the_job_of_a_processor_that_was_taken),
		cmocka_unit_test(each_baseline_takes_its_own_pick),
		cmocka_unit_test(background_work_takes_its_share_of_the_time),
		cmocka_unit_test(the_learner_dispatches_as_the_cost_allows),
		cmocka_unit_test(the_papers_learner_learns_to_avoid_invalid_choices),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
