// SPDX-License-Identifier: MIT
/*
 * Learns a mixture from measured rows: how far a new workload strays from a known one, and which
 * columns stray together, are taken from how the known ones stray from their own neighbours.
 *
 * Nothing depends on a row's unit, and spreads follow the matrix's own range, so the same constants
 * serve throughputs that differ a hundredfold and accuracies that differ by a tenth. They were
 * fitted jointly to the matrices in Documentation/recommender.md. The similarity is a sum of
 * positive semidefinite kernels, and so is one itself.
 */
#include "tools/eval/train.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/learn/recommend/hedge.h"
#include "tools/eval/impute.h"
#include "tools/eval/support.h"

/*
 * A cell that was filled in is rated this many of its deviations lower: measured bests come first.
 */
#define PESSIMISM 0.2

/*
 * This share of such a cell's variance joins its spread. All of it would make gaps look promising.
 */
#define DOUBT_SHARE 0.1

/* Nor is it rated below this share of the best, which only a measurement can show. */
#define LEAST_FILLED_SHARE 0.05

/* A column that has this many deviations fewer cells than is usual probably often fails. */
#define TELLING_SHORTFALL 3.0

/* A spread goes with the cell's depth below the best, plus this many times the mean depth. */
#define MEAN_DEPTH_FACTOR 10.0

/* Spreads are this many times what separates the median row from its nearest neighbour. */
#define SPREAD_SCALE 0.7

/* A row that is farther from its own gets wider ones, by the ratio to this power. */
#define ISOLATION_POWER 0.25

/* That separation, in unscaled spreads, when there is no pair of rows to measure it on. */
#define DEFAULT_SEPARATION 0.1

/*
 * Neighbours number 1, 2, 4, 8 and so on are compared, each with this share of the last's weight.
 */
#define FARTHER_WEIGHT 0.7

/*
 * Neighbours are sought among so many rows, and the covariance measured on so many, evenly spaced.
 */
#define MOST_NEIGHBOURS 400
#define MOST_MEASURED 200

/* The measured covariance is half trusted at this many rows; the rest is independent variance. */
#define HALF_TRUSTED_ROWS 10.0
#define INDEPENDENT_VARIANCE 0.75

/*
 * The kernels' weights: the measured covariance; a smooth function of the distances that it
 * implies, which has full rank; the names' resemblance; and a constant, by which a whole row may be
 * steeper or flatter.
 */
#define MEASURED_WEIGHT 0.15
#define SMOOTH_WEIGHT 0.2
#define NAMES_WEIGHT 0.5
#define CONSTANT_WEIGHT 1.5

/*
 * A row's own cells are noisy. Its nearest rows, each with half the last's weight, shift it a share
 * of the way to their mean, and a share of their squared deviations widens its spreads.
 */
#define LOCAL_ROWS 8
#define LOCAL_SHIFT 0.25
#define LOCAL_VARIANCE 0.03

/* Cross-validation takes folds of an even sample, until it has held out a third of the most. */
#define FOLDS 3
#define MOST_SAMPLED 384

/* Each cell as a share of its row's best. Returns how many rows were kept. */
static size_t take_shares(double *shares, const struct dataset *training)
{
	size_t kept = 0;

	for (size_t row = 0; row < training->rows; row++) {
		double best = dataset_best(training, row);

		if (!dataset_row_is_informative(training, row))
			continue;
		for (size_t column = 0; column < training->columns; column++)
			*shares++ = dataset_row(training, row)[column] / best;
		kept++;
	}
	return kept;
}

/*
 * An empty cell may have failed. Gaps that fall evenly say nothing, but for a column with far more
 * than its share, this gives the chance that one of its gaps was no failure.
 */
static double *chances_of_running(const double *shares, size_t rows, size_t columns)
{
	double *chances = allocate(columns, sizeof(double)), usual, least;

	for (size_t column = 0; column < columns; column++)
		chances[column] = moments_of(shares + column, rows, columns).count;
	usual = moments_of(chances, columns, 1).mean;
	least = usual - TELLING_SHORTFALL * sqrt(usual * (1 - usual / rows));
	for (size_t column = 0; column < columns; column++)
		chances[column] = chances[column] < least ? (chances[column] + 1) / (least + 1) : 1;
	return chances;
}

/* Gaps are filled in as shares and not as logs, which would spend the model on hopeless cells. */
static void rate_rows(struct mixture *mixture, const struct dataset *training, double *doubts)
{
	size_t columns = mixture->columns, rows = take_shares(mixture->ratings, training);
	double *cells = mixture->ratings, *chances;

	mixture->rows = rows ?: 1;
	if (!rows)
		return;
	chances = chances_of_running(cells, rows, columns);
	impute(cells, doubts, rows, columns, training->resemblance);
	for (size_t cell = 0; cell < rows * columns; cell++) {
		if (!doubts[cell])
			continue;
		cells[cell] = fmax(cells[cell], LEAST_FILLED_SHARE);
		doubts[cell] /= cells[cell] * cells[cell];
		cells[cell] *= chances[cell % columns] * exp(-PESSIMISM * sqrt(doubts[cell]));
	}
	for (size_t row = 0; row < rows; row++)
		mixture_normalise(cells + row * columns, columns);
	free(chances);
}

/**
 * struct survey - how rows stray from their neighbours
 * @mixture: whose similarity holds the lower triangle of the sum of weighted outer products
 * @depths: for each cell, how far it is below its row's best, up to WIDEST_GAP
 * @units: for each cell, the inverse of its unscaled spread
 * @log_spreads: for each row, the mean
 * @deviations: scratch for each column
 * @variances: for each cell, what is to be added to its squared spread
 * @weight: the sum of the weights
 * @count: how many rows are in it
 * @separations: how far each row is from its nearest neighbour; 0 if it has none
 */
struct survey {
	struct mixture *mixture;
	double *depths, *units, *log_spreads, *deviations, *separations, *variances;
	double weight;
	size_t count;
};

static void shape_spreads(struct survey *survey)
{
	struct mixture *mixture = survey->mixture;
	size_t columns = mixture->columns, cells = mixture->rows * columns;
	/* Not zero, even if every cell is the same. */
	double mean_depth = 1e-4;

	for (size_t cell = 0; cell < cells; cell++) {
		survey->depths[cell] = fmin(-mixture->ratings[cell], WIDEST_GAP);
		mean_depth += survey->depths[cell] / cells;
	}
	for (size_t cell = 0; cell < cells; cell++) {
		mixture->spreads[cell] = MEAN_DEPTH_FACTOR * mean_depth + survey->depths[cell];
		survey->units[cell] = 1 / mixture->spreads[cell];
		survey->log_spreads[cell / columns] += log(mixture->spreads[cell]) / columns;
	}
}

/* The root mean square of how @row strays from @origin in its spreads, after the best @offset. */
static double separate(const struct survey *survey, size_t row, size_t origin, double *offset)
{
	size_t columns = survey->mixture->columns;
	const double *units = survey->units + origin * columns;
	const double *from = survey->depths + origin * columns,
		     *to = survey->depths + row * columns;
	double precision = 0, agreement = 0, squares = 0;

	for (size_t column = 0; column < columns; column++) {
		double deviation = units[column] * (from[column] - to[column]);

		precision += units[column] * units[column];
		agreement += units[column] * deviation;
		squares += deviation * deviation;
	}
	*offset = agreement / precision;
	return sqrt(fmax(squares - agreement * *offset, 0) / columns);
}

/* The same, and leaves each column's part in @survey->deviations. */
static double deviate(struct survey *survey, size_t row, size_t origin)
{
	size_t columns = survey->mixture->columns;
	double offset, separation = separate(survey, row, origin, &offset);

	for (size_t column = 0, cell = origin * columns; column < columns; column++, cell++)
		survey->deviations[column] =
			survey->units[cell] *
			(survey->depths[cell] - survey->depths[row * columns + column] - offset);
	return separation;
}

static void add_outer_product(double *restrict sum, const double *restrict vector, size_t length,
			      double weight)
{
	for (size_t one = 0; one < length; one++)
		for (size_t other = 0; other <= one; other++)
			sum[one * length + other] += weight * vector[one] * vector[other];
}

/* @nearest has @count rows, nearest first. */
static void compare_locally(struct survey *survey, size_t row, const size_t *nearest, size_t count)
{
	struct mixture *mixture = survey->mixture;
	size_t columns = mixture->columns, first = row * columns;
	double total = 2 - pow(0.5, count - 1);

	for (size_t rank = 0; rank < count; rank++) {
		double weight = pow(0.5, rank) / total;

		deviate(survey, nearest[rank], row);
		for (size_t cell = first; cell < first + columns; cell++) {
			double deviation = survey->deviations[cell - first] *
					   mixture->spreads[cell];

			mixture->shifts[cell] += LOCAL_SHIFT * weight * deviation;
			survey->variances[cell] += LOCAL_VARIANCE * weight * deviation * deviation;
		}
	}
}

/* Each deviation is scaled to unit length, so that a few strange rows do not decide everything. */
static void survey_row(struct survey *survey, size_t row, bool measured)
{
	struct mixture *mixture = survey->mixture;
	size_t count = MIN(mixture->rows, MOST_NEIGHBOURS), distinct = 0, *order;
	double distances[MOST_NEIGHBOURS] = { 0 }, weight = 1;

	for (size_t index = 0; index < count; index++) {
		size_t origin = index * mixture->rows / count;
		double offset, separation = separate(survey, row, origin, &offset);

		/* The row itself, or a copy of it, shows nothing. */
		distances[index] = separation > 1e-6 ?
					   log(separation) + survey->log_spreads[origin] :
					   INFINITY;
		distinct += isfinite(distances[index]) != 0;
	}
	order = rank_numbers(distances, count);
	for (size_t rank = 0; rank < count; rank++)
		order[rank] = order[rank] * mixture->rows / count;
	if (distinct)
		compare_locally(survey, row, order, MIN(distinct, LOCAL_ROWS));
	for (size_t rank = 1; rank <= distinct; rank *= 2) {
		double separation = deviate(survey, row, order[rank - 1]);

		if (rank == 1)
			survey->separations[row] = separation;
		if (!measured)
			break;
		survey->count += rank == 1;
		add_outer_product(mixture->similarity, survey->deviations, mixture->columns,
				  weight / separation / separation);
		survey->weight += weight;
		weight *= FARTHER_WEIGHT;
	}
	free(order);
}

static void blend_kernels(const struct survey *survey, const double *resemblance)
{
	double trust = survey->count / (survey->count + HALF_TRUSTED_ROWS);
	double scale = trust / (survey->weight ?: 1), own = (1 - trust) * INDEPENDENT_VARIANCE;
	double *similarity = survey->mixture->similarity, *variances = survey->deviations;
	size_t columns = survey->mixture->columns;

	for (size_t column = 0; column < columns; column++)
		variances[column] = scale * similarity[column * columns + column] + own;
	for (size_t one = 0; one < columns; one++) {
		for (size_t other = 0; other <= one; other++) {
			size_t cell = one * columns + other;
			double measured = one == other ? variances[one] : scale * similarity[cell];
			double squared = fmax(variances[one] + variances[other] - 2 * measured, 0);

			similarity[cell] = MEASURED_WEIGHT * trust * measured +
					   SMOOTH_WEIGHT * exp(-sqrt(squared)) + CONSTANT_WEIGHT +
					   (resemblance ? NAMES_WEIGHT * resemblance[cell] : 0);
			similarity[other * columns + one] = similarity[cell];
		}
	}
}

static double median_separation(const struct survey *survey)
{
	double *sorted = allocate(survey->mixture->rows, sizeof(double)), median;
	size_t count = 0;

	for (size_t row = 0; row < survey->mixture->rows; row++)
		if (survey->separations[row])
			sorted[count++] = survey->separations[row];
	sort_numbers(sorted, count);
	median = count ? sorted[count / 2] : DEFAULT_SEPARATION;
	free(sorted);
	return median;
}

static void scale_spreads(const struct survey *survey)
{
	struct mixture *mixture = survey->mixture;
	double median = median_separation(survey);

	for (size_t row = 0, cell = 0; row < mixture->rows; row++) {
		double isolation = survey->separations[row] / median ?: 1;
		double scale = SPREAD_SCALE * median * pow(isolation, ISOLATION_POWER);

		for (; cell < (row + 1) * mixture->columns; cell++)
			mixture->spreads[cell] = hypot(scale * mixture->spreads[cell],
						       sqrt(survey->variances[cell]));
	}
}

/* Learns all but the hedge from the ratings, and from the @doubts of each. */
static void fit(struct mixture *mixture, const double *doubts, const double *resemblance)
{
	size_t rows = mixture->rows, columns = mixture->columns;
	struct survey survey = { .mixture = mixture,
				 .depths = allocate(rows * columns, sizeof(double)),
				 .units = allocate(rows * columns, sizeof(double)),
				 .log_spreads = allocate(rows, sizeof(double)),
				 .deviations = allocate(columns, sizeof(double)),
				 .separations = allocate(rows, sizeof(double)),
				 .variances = allocate(rows * columns, sizeof(double)) };

	for (size_t cell = 0; cell < rows * columns; cell++)
		survey.variances[cell] = DOUBT_SHARE * doubts[cell];
	shape_spreads(&survey);
	for (size_t row = 0; row < rows; row++)
		survey_row(&survey, row, row * MOST_MEASURED % rows < MOST_MEASURED);
	blend_kernels(&survey, resemblance);
	scale_spreads(&survey);
	free(survey.depths);
	free(survey.units);
	free(survey.log_spreads);
	free(survey.deviations);
	free(survey.separations);
	free(survey.variances);
}

/* Fits a mixture to the sample's other folds, and searches each row of this one with it. */
static void validate_fold(struct hedge_scores *scores, const struct mixture *all,
			  const double *doubts, const double *resemblance, size_t fold)
{
	size_t columns = all->columns, sampled = MIN(all->rows, MOST_SAMPLED);
	double *rest_doubts = allocate(sampled * columns, sizeof(double));
	bool *unmeasured = allocate(columns, sizeof(bool));
	struct mixture rest;

	require_memory(mixture_init(&rest, sampled, columns));
	rest.rows = 0;
	for (size_t index = 0; index < sampled; index++) {
		size_t from = index * all->rows / sampled * columns, to = rest.rows * columns;

		if (index % FOLDS == fold)
			continue;
		memcpy(rest.ratings + to, all->ratings + from, columns * sizeof(double));
		memcpy(rest_doubts + to, doubts + from, columns * sizeof(double));
		rest.rows++;
	}
	fit(&rest, rest_doubts, resemblance);
	for (size_t index = fold; index < sampled; index += FOLDS) {
		size_t first = index * all->rows / sampled * columns;

		for (size_t column = 0; column < columns; column++)
			unmeasured[column] = doubts[first + column] > 0;
		require_memory(hedge_score(scores, &rest, all->ratings + first, unmeasured));
	}
	mixture_destroy(&rest);
	free(unmeasured);
	free(rest_doubts);
}

void mixture_train(struct mixture *mixture, const struct dataset *training)
{
	size_t columns = training->columns, room = training->rows ?: 1;
	double *doubts = allocate(room * columns, sizeof(double));
	struct hedge_scores scores = { 0 };

	require_memory(mixture_init(mixture, room, columns));
	rate_rows(mixture, training, doubts);
	for (size_t fold = 0; fold < FOLDS; fold++)
		if (mixture->rows >= FOLDS && scores.rows < MOST_SAMPLED / FOLDS)
			validate_fold(&scores, mixture, doubts, training->resemblance, fold);
	/* Two rows make no portfolio, so a workload should follow the one that it is like. */
	if (scores.rows)
		mixture->hedge = hedge_choose(&scores);
	fit(mixture, doubts, training->resemblance);
	free(doubts);
}
