// SPDX-License-Identifier: MIT
/*
 * ProteusTM's controller. Learners fitted to random subsets of the rows give each column a mean
 * and a variance. The pivot is tried first, and then the column of highest expected improvement.
 *
 * Sources: Didona et al., "ProteusTM" (ASPLOS 2016); Santos, "A recommendation system approach to
 * the tuning of Transactional Memory" (2017), section 5, for the extended matrix.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "tools/eval/features.h"
#include "tools/eval/method.h"

/* All four are ProteusTM's. */
#define BAGS 10
#define BAG_SHARE 0.66
#define MOST_TRIALS 15
#define NEGLIGIBLE_GAIN 0.01

/* Where a column of the extended matrix comes from, and its moments there. */
struct chosen_feature {
	size_t index;
	struct moments moments;
};

struct bagging {
	const struct learner *learner;
	struct normaliser normaliser;
	struct chosen_feature *features;
	struct ratings all, bags[BAGS];
	size_t bag_count;
	void *models[BAGS];
};

double expected_improvement(double mean, double variance, double best)
{
	double deviation = sqrt(variance), score = (mean - best) / deviation;

	if (!isfinite(score))
		return fmax(mean - best, 0);
	return (mean - best) * erfc(-score / M_SQRT2) / 2 +
	       deviation * exp(-score * score / 2) / sqrt(2 * M_PI);
}

static void choose_features(struct bagging *bagging, const struct dataset *training, size_t count)
{
	struct feature_rank *ranks = count ? features_rank(training) : NULL;

	bagging->features = allocate(count, sizeof(struct chosen_feature));
	for (size_t place = 0; place < count; place++)
		bagging->features[place] = (struct chosen_feature){
			ranks[place].feature,
			moments_of(training->feature_values + ranks[place].feature, training->rows,
				   training->features),
		};
	free(ranks);
}

/* Features have units of their own, so they are given the ratings' mean and deviation. */
static void extend(const struct bagging *bagging, const double *features, double *cells)
{
	const struct ratings *all = &bagging->all;

	for (size_t place = all->columns; place < all->width; place++) {
		const struct chosen_feature *chosen = &bagging->features[place - all->columns];

		cells[place] = all->mean +
			       all->deviation * (features[chosen->index] - chosen->moments.mean) /
				       sqrt(chosen->moments.variance ?: NAN);
	}
}

static void rate_training(struct bagging *bagging, const struct dataset *training)
{
	struct ratings *all = &bagging->all;
	size_t *sources = allocate(training->rows, sizeof(size_t));
	struct moments moments;

	all->cells = allocate(training->rows * all->width, sizeof(double));
	for (size_t row = 0; row < training->rows; row++) {
		const double *speeds = dataset_row(training, row);
		double divisor = normaliser_divisor(&bagging->normaliser, speeds,
						    dataset_best(training, row));

		if (isnan(divisor))
			continue;
		for (size_t place = 0; place < all->width; place++)
			all->cells[all->rows * all->width + place] =
				normaliser_rating(&bagging->normaliser,
						  place < all->columns ? speeds[place] : NAN,
						  divisor);
		sources[all->rows++] = row;
	}
	moments = moments_of(all->cells, all->rows * all->width, 1);
	all->mean = moments.mean;
	all->deviation = sqrt(moments.variance) ?: 1;
	for (size_t row = 0; row < all->rows; row++)
		extend(bagging, dataset_features(training, sources[row]),
		       all->cells + row * all->width);
	free(sources);
}

static struct ratings draw_bag(const struct ratings *all, double share, struct random *random)
{
	struct ratings bag = *all;

	bag.cells = allocate(all->rows * all->width, sizeof(double));
	bag.rows = 0;
	while (all->rows && !bag.rows)
		for (size_t row = 0; row < all->rows; row++)
			if (random_uniform(random) < share)
				memcpy(bag.cells + bag.rows++ * all->width,
				       all->cells + row * all->width, all->width * sizeof(double));
	return bag;
}

static void *train(const struct recipe *recipe, const struct dataset *training,
		   struct random *random)
{
	struct bagging *bagging = allocate(1, sizeof(struct bagging));
	size_t features = MIN(recipe->features, training->features);

	bagging->learner = recipe->method->learner;
	bagging->normaliser = normaliser_fit(recipe->normalisation, training);
	bagging->all.columns = training->columns;
	bagging->all.width = training->columns + features;
	choose_features(bagging, training, features);
	rate_training(bagging, training);
	bagging->bag_count = recipe->bagged ? BAGS : 1;
	for (size_t bag = 0; bag < bagging->bag_count; bag++) {
		bagging->bags[bag] = draw_bag(&bagging->all, recipe->bagged ? BAG_SHARE : 1,
					      random);
		bagging->models[bag] = bagging->learner->fit(&bagging->bags[bag],
							     &recipe->parameters, random);
	}
	return bagging;
}

/* Where the pivot failed or cannot be run, what it would read if the workload were typical. */
static double find_divisor(const struct bagging *bagging, const struct query *query)
{
	const struct ratings *all = &bagging->all;
	double divisor = normaliser_divisor(&bagging->normaliser, query->speeds, query->true_best);
	double speeds = 0, ratings = 0;

	if (!isnan(divisor))
		return divisor;
	for (size_t column = 0; column < all->columns; column++) {
		if (query->speeds[column] > 0) {
			speeds += query->speeds[column];
			ratings += moments_of(all->cells + column, all->rows, all->width).mean;
		}
	}
	return ratings > 0 ? speeds / ratings : 1;
}

/* Returns bags x columns of predicted ratings, to free(). */
static double *poll_bags(const struct bagging *bagging, const struct query *query, double divisor)
{
	size_t columns = bagging->all.columns;
	double *known = allocate(bagging->all.width, sizeof(double));
	double *opinions = allocate(bagging->bag_count * columns, sizeof(double));

	for (size_t column = 0; column < columns; column++)
		known[column] = normaliser_rating(&bagging->normaliser, query->speeds[column],
						  divisor);
	extend(bagging, query->features, known);
	for (size_t bag = 0; bag < bagging->bag_count; bag++)
		bagging->learner->predict(bagging->models[bag], known, opinions + bag * columns);
	free(known);
	return opinions;
}

static void predict(const void *model, const struct query *query, double *speeds)
{
	const struct bagging *bagging = model;
	double divisor = find_divisor(bagging, query);
	double *opinions = poll_bags(bagging, query, divisor);
	size_t columns = bagging->all.columns;

	for (size_t column = 0; column < columns; column++)
		speeds[column] = normaliser_speed(
			&bagging->normaliser,
			moments_of(opinions + column, bagging->bag_count, columns).mean, divisor);
	free(opinions);
}

/* The hope is falling and negligible, and so was what the last trial gained. */
static bool should_stop(struct query *query, size_t columns, double best, double improvement)
{
	bool stalled = improvement <= query->last_improvement && improvement < NEGLIGIBLE_GAIN &&
		       best < (1 + NEGLIGIBLE_GAIN) * query->last_best;

	query->last_best = best;
	query->last_improvement = improvement;
	return stalled || moments_of(query->speeds, columns, 1).count >= MOST_TRIALS;
}

static size_t pivot(const void *model)
{
	return ((const struct bagging *)model)->normaliser.pivot;
}

static struct verdict advise(const void *model, struct query *query)
{
	const struct bagging *bagging = model;
	const struct normaliser *normaliser = &bagging->normaliser;
	size_t columns = bagging->all.columns;
	struct verdict verdict = { columns, query_highest(query, columns), false };
	double speed = verdict.best < columns ? query->speeds[verdict.best] : 0;
	double divisor = find_divisor(bagging, query), most = -INFINITY;
	double best = normaliser_rating(normaliser, speed, divisor), *opinions;

	if (pivot(model) < columns && query_can_try(query, pivot(model))) {
		verdict.next = pivot(model);
		return verdict;
	}
	opinions = poll_bags(bagging, query, divisor);
	for (size_t column = 0; column < columns; column++) {
		struct moments moments;
		double gain;

		if (!query_can_try(query, column))
			continue;
		moments = moments_of(opinions + column, bagging->bag_count, columns);
		/* Where the bags agree that nothing is better, the least bad column is next. */
		gain = expected_improvement(moments.mean, moments.variance, best) ?:
			       moments.mean - best;
		if (verdict.next == columns || gain > most) {
			verdict.next = column;
			most = gain;
		}
	}
	free(opinions);
	verdict.stop = should_stop(
		query, columns, speed,
		normaliser_speed(normaliser, best + fmax(most, 0), divisor) / speed - 1);
	return verdict;
}

static void destroy(void *model)
{
	struct bagging *bagging = model;

	for (size_t bag = 0; bag < bagging->bag_count; bag++) {
		free(bagging->models[bag]);
		free(bagging->bags[bag].cells);
	}
	free(bagging->all.cells);
	free(bagging->features);
	free(bagging);
}

const struct controller bagging_controller = { train, advise, predict, pivot, destroy };
