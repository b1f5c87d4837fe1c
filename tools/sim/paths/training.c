// SPDX-License-Identifier: MIT
#include "tools/sim/paths/training.h"

#include <math.h>
#include <sys/param.h>

#include "common/units.h"
#include "tools/sim/paths/learner.h"

/* Exploration falls from the first of these to the second over the training. */
#define FIRST_EXPLORATION 0.5
#define LAST_EXPLORATION 0.1

/* Steps of this much around a circle cover it evenly, however few are taken. */
#define GOLDEN_SECTION 0.6180339887498949

enum purpose {
	PURPOSE_TRAINING,
	PURPOSE_SCORING,
	PURPOSE_CHOOSING,
};

struct training training_default(const struct prediction_index *prediction_index)
{
	return (struct training){
		.environment = { prediction_index, .cpus = 16, .splits = SPLITS, .cost = 4,
				 .penalty = 1 },
		.reward = REWARD_SAVED,
		.others = 0.25,
		.discount = 0.5,
		.portion = 4096,
		.episodes = 1024,
		.tests = 128,
	};
}

static void run_portion(const struct training *training, struct episode *episode,
			struct chooser *chooser, enum purpose purpose, uint64_t seed,
			uint32_t number)
{
	struct random random = random_fork((struct random){ seed }, purpose);
	uint32_t pairs = training->environment.prediction_index->length / training->portion / 2;
	uint32_t pair = fmod(random_uniform(&random) + number * GOLDEN_SECTION, 1) * pairs;
	uint32_t first = (2 * pair + (purpose == PURPOSE_SCORING)) * training->portion;

	episode_run(episode, chooser, first, first + training->portion,
		    random_fork(random, number));
}

struct tally {
	double steps, spared, useful, jobs, right, decisions, invalid, reward;
};

static void add_episode(struct tally *tally, struct scorer *scorer, const struct episode *episode)
{
	tally->steps += (double)episode->now;
	tally->jobs += episode->job_count;
	tally->decisions += episode->option_count;
	for (uint32_t index = 0; index < episode->job_count; index++) {
		tally->spared += episode->jobs[index].saved;
		tally->useful +=
			fmax((double)episode->jobs[index].saved - episode->environment->cost, 0);
		tally->right += episode->jobs[index].right;
	}
	for (uint32_t index = 0; index < episode->option_count; index++)
		tally->invalid += episode->options[index].invalid;
	if (scorer->reward == REWARD_SAVED)
		return;
	scorer_review(scorer, episode);
	for (uint32_t index = 0; index < episode->option_count; index++)
		tally->reward += scorer_reward(scorer, &episode->options[index]);
}

static struct path_score score(const struct training *training, struct chooser *chooser,
			       enum purpose purpose, uint64_t seed)
{
	struct episode *episode = episode_create(&training->environment);
	struct scorer scorer = { .reward = training->reward, .others = training->others };
	double paths = (double)training->tests * training->portion;
	struct tally tally = { 0 };

	for (uint32_t number = 0; number < training->tests; number++) {
		run_portion(training, episode, chooser, purpose, seed, number);
		add_episode(&tally, &scorer, episode);
	}
	scorer_release(&scorer);
	episode_free(episode);
	return (struct path_score){
		.speedup = paths / tally.steps,
		.gross_work = tally.spared / tally.steps,
		.useful_work = tally.useful / tally.steps,
		.committed = tally.right / fmax(tally.jobs, 1),
		.invalid = tally.invalid / fmax(tally.decisions, 1),
		.reward = training->reward == REWARD_SAVED ?
				  1 - tally.steps / paths :
				  tally.reward / fmax(tally.decisions, 1),
	};
}

static struct random choosing_stream(uint64_t seed)
{
	return random_fork((struct random){ seed }, PURPOSE_CHOOSING);
}

struct path_score training_score(const struct training *training, struct setting setting,
				 uint64_t seed)
{
	struct baseline baseline = baseline_start(setting, choosing_stream(seed));

	return score(training, &baseline.chooser, PURPOSE_SCORING, seed);
}

/* Takes a copy, so that scoring leaves the training's random numbers as they were. */
static struct path_score score_path_learner(const struct training *training,
					    struct path_learner learner, uint64_t seed)
{
	learner.exploration = 0;
	return score(training, &learner.chooser, PURPOSE_SCORING, seed);
}

struct path_score training_train(const struct training *training, enum policy policy, uint64_t seed,
				 struct curve *curve)
{
	const struct environment *environment = &training->environment;
	struct path_learner learner =
		policy == POLICY_PAPER ?
			path_learner_with_joint_values(environment, training->discount,
						       choosing_stream(seed)) :
			path_learner_with_shared_values(training->discount, choosing_stream(seed));
	struct scorer scorer = { .reward = training->reward, .others = training->others };
	struct episode *episode = episode_create(environment);
	struct path_score latest = { 0 };

	for (uint32_t done = 1; done <= training->episodes; done++) {
		learner.exploration = FIRST_EXPLORATION * pow(LAST_EXPLORATION / FIRST_EXPLORATION,
							      (double)done / training->episodes);
		run_portion(training, episode, &learner.chooser, PURPOSE_TRAINING, seed, done);
		scorer_review(&scorer, episode);
		path_learner_learn(&learner, &scorer);
		if (done < training->episodes && !(curve && powerof2(done)))
			continue;
		latest = score_path_learner(training, learner, seed);
		if (curve) {
			curve->episodes[curve->count] = done;
			curve->scores[curve->count++] = latest;
		}
	}
	episode_free(episode);
	scorer_release(&scorer);
	path_learner_release(&learner);
	return latest;
}

/* In steps. */
static const double thresholds[] = { 1, 2, 4, 8, 16, 32, 64, 128, 256 };
static const uint32_t pieces[] = { 0, 8, 16, 32, 64, 128, 256 };

size_t training_settings(const struct training *training, enum policy policy,
			 struct setting settings[MOST_SETTINGS])
{
	bool splits = training->environment.splits > 1;
	size_t count = 0;

	for (size_t piece = 0; piece < (splits ? ARRAY_SIZE(pieces) : 1); piece++)
		for (size_t threshold = 0; threshold < ARRAY_SIZE(thresholds); threshold++)
			if (!piece || pieces[piece] >= thresholds[threshold])
				settings[count++] = (struct setting){ policy, pieces[piece],
								      thresholds[threshold] };
	return count;
}

double training_try(const struct training *training, struct setting setting, uint64_t seed)
{
	struct baseline baseline = baseline_start(setting, choosing_stream(seed));
	struct training unjudged = *training;

	unjudged.reward = REWARD_SAVED;
	return score(&unjudged, &baseline.chooser, PURPOSE_TRAINING, seed).speedup;
}

struct setting training_tune(const struct training *training, enum policy policy, double threshold,
			     uint64_t seed)
{
	struct setting settings[MOST_SETTINGS], best = { .policy = policy };
	size_t count = training_settings(training, policy, settings);
	double best_speedup = 0;

	for (size_t index = 0; index < count; index++) {
		double speedup;

		if (!isnan(threshold)) {
			/* Each piece is listed once with the first threshold. */
			if (settings[index].threshold != thresholds[0])
				continue;
			settings[index].threshold = threshold;
		}
		speedup = training_try(training, settings[index], seed);
		if (speedup > best_speedup) {
			best = settings[index];
			best_speedup = speedup;
		}
	}
	return best;
}
