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
#include <sys/param.h>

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

/* A column that has this many deviations fewer cells than is usual probably often fails. */
#define TELLING_SHORTFALL 3.0

/* A spread goes with the cell's depth below the best, plus so much of the mean depths. */
#define MATRIX_DEPTH_SHARE 1.6
#define ROW_DEPTH_SHARE 0.8

/* Spreads are this many times what separates the median row from its nearest neighbour. */
#define SPREAD_SCALE 0.9

/* A row that is farther from its own gets wider ones, by the ratio to this power. */
#define ISOLATION_POWER 0.3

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
#define HALF_TRUSTED_ROWS 5.0
#define INDEPENDENT_VARIANCE 0.3

/*
 * The kernels' weights: the measured covariance; a smooth function of the distances that it
 * implies, which has full rank; the names' resemblance; and a constant, by which a whole row may be
 * steeper or flatter.
 */
#define MEASURED_WEIGHT 0.3
#define SMOOTH_WEIGHT 0.4
#define NAMES_WEIGHT 1.0
#define CONSTANT_WEIGHT 0.2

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
		cells[cell] = fmax(cells[cell], exp(LOWEST_RATING));
		doubts[cell] /= cells[cell] * cells[cell];
		cells[cell] *= chances[cell % columns] * exp(-PESSIMISM * sqrt(doubts[cell]));
	}
	for (size_t row = 0; row < rows; row++)
		mixture_normalise(cells + row * columns, columns);
	free(chances);
}

/* Gives each row's mean log spread too. */
static void shape_spreads(struct mixture *mixture, double *log_spreads)
{
	size_t columns = mixture->columns;
	/* Not zero, even if every cell is the same. */
	double matrix_depth = 1e-4 - moments_of(mixture->ratings, mixture->rows * columns, 1).mean;

	for (size_t row = 0; row < mixture->rows; row++) {
		double row_depth = -moments_of(mixture->ratings + row * columns, columns, 1).mean;

		for (size_t cell = row * columns; cell < (row + 1) * columns; cell++) {
			mixture->spreads[cell] = MATRIX_DEPTH_SHARE * matrix_depth +
						 ROW_DEPTH_SHARE * row_depth -
						 mixture->ratings[cell];
			log_spreads[row] += log(mixture->spreads[cell]) / columns;
		}
	}
}

/*
 * How @row strays from @origin in its spreads, after the best offset. Returns the root mean square.
 */
static double deviate(const struct mixture *mixture, size_t row, size_t origin, double *deviations)
{
	size_t columns = mixture->columns;
	const double *spreads = mixture->spreads + origin * columns;
	double precision = 0, agreement = 0, squares = 0;

	for (size_t column = 0; column < columns; column++) {
		double unit = 1 / spreads[column];

		deviations[column] = unit * (mixture->ratings[row * columns + column] -
					     mixture->ratings[origin * columns + column]);
		precision += unit * unit;
		agreement += unit * deviations[column];
	}
	for (size_t column = 0; column < columns; column++) {
		deviations[column] -= agreement / precision / spreads[column];
		squares += deviations[column] * deviations[column];
	}
	return sqrt(squares / columns);
}

/**
 * struct survey - how rows stray from their neighbours
 * @mixture: whose similarity holds the lower triangle of the sum of weighted outer products
 * @log_spreads: for each row
 * @deviations: scratch for each column
 * @weight: the sum of the weights
 * @count: how many rows are in it
 * @separations: how far each row is from its nearest neighbour; 0 if it has none
 */
struct survey {
	struct mixture *mixture;
	double *log_spreads, *deviations, *separations;
	double weight;
	size_t count;
};

static void add_outer_product(double *restrict sum, const double *restrict vector, size_t length,
			      double weight)
{
	for (size_t one = 0; one < length; one++)
		for (size_t other = 0; other <= one; other++)
			sum[one * length + other] += weight * vector[one] * vector[other];
}

/* Each deviation is scaled to unit length, so that a few strange rows do not decide everything. */
static void survey_row(struct survey *survey, size_t row, bool measured)
{
	struct mixture *mixture = survey->mixture;
	size_t count = MIN(mixture->rows, MOST_NEIGHBOURS), *order;
	double distances[MOST_NEIGHBOURS] = { 0 }, weight = 1;

	for (size_t index = 0; index < count; index++) {
		size_t origin = index * mixture->rows / count;
		double separation = deviate(mixture, row, origin, survey->deviations);

		/* The row itself, or a copy of it, shows nothing. */
		distances[index] = separation > 1e-6 ?
					   log(separation) + survey->log_spreads[origin] :
					   INFINITY;
	}
	order = rank_numbers(distances, count);
	for (size_t rank = 1; rank < count && isfinite(distances[order[rank - 1]]); rank *= 2) {
		double separation = deviate(mixture, row, order[rank - 1] * mixture->rows / count,
					    survey->deviations);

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

static void scale_spreads(const struct survey *survey, const double *doubts)
{
	struct mixture *mixture = survey->mixture;
	double median = median_separation(survey);

	for (size_t row = 0, cell = 0; row < mixture->rows; row++) {
		double isolation = survey->separations[row] / median ?: 1;
		double scale = SPREAD_SCALE * median * pow(isolation, ISOLATION_POWER);

		for (; cell < (row + 1) * mixture->columns; cell++)
			mixture->spreads[cell] = hypot(scale * mixture->spreads[cell],
						       sqrt(DOUBT_SHARE * doubts[cell]));
	}
}

void mixture_train(struct mixture *mixture, const struct dataset *training)
{
	size_t columns = training->columns, room = training->rows ?: 1;
	double *doubts = allocate(room * columns, sizeof(double));
	struct survey survey = { .mixture = mixture,
				 .log_spreads = allocate(room, sizeof(double)),
				 .deviations = allocate(columns, sizeof(double)),
				 .separations = allocate(room, sizeof(double)) };

	require_memory(mixture_init(mixture, room, columns));
	rate_rows(mixture, training, doubts);
	shape_spreads(mixture, survey.log_spreads);
	for (size_t row = 0; row < mixture->rows; row++)
		survey_row(&survey, row, row * MOST_MEASURED % mixture->rows < MOST_MEASURED);
	blend_kernels(&survey, training->resemblance);
	scale_spreads(&survey, doubts);
	free(survey.log_spreads);
	free(survey.deviations);
	free(survey.separations);
	free(doubts);
}
