// SPDX-License-Identifier: MIT
/*
 * Two searches that learn nothing from their readings: random search, and the greedy static
 * portfolio, a fixed order in which each column adds the most, over the training rows, to the best
 * share of the optimum that the columns before it reach.
 */
#include <math.h>
#include <stdlib.h>

#include "tools/eval/method.h"

/* Once every row's best is in the portfolio, a column's mean share decides. */
#define TIE_BREAK 1e-9

struct baseline {
	size_t columns;
	size_t order[];
};

static struct baseline *create(size_t columns)
{
	struct baseline *baseline = allocate(1, sizeof(*baseline) + columns * sizeof(size_t));

	baseline->columns = columns;
	return baseline;
}

/*
 * The mean over the rows that have the column, so that a missing cell is not taken for a failure.
 */
static double gain_of(const double *shares, const double *reached, size_t rows)
{
	size_t measured = 0;
	double gain = 0;

	for (size_t row = 0; row < rows; row++) {
		if (isnan(shares[row]))
			continue;
		gain += (shares[row] > reached[row]) * (shares[row] - reached[row]) +
			TIE_BREAK * shares[row];
		measured++;
	}
	return gain / (measured ?: 1);
}

/* A gain only shrinks as the portfolio grows, so few need working out again at each step. */
static size_t take_best(double *gains, const double *shares, const double *reached, size_t rows,
			size_t columns)
{
	size_t best = 0, refreshed = columns;

	for (;;) {
		for (size_t column = 0; column < columns; column++)
			if (gains[column] > gains[best])
				best = column;
		if (best == refreshed)
			break;
		gains[best] = gain_of(shares + best * rows, reached, rows);
		refreshed = best;
	}
	gains[best] = -1;
	return best;
}

static void *train_portfolio(const struct recipe *recipe, const struct dataset *training,
			     struct random *random)
{
	size_t rows = training->rows, columns = training->columns;
	double *shares = allocate((columns + 1) * rows + columns, sizeof(double));
	double *reached = shares + columns * rows, *gains = reached + rows;
	struct baseline *baseline = create(columns);

	for (size_t row = 0; row < rows; row++) {
		double best = dataset_best(training, row);

		for (size_t column = 0; column < columns; column++)
			shares[column * rows + row] = dataset_row(training, row)[column] / best;
	}
	for (size_t column = 0; column < columns; column++)
		gains[column] = gain_of(shares + column * rows, reached, rows);
	for (size_t place = 0; place < columns; place++) {
		size_t column = take_best(gains, shares, reached, rows, columns);

		baseline->order[place] = column;
		for (size_t row = 0; row < rows; row++)
			reached[row] = fmax(reached[row], shares[column * rows + row]);
	}
	free(shares);
	return baseline;
}

static struct verdict follow(const size_t *order, size_t columns, const struct query *query)
{
	size_t place = 0;

	while (place < columns && !query_can_try(query, order[place]))
		place++;
	return (struct verdict){ .next = place < columns ? order[place] : columns,
				 .best = query_highest(query, columns) };
}

static struct verdict advise_portfolio(const void *model, struct query *query)
{
	const struct baseline *baseline = model;

	return follow(baseline->order, baseline->columns, query);
}

static void *train_random(const struct recipe *recipe, const struct dataset *training,
			  struct random *random)
{
	return create(training->columns);
}

static struct verdict advise_random(const void *model, struct query *query)
{
	const struct baseline *baseline = model;
	size_t *order = random_permutation(&query->random, baseline->columns);
	struct verdict verdict = follow(order, baseline->columns, query);

	free(order);
	return verdict;
}

const struct controller portfolio_controller = {
	.train = train_portfolio,
	.advise = advise_portfolio,
	.destroy = free,
};

const struct controller random_controller = {
	.train = train_random,
	.advise = advise_random,
	.destroy = free,
};
