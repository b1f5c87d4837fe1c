// SPDX-License-Identifier: MIT
/*
 * Collaborative filtering with expected improvement.
 *
 * The new workload is taken to be one of the known ones, plus an unknown offset, plus a smooth
 * deviation: each row is the mean of a Student-t process over the configurations. Readings weigh
 * the rows by how well they explain them, and bend each towards what was measured. The next trial
 * is the one that the rows, so weighted, expect most from. A greedy static portfolio, which
 * needs no row to be alike, votes too, with a weight that cross-validation can set.
 *
 * The offset is integrated out, so the KPI's scale never matters. That takes the place of
 * ProteusTM's rating distillation, and needs no trial of a pivot configuration.
 *
 * A row's covariance is the similarity, scaled on both sides by the row's spreads. Once divided by
 * its spreads every row has the same covariance, so one Cholesky factor serves them all.
 *
 * Sources: Didona et al., "ProteusTM" (ASPLOS 2016), for the search; Shah, Wilson and Ghahramani,
 * "Student-t Processes as Alternatives to Gaussian Processes" (2014), for the components.
 */
#include "common/learn/recommend/mixture.h"

#include <lapacke.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Heavy tails, so that one surprising reading does not rule a row out. */
#define DEGREES_OF_FREEDOM 2.5

/* The part of a deviation that no other configuration shares. */
#define UNSHARED_VARIANCE 0.008

/* Rows are no exhaustive list of workloads, so their likelihoods are taken at this power. */
#define TEMPERING 0.65

/*
 * Less than full variance: a short search gains more from likely columns than from doubtful ones.
 */
#define EXPLORATION 0.35

/*
 * A gain counts for less as it nears 1 / this, so that one row's wild hope cannot outvote the rest.
 */
#define SATURATION 8.0

/* Less than 1, or rows with narrow spreads would win on that alone. */
#define DENSITY_POWER 0.6

/* What a column gained on a row as it was measured counts for this much, beside the process. */
#define PRECEDENT_WEIGHT 0.5

/* The share of a reading's variance that is modelled: a misfit scales noise up with the rest. */
#define NOISE_SHARE 0.4

/* The portfolio's late choices rest on few rows, so it asks more of them than the mixture does. */
#define PORTFOLIO_VOTERS 256

/* A typical spread is the mean of this many rows', which is near enough for noise. */
#define TYPICAL_ROWS 16

/* A trial that is expected to gain less than this share is not worth the time that it may lose. */
#define LEAST_IMPROVEMENT 0.01

/* Of more readings than this, the highest say all that matters about where the best lies. */
#define MOST_CONDITIONS 48

/**
 * struct evidence - the readings, in the form that every row shares
 * @mixture: the rows
 * @count: how many readings are used
 * @readings: those, relative to the highest, and no more than WIDEST_GAP below
 * @highest: what was taken from them
 * @whitener: count x count, by row: the inverse of the Cholesky factor of their covariance
 * @weights: for each row
 * @links: count x columns: each column's similarity to the readings, whitened
 * @unexplained: for each column, the variance that the readings leave
 * @bends: scratch for each column: how far the residuals move it
 * @anchors: scratch for each column: how far the readings tie it down, whatever the offset
 * @means: the result for each column
 * @gains: the same: what the mixture expects of a trial
 * @portfolio: the same: what the static portfolio does
 */
struct evidence {
	const struct mixture *mixture;
	size_t count;
	struct reading readings[MOST_CONDITIONS];
	double highest;
	double whitener[MOST_CONDITIONS * MOST_CONDITIONS];
	double *weights, *links, *unexplained, *bends, *anchors, *means, *gains, *portfolio;
};

/**
 * struct fit - one row against the readings
 * @units: whitened, what an offset of 1 adds to each reading
 * @residuals: whitened, what the row and its offset leave unexplained
 * @top: the row's highest cell among the tried columns
 * @offset: the likeliest
 * @precision: the inverse of its variance
 * @mahalanobis: the squared length of the residuals
 * @density: the likelihood's factor that does not depend on them
 */
struct fit {
	double units[MOST_CONDITIONS], residuals[MOST_CONDITIONS];
	double top, offset, precision, mahalanobis, density;
};

bool mixture_init(struct mixture *mixture, size_t rows, size_t columns)
{
	double *cells = calloc((3 * rows + columns) * columns + rows, sizeof(*cells));

	*mixture = (struct mixture){ 0 };
	if (!cells)
		return false;
	*mixture = (struct mixture){
		.rows = rows,
		.columns = columns,
		.ratings = cells,
		.shifts = cells + rows * columns,
		.spreads = cells + 2 * rows * columns,
		.similarity = cells + 3 * rows * columns,
		.log_priors = cells + (3 * rows + columns) * columns,
		.hedge = LEAST_HEDGE,
	};
	return true;
}

void mixture_destroy(struct mixture *mixture)
{
	free(mixture->ratings);
	*mixture = (struct mixture){ 0 };
}

static double larger(double one, double other)
{
	return one > other ? one : other;
}

void mixture_normalise(double *row, size_t columns)
{
	double best = 0;

	for (size_t column = 0; column < columns; column++)
		best = larger(row[column], best);
	for (size_t column = 0; column < columns; column++)
		row[column] = larger(log(row[column] / best), LOWEST_RATING);
}

double student_improvement(double lead, double variance)
{
	return (lead + (lead * lead + 2 * variance) / sqrt(lead * lead + 4 * variance + 1e-30)) / 2;
}

static void add_scaled(double *restrict sums, const double *restrict terms, double scale,
		       size_t length)
{
	for (size_t index = 0; index < length; index++)
		sums[index] += scale * terms[index];
}

/* Highest first, and then by column, so that the order of the trials never matters. */
static bool ranks_above(const struct reading *one, const struct reading *other)
{
	return one->value != other->value ? one->value > other->value : one->column < other->column;
}

static void select_readings(struct evidence *evidence, const struct reading *readings, size_t count)
{
	struct reading *kept = evidence->readings;

	evidence->count = 0;
	for (size_t index = 0; index < count; index++) {
		size_t place = evidence->count;

		evidence->count += place < MOST_CONDITIONS;
		for (; place && ranks_above(&readings[index], &kept[place - 1]); place--)
			if (place < MOST_CONDITIONS)
				kept[place] = kept[place - 1];
		if (place < MOST_CONDITIONS)
			kept[place] = readings[index];
	}
	evidence->highest = count ? kept->value : 0;
	for (size_t index = 0; index < evidence->count; index++)
		kept[index].value = fmax(kept[index].value - evidence->highest, -WIDEST_GAP);
}

/*
 * Noise does not grow with a row's spread, but the shared factor needs it to: take a typical one.
 */
static double relative_noise(const struct mixture *mixture, const struct reading *reading)
{
	size_t voters = MIN(mixture->rows, TYPICAL_ROWS);
	double unit = 0;

	for (size_t voter = 0; voter < voters; voter++)
		unit += 1 / mixture->spreads[voter * mixture->rows / voters * mixture->columns +
					     reading->column];
	return NOISE_SHARE * reading->variance * (unit / voters) * (unit / voters);
}

static double covariance(const struct mixture *mixture, size_t one, size_t other)
{
	return mixture->similarity[one * mixture->columns + other] +
	       (one == other) * UNSHARED_VARIANCE;
}

static bool whiten(struct evidence *evidence)
{
	const struct mixture *mixture = evidence->mixture;
	const struct reading *readings = evidence->readings;
	size_t count = evidence->count, columns = mixture->columns;
	double *whitener = evidence->whitener;

	for (size_t index = 0; index < count; index++) {
		for (size_t other = 0; other <= index; other++)
			whitener[index * count + other] =
				covariance(mixture, readings[index].column, readings[other].column);
		whitener[index * count + index] += relative_noise(mixture, &readings[index]);
	}
	/* A lower triangle by rows is an upper one by columns. */
	if (LAPACKE_dpotrf_work(LAPACK_COL_MAJOR, 'U', count, whitener, count) ||
	    LAPACKE_dtrtri_work(LAPACK_COL_MAJOR, 'U', 'N', count, whitener, count))
		return false;
	for (size_t column = 0; column < columns; column++)
		evidence->unexplained[column] = covariance(mixture, column, column);
	for (size_t index = 0; index < count; index++) {
		double *links = evidence->links + index * columns;

		for (size_t other = 0; other <= index; other++) {
			size_t tried = readings[other].column;
			double share = whitener[index * count + other];

			add_scaled(links, mixture->similarity + tried * columns, share, columns);
			links[tried] += share * UNSHARED_VARIANCE;
		}
		for (size_t column = 0; column < columns; column++)
			evidence->unexplained[column] = larger(
				evidence->unexplained[column] - links[column] * links[column], 0);
	}
	return true;
}

static double centre(const struct mixture *mixture, size_t cell)
{
	return mixture->ratings[cell] + mixture->shifts[cell];
}

/* A row is cut off as the readings are, below its best tried column, so that failures match. */
static double as_read(const struct mixture *mixture, size_t cell, double top)
{
	return larger(centre(mixture, cell) - top, -WIDEST_GAP);
}

static void fit_row(const struct evidence *evidence, size_t row, struct fit *fit)
{
	const struct mixture *mixture = evidence->mixture;
	double units[MOST_CONDITIONS], errors[MOST_CONDITIONS];
	double precision = 0, agreement = 0, squares = 0, density = 1, top = -INFINITY;
	size_t count = evidence->count, first = row * mixture->columns;

	for (size_t index = 0; index < count; index++)
		top = larger(centre(mixture, first + evidence->readings[index].column), top);
	for (size_t index = 0; index < count; index++) {
		const struct reading *reading = &evidence->readings[index];
		const double *whitener = evidence->whitener + index * count;
		size_t cell = first + reading->column;
		double unit = 0, error = 0;

		units[index] = 1 / mixture->spreads[cell];
		errors[index] = (reading->value - as_read(mixture, cell, top)) * units[index];
		density *= units[index];
		for (size_t other = 0; other <= index; other++) {
			unit += whitener[other] * units[other];
			error += whitener[other] * errors[other];
		}
		fit->units[index] = unit;
		fit->residuals[index] = error;
		precision += unit * unit;
		agreement += unit * error;
		squares += error * error;
	}
	fit->top = top;
	fit->precision = precision;
	fit->offset = agreement / precision;
	fit->mahalanobis = larger(squares - agreement * fit->offset, 0);
	fit->density = density / sqrt(precision);
	add_scaled(fit->residuals, fit->units, -fit->offset, count);
}

/* Leaves weights that sum to 1. */
static void weigh_rows(struct evidence *evidence)
{
	double degrees = DEGREES_OF_FREEDOM + evidence->count - 1, highest = -INFINITY, total = 0;
	size_t rows = evidence->mixture->rows;
	double *weights = evidence->weights;
	struct fit fit;

	for (size_t row = 0; row < rows; row++) {
		fit_row(evidence, row, &fit);
		weights[row] = DENSITY_POWER * log(fit.density) -
			       degrees / 2 * logf(DEGREES_OF_FREEDOM + fit.mahalanobis);
		weights[row] = TEMPERING * weights[row] + evidence->mixture->log_priors[row];
		highest = larger(weights[row], highest);
	}
	for (size_t row = 0; row < rows; row++) {
		weights[row] = expf(weights[row] - highest);
		total += weights[row];
	}
	for (size_t row = 0; row < rows; row++)
		weights[row] /= total;
}

/*
 * Systematic resampling: a row of weight 1 / @voters or more keeps it, and the lighter ones pool
 * theirs, which goes in lots of that size to whichever row fills a lot.
 */
static void thin_rows(struct evidence *evidence, size_t voters)
{
	size_t rows = evidence->mixture->rows;
	double lot = 1.0 / voters, pool = lot / 2, total = 0;
	double *weights = evidence->weights;

	if (rows <= voters)
		return;
	for (size_t row = 0; row < rows; row++) {
		if (weights[row] < lot) {
			pool += weights[row];
			weights[row] = pool >= lot ? lot : 0;
			pool -= weights[row];
		}
		total += weights[row];
	}
	for (size_t row = 0; row < rows; row++)
		weights[row] /= total;
}

/* Adds the row's opinion of each column's mean to the result, and leaves it in @bends. */
static void vote_on_means(struct evidence *evidence, size_t row, const struct fit *fit)
{
	const struct mixture *mixture = evidence->mixture;
	size_t columns = mixture->columns;
	const double *spreads = mixture->spreads + row * columns;
	double *bends = evidence->bends;

	memset(bends, 0, columns * sizeof(*bends));
	for (size_t index = 0; index < evidence->count; index++)
		add_scaled(bends, evidence->links + index * columns, fit->residuals[index],
			   columns);
	for (size_t column = 0; column < columns; column++)
		bends[column] = as_read(mixture, row * columns + column, fit->top) + fit->offset +
				spreads[column] * bends[column];
	add_scaled(evidence->means, bends, evidence->weights[row], columns);
}

/* How many times its prior variance the row turns out to need. */
static double misfit(const struct evidence *evidence, const struct fit *fit)
{
	return (DEGREES_OF_FREEDOM + fit->mahalanobis) / (DEGREES_OF_FREEDOM + evidence->count - 1);
}

static void vote_on_gains(struct evidence *evidence, size_t row, const struct fit *fit,
			  const bool *excluded)
{
	size_t columns = evidence->mixture->columns;
	const double *spreads = evidence->mixture->spreads + row * columns;
	double *restrict anchors = evidence->anchors, *restrict gains = evidence->gains;
	double scale = EXPLORATION * misfit(evidence, fit);
	double best = -WIDEST_GAP, weight = evidence->weights[row], drift = 1 / fit->precision;

	memset(anchors, 0, columns * sizeof(*anchors));
	for (size_t index = 0; index < evidence->count; index++) {
		size_t column = evidence->readings[index].column;

		add_scaled(anchors, evidence->links + index * columns, fit->units[index], columns);
		if (!excluded || !excluded[column])
			best = larger(best, evidence->bends[column]);
	}
	for (size_t column = 0; column < columns; column++) {
		double spread = spreads[column], slack = 1 - spread * anchors[column];
		double variance = spread * spread * evidence->unexplained[column] +
				  slack * slack * drift;
		double gain = student_improvement(evidence->bends[column] - best, scale * variance);

		gains[column] += weight * gain / (1 + SATURATION * gain);
	}
}

/* The caller frees @evidence->weights, whether this succeeds or not. */
static bool gather(struct evidence *evidence, const struct mixture *mixture,
		   const struct reading *readings, size_t count, size_t voters)
{
	size_t columns = mixture->columns;

	evidence->mixture = mixture;
	select_readings(evidence, readings, count);
	evidence->weights = calloc(mixture->rows + (6 + evidence->count) * columns, sizeof(double));
	if (!evidence->weights)
		return false;
	evidence->unexplained = evidence->weights + mixture->rows;
	evidence->bends = evidence->unexplained + columns;
	evidence->anchors = evidence->bends + columns;
	evidence->means = evidence->anchors + columns;
	evidence->gains = evidence->means + columns;
	evidence->portfolio = evidence->gains + columns;
	evidence->links = evidence->portfolio + columns;
	if (!count)
		return true;
	if (!whiten(evidence))
		return false;
	weigh_rows(evidence);
	thin_rows(evidence, voters);
	return true;
}

/* Within 0.006 of exp(@rating), and a loop of these can be vectorised. */
static double share_of_best(double rating)
{
	double root = 1 + rating * (1.0 / 8 + rating / 128);

	root *= root;
	root *= root;
	return root * root;
}

/* Adds what each column would have gained over the tried ones, had the workload been @row. */
static void vote_by_precedent(const struct evidence *evidence, size_t row, double weight,
			      double *restrict gains)
{
	size_t columns = evidence->mixture->columns;
	const double *ratings = evidence->mixture->ratings + row * columns;
	double reached = 0;

	for (size_t index = 0; index < evidence->count; index++)
		reached = larger(reached, share_of_best(ratings[evidence->readings[index].column]));
	if (reached == 1)
		return;
	for (size_t column = 0; column < columns; column++) {
		double lead = share_of_best(ratings[column]) - reached;

		gains[column] += weight / 2 * (lead + fabs(lead));
	}
}

/* All rows count alike, whatever was read. Alone, it picks the first trial. */
static void vote_as_portfolio(struct evidence *evidence)
{
	size_t rows = evidence->mixture->rows, count = evidence->count;
	size_t voters = count ? MIN(rows, PORTFOLIO_VOTERS) : rows;
	double weight = (count ? evidence->mixture->hedge : 1) / voters;

	for (size_t voter = 0; voter < voters; voter++)
		vote_by_precedent(evidence, voter * rows / voters, weight, evidence->portfolio);
}

static void choose(struct evidence *evidence, const struct reading *readings, size_t count,
		   const bool *excluded, struct advice *advice)
{
	size_t columns = evidence->mixture->columns;
	double highest = -INFINITY, most_votes = -1;

	*advice = (struct advice){ .best = columns, .next = columns };
	for (size_t index = 0; index < count; index++) {
		const struct reading *reading = &readings[index];
		double estimate = reading->value;

		if (reading->variance && estimate > evidence->highest - WIDEST_GAP)
			estimate = evidence->highest + evidence->means[reading->column];
		evidence->gains[reading->column] = -INFINITY;
		if (!(excluded && excluded[reading->column]) &&
		    (advice->best == columns || estimate > highest)) {
			advice->best = reading->column;
			highest = estimate;
		}
	}
	for (size_t column = 0; column < columns; column++) {
		double votes = evidence->gains[column] + evidence->portfolio[column];

		if (excluded && excluded[column])
			continue;
		advice->improvement = fmax(advice->improvement,
					   count ? evidence->gains[column] : votes);
		if (votes > most_votes) {
			advice->next = column;
			most_votes = votes;
		}
	}
}

bool mixture_advise(const struct mixture *mixture, const struct reading *readings, size_t count,
		    const bool *excluded, struct advice *advice)
{
	struct evidence evidence;
	bool gathered = gather(&evidence, mixture, readings, count, MIXTURE_VOTERS);
	struct fit fit;

	for (size_t row = 0; gathered && row < mixture->rows; row++) {
		if (!evidence.weights[row])
			continue;
		fit_row(&evidence, row, &fit);
		vote_on_means(&evidence, row, &fit);
		vote_on_gains(&evidence, row, &fit, excluded);
		vote_by_precedent(&evidence, row, PRECEDENT_WEIGHT * evidence.weights[row],
				  evidence.gains);
	}
	if (gathered) {
		vote_as_portfolio(&evidence);
		choose(&evidence, readings, count, excluded, advice);
	}
	free(evidence.weights);
	return gathered;
}

bool mixture_should_stop(const struct advice *advice, size_t count)
{
	return count >= MIXTURE_MAX_READINGS || advice->improvement < LEAST_IMPROVEMENT;
}

bool mixture_predict(const struct mixture *mixture, const struct reading *readings, size_t count,
		     size_t voters, double *means)
{
	struct evidence evidence;
	bool gathered = gather(&evidence, mixture, readings, count, voters);
	struct fit fit;

	for (size_t row = 0; gathered && row < mixture->rows; row++) {
		if (!evidence.weights[row])
			continue;
		fit_row(&evidence, row, &fit);
		vote_on_means(&evidence, row, &fit);
	}
	for (size_t column = 0; gathered && column < mixture->columns; column++)
		means[column] = evidence.highest + evidence.means[column];
	free(evidence.weights);
	return gathered;
}
