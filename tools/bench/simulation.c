// SPDX-License-Identifier: MIT
/* The learner against the baselines in the paper's machine, on the paths of real programs. */
#include <err.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/units.h"
#include "tools/bench/dispatch.h"
#include "tools/sim/paths/training.h"

#define SEEDS 10

/* The heuristics are tuned on this seed's training portions, and more of them than are scored. */
#define TUNING_SEED 0
#define TUNING_PORTIONS 256

/* The paper's rewards are learnt in fewer episodes, and its table is slow. */
#define PAPER_EPISODES 256

#define HEURISTICS (POLICY_GAIN - POLICY_LARGEST + 1)

static const char *const programs[] = { "gzip", "mawk", "tcc" };
static const uint32_t costs[] = { 1, 4, 16, 64 };
static const double loads[] = { 0, 0.5 };

#define MACHINES (ARRAY_SIZE(costs) * ARRAY_SIZE(loads))

/* For each seed, sums over scenarios: of the logarithms of speed-ups, and of the kinds of work. */
struct sums {
	size_t scenarios;
	double log_speedup[SEEDS], useful_work[SEEDS], gross_work[SEEDS];
};

/* @tuned is the best heuristic of each scenario. */
struct standings {
	struct sums learner, random, tuned, oracle;
};

const char *interval_text(struct interval interval)
{
	return passing_text("%.3f (%.3f to %.3f)", interval.mean, interval.low, interval.high);
}

void interval_target(const char *what, struct interval interval, double least)
{
	target(what, interval_text(interval), interval.mean, AT_LEAST, least, "");
}

void interval_figure(const char *what, struct interval interval)
{
	printf("%-6s %-62s %s\n", "", what, interval_text(interval));
}

static struct trace *load_trace(const char *program, const char *input)
{
	char path[4096], error[TRACE_ERROR_SIZE];
	struct trace *trace;

	snprintf(path, sizeof(path), "%s/traces/%s-%s.trace", getenv("BUILD"), program, input);
	trace = trace_load(path, error);
	if (!trace)
		errx(EXIT_FAILURE, "%s: %s", path, error);
	return trace;
}

static struct prediction_index *load_prediction_index(const char *program, bool other_input)
{
	struct trace *known = load_trace(program, "train");
	struct trace *run = other_input ? load_trace(program, "test") : known;
	struct prediction_index *prediction_index = prediction_index_create(known, run, 10);

	if (other_input)
		trace_free(run);
	trace_free(known);
	return prediction_index;
}

static struct path_score play(const struct training *training, struct setting setting, size_t seed)
{
	return setting.policy <= POLICY_PAPER ?
		       training_train(training, setting.policy, seed + 1, NULL) :
		       training_score(training, setting, seed + 1);
}

static struct interval rewards_of(const struct training *training, enum policy policy)
{
	double rewards[SEEDS];

	for (size_t seed = 0; seed < SEEDS; seed++)
		rewards[seed] = play(training, (struct setting){ .policy = policy }, seed).reward;
	return interval_of(rewards, SEEDS);
}

/* One policy dominates another if its interval lies wholly above. */
static void compare_rewards(const char *program, const struct training *training)
{
	struct interval random = rewards_of(training, POLICY_RANDOM);
	char what[128];

	printf("%s, equation 2.4.4, %s actions: mean reward of a choice\n", program,
	       training->environment.splits > 1 ? "split" : "single");
	interval_figure("  random", random);
	for (enum policy policy = POLICY_LEARNER; policy <= POLICY_PAPER; policy++) {
		struct interval learnt = rewards_of(training, policy);

		snprintf(what, sizeof(what), "  %s: the lower bound, against random's upper",
			 policy_names[policy]);
		target(what, interval_text(learnt), learnt.low, AT_LEAST, random.high, "");
	}
}

void bench_paper(const struct bench_options *options)
{
	printf("Simulated: 16 processors, 10 predictions, %d seeds with 95%% intervals.\n", SEEDS);
	for (size_t index = 0; index < ARRAY_SIZE(programs); index++) {
		struct training training;
		struct prediction_index *prediction_index;

		if (!is_selected(options, programs[index]))
			continue;
		prediction_index = load_prediction_index(programs[index], false);
		training = training_default(prediction_index);
		training.reward = REWARD_COSTED;
		training.episodes = PAPER_EPISODES;
		training.tests /= 2;
		compare_rewards(programs[index], &training);
		training.environment.splits = 1;
		compare_rewards(programs[index], &training);
		prediction_index_free(prediction_index);
	}
}

static struct training scenario(const struct prediction_index *prediction_index, size_t machine)
{
	struct training training = training_default(prediction_index);

	training.environment.cost = costs[machine / ARRAY_SIZE(loads)];
	training.environment.load = loads[machine % ARRAY_SIZE(loads)];
	return training;
}

/* Returns the mean speed-up. */
static double add_scenario(struct sums *sums, const struct training *training,
			   struct setting setting)
{
	double total = 0;

	for (size_t seed = 0; seed < SEEDS; seed++) {
		struct path_score score = play(training, setting, seed);

		sums->log_speedup[seed] += log(score.speedup);
		sums->useful_work[seed] += score.useful_work;
		sums->gross_work[seed] += score.gross_work;
		total += score.speedup;
	}
	sums->scenarios++;
	return total / SEEDS;
}

static void add_sums(struct sums *total, const struct sums *part)
{
	total->scenarios += part->scenarios;
	for (size_t seed = 0; seed < SEEDS; seed++)
		total->log_speedup[seed] += part->log_speedup[seed];
}

/* Every setting of every heuristic, with the sum of the logarithms of its speed-ups in tuning. */
struct field {
	size_t count;
	struct setting settings[HEURISTICS * MOST_SETTINGS];
	double log_speedups[HEURISTICS * MOST_SETTINGS];
};

/* Returns the best setting for this scenario. */
static struct setting score_settings(struct field *field, struct training training)
{
	double best_speedup = 0;
	size_t best = 0;

	training.tests = TUNING_PORTIONS;
	field->count = 0;
	for (enum policy policy = POLICY_LARGEST; policy <= POLICY_GAIN; policy++)
		field->count += training_settings(&training, policy,
						  &field->settings[field->count]);
	for (size_t index = 0; index < field->count; index++) {
		double speedup = training_try(&training, field->settings[index], TUNING_SEED);

		field->log_speedups[index] += log(speedup);
		if (speedup > best_speedup) {
			best = index;
			best_speedup = speedup;
		}
	}
	return field->settings[best];
}

static void run_scenario(struct standings *standings, struct field *field,
			 const struct training *training)
{
	struct setting tuned = score_settings(field, *training);

	printf("  cost %2u, load %2.0f%%:", training->environment.cost,
	       100 * training->environment.load);
	printf(" learner %.3f", add_scenario(&standings->learner, training,
					     (struct setting){ .policy = POLICY_LEARNER }));
	printf("  random %.3f", add_scenario(&standings->random, training,
					     (struct setting){ .policy = POLICY_RANDOM }));
	printf("  oracle %.3f",
	       add_scenario(&standings->oracle, training,
			    training_tune(training, POLICY_ORACLE, NAN, TUNING_SEED)));
	printf("  tuned %.3f (%s from %g, pieces of %u)\n",
	       add_scenario(&standings->tuned, training, tuned), policy_names[tuned.policy],
	       tuned.threshold, tuned.piece);
}

static struct interval quotient(const double *one, const double *other)
{
	double ratios[SEEDS];

	for (size_t seed = 0; seed < SEEDS; seed++)
		ratios[seed] = one[seed] / other[seed];
	return interval_of(ratios, SEEDS);
}

/* Of the geometric mean speed-ups, each less @base; @other may be NULL, for 1. */
static struct interval compare(const struct sums *one, const struct sums *other, double base)
{
	double ones[SEEDS], others[SEEDS];

	for (size_t seed = 0; seed < SEEDS; seed++) {
		ones[seed] = exp(one->log_speedup[seed] / one->scenarios) - base;
		others[seed] = other ? exp(other->log_speedup[seed] / other->scenarios) - base : 1;
	}
	return quotient(ones, others);
}

static void print_standings(const struct standings *standings)
{
	const struct sums *learner = &standings->learner, *random = &standings->random;

	interval_figure("  the learner's speed-up", compare(learner, NULL, 0));
	interval_target("  its useful work over random's",
			quotient(learner->useful_work, random->useful_work), 2);
	interval_target("    the same, counting what cost more to dispatch than it spared",
			quotient(learner->gross_work, random->gross_work), 2);
	interval_figure("    its speed-up over random's", compare(learner, random, 0));
	interval_target("  its speed-up over that of each scenario's best heuristic",
			compare(learner, &standings->tuned, 0), 1);
	interval_figure("  its share of the oracle's gain",
			compare(learner, &standings->oracle, 1));
}

static void compare_with_one_setting(const struct sums *learner, const struct field *field,
				     struct prediction_index *const *prediction_indexes,
				     size_t count)
{
	size_t *order = rank_numbers(field->log_speedups, field->count);
	struct setting best = field->settings[order[field->count - 1]];
	struct sums single = { 0 };

	for (size_t index = 0; index < count * MACHINES; index++) {
		struct training training = scenario(prediction_indexes[index / MACHINES],
						    index % MACHINES);

		add_scenario(&single, &training, best);
	}
	printf("All %zu scenarios, against the best single setting: %s from %g, pieces of %u\n",
	       single.scenarios, policy_names[best.policy], best.threshold, best.piece);
	interval_figure("  the learner's speed-up", compare(learner, NULL, 0));
	interval_figure("  the setting's", compare(&single, NULL, 0));
	interval_target("  the learner's gain (speed-up less 1) over the setting's",
			compare(learner, &single, 1), 1.1);
	interval_target("  its speed-up over the setting's", compare(learner, &single, 0), 1.1);
	free(order);
}

void bench_simulation(const struct bench_options *options)
{
	struct prediction_index *prediction_indexes[ARRAY_SIZE(programs)];
	struct field field = { 0 };
	struct sums learner = { 0 };
	size_t count = 0;

	printf("Simulated: 16 processors, 10 predictions, %d seeds with 95%% intervals.\n", SEEDS);
	for (size_t index = 0; index < ARRAY_SIZE(programs); index++) {
		struct standings standings = { 0 };

		if (!is_selected(options, programs[index]))
			continue;
		printf("%s, with the grammar of another input: speed-ups\n", programs[index]);
		prediction_indexes[count] = load_prediction_index(programs[index], true);
		for (size_t machine = 0; machine < MACHINES; machine++) {
			struct training training = scenario(prediction_indexes[count], machine);

			run_scenario(&standings, &field, &training);
		}
		print_standings(&standings);
		add_sums(&learner, &standings.learner);
		count++;
	}
	if (count)
		compare_with_one_setting(&learner, &field, prediction_indexes, count);
	while (count--)
		prediction_index_free(prediction_indexes[count]);
}
