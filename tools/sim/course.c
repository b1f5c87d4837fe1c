// SPDX-License-Identifier: MIT
#include "tools/sim/course.h"

#include <math.h>
#include <sys/param.h>

#include "agent/units.h"
#include "tools/sim/pupil.h"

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

struct course course_default(const struct atlas *atlas)
{
	return (struct course){
		.environment = { atlas, .cpus = 16, .splits = SPLITS, .cost = 4, .penalty = 1 },
		.reward = REWARD_SAVED,
		.others = 0.25,
		.discount = 0.5,
		.portion = 4096,
		.episodes = 1024,
		.tests = 128,
	};
}

static void run_portion(const struct course *course, struct episode *episode,
			struct chooser *chooser, enum purpose purpose, uint64_t seed,
			uint32_t number)
{
	struct random random = random_fork((struct random){ seed }, purpose);
	uint32_t pairs = course->environment.atlas->length / course->portion / 2;
	uint32_t pair = fmod(random_uniform(&random) + number * GOLDEN_SECTION, 1) * pairs;
	uint32_t first = (2 * pair + (purpose == PURPOSE_SCORING)) * course->portion;

	episode_run(episode, chooser, first, first + course->portion, random_fork(random, number));
}

struct tally {
	double steps, spared, useful, jobs, right, decisions, invalid, reward;
};

static void add_episode(struct tally *tally, struct judge *judge, const struct episode *episode)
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
	if (judge->reward == REWARD_SAVED)
		return;
	judge_review(judge, episode);
	for (uint32_t index = 0; index < episode->option_count; index++)
		tally->reward += judge_reward(judge, &episode->options[index]);
}

static struct path_score score(const struct course *course, struct chooser *chooser,
			       enum purpose purpose, uint64_t seed)
{
	struct episode *episode = episode_create(&course->environment);
	struct judge judge = { .reward = course->reward, .others = course->others };
	double paths = (double)course->tests * course->portion;
	struct tally tally = { 0 };

	for (uint32_t number = 0; number < course->tests; number++) {
		run_portion(course, episode, chooser, purpose, seed, number);
		add_episode(&tally, &judge, episode);
	}
	judge_release(&judge);
	episode_free(episode);
	return (struct path_score){
		.speedup = paths / tally.steps,
		.gross_work = tally.spared / tally.steps,
		.useful_work = tally.useful / tally.steps,
		.committed = tally.right / fmax(tally.jobs, 1),
		.invalid = tally.invalid / fmax(tally.decisions, 1),
		.reward = course->reward == REWARD_SAVED ? 1 - tally.steps / paths :
							   tally.reward / fmax(tally.decisions, 1),
	};
}

static struct random choosing_stream(uint64_t seed)
{
	return random_fork((struct random){ seed }, PURPOSE_CHOOSING);
}

struct path_score course_score(const struct course *course, struct setting setting, uint64_t seed)
{
	struct baseline baseline = baseline_start(setting, choosing_stream(seed));

	return score(course, &baseline.chooser, PURPOSE_SCORING, seed);
}

/* Takes a copy, so that scoring leaves the training's random numbers as they were. */
static struct path_score score_pupil(const struct course *course, struct pupil pupil, uint64_t seed)
{
	pupil.exploration = 0;
	return score(course, &pupil.chooser, PURPOSE_SCORING, seed);
}

struct path_score course_train(const struct course *course, enum policy policy, uint64_t seed,
			       struct curve *curve)
{
	const struct environment *environment = &course->environment;
	struct pupil pupil = policy == POLICY_PAPER ?
				     pupil_with_joint_values(environment, course->discount,
							     choosing_stream(seed)) :
				     pupil_with_shared_values(course->discount,
							      choosing_stream(seed));
	struct judge judge = { .reward = course->reward, .others = course->others };
	struct episode *episode = episode_create(environment);
	struct path_score latest = { 0 };

	for (uint32_t done = 1; done <= course->episodes; done++) {
		pupil.exploration = FIRST_EXPLORATION * pow(LAST_EXPLORATION / FIRST_EXPLORATION,
							    (double)done / course->episodes);
		run_portion(course, episode, &pupil.chooser, PURPOSE_TRAINING, seed, done);
		judge_review(&judge, episode);
		pupil_learn(&pupil, &judge);
		if (done < course->episodes && !(curve && powerof2(done)))
			continue;
		latest = score_pupil(course, pupil, seed);
		if (curve) {
			curve->episodes[curve->count] = done;
			curve->scores[curve->count++] = latest;
		}
	}
	episode_free(episode);
	judge_release(&judge);
	pupil_release(&pupil);
	return latest;
}

/* In steps. */
static const double thresholds[] = { 1, 2, 4, 8, 16, 32, 64, 128, 256 };
static const uint32_t pieces[] = { 0, 8, 16, 32, 64, 128, 256 };

size_t course_settings(const struct course *course, enum policy policy,
		       struct setting settings[MOST_SETTINGS])
{
	bool splits = course->environment.splits > 1;
	size_t count = 0;

	for (size_t piece = 0; piece < (splits ? ARRAY_SIZE(pieces) : 1); piece++)
		for (size_t threshold = 0; threshold < ARRAY_SIZE(thresholds); threshold++)
			if (!piece || pieces[piece] >= thresholds[threshold])
				settings[count++] = (struct setting){ policy, pieces[piece],
								      thresholds[threshold] };
	return count;
}

double course_rehearse(const struct course *course, struct setting setting, uint64_t seed)
{
	struct baseline baseline = baseline_start(setting, choosing_stream(seed));
	struct course unjudged = *course;

	unjudged.reward = REWARD_SAVED;
	return score(&unjudged, &baseline.chooser, PURPOSE_TRAINING, seed).speedup;
}

struct setting course_tune(const struct course *course, enum policy policy, double threshold,
			   uint64_t seed)
{
	struct setting settings[MOST_SETTINGS], best = { .policy = policy };
	size_t count = course_settings(course, policy, settings);
	double best_speedup = 0;

	for (size_t index = 0; index < count; index++) {
		double speedup;

		if (!isnan(threshold)) {
			/* Each piece is listed once with the first threshold. */
			if (settings[index].threshold != thresholds[0])
				continue;
			settings[index].threshold = threshold;
		}
		speedup = course_rehearse(course, settings[index], seed);
		if (speedup > best_speedup) {
			best = settings[index];
			best_speedup = speedup;
		}
	}
	return best;
}
