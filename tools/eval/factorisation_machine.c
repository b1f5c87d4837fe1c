// SPDX-License-Identifier: MIT
/*
 * A factorisation machine of degree two. A cell's inputs are its row and its column, one-hot, and
 * the row's features. Each input has a weight and a vector, and a standardised rating is the sum
 * of the weights and of the inner products of all pairs, each scaled by its inputs' values.
 *
 * The rating is linear in any one input's parameters, so training solves for one input at a time
 * and never raises the penalised error. A new row is one more such solve.
 *
 * Source: Rendle, "Factorization Machines with libFM" (2012).
 */
#include <math.h>
#include <stdlib.h>

#include "tools/eval/ridge.h"

/* The error has all but stopped falling by then. */
#define SWEEPS 8

/* Small, but not zero, where every inner product would stay. */
#define INITIAL_DEVIATION 0.1

/* An input's parameters are its weight and then its vector; columns come first, then features. */
struct machine {
	const struct ratings *ratings;
	size_t stride;
	double penalty;
	double parameters[];
};

/* Some inputs taken together: what they add to the rating, and the sum of their vectors. */
struct context {
	double rating;
	double sum[MOST_UNKNOWNS];
};

static double standardise(const struct machine *machine, double cell)
{
	return (cell - machine->ratings->mean) / machine->ratings->deviation;
}

static const double *input_of(const struct machine *machine, size_t column)
{
	return machine->parameters + column * machine->stride;
}

/* With sum[0] at 1, this is an input's weight plus its inner products with the context's. */
static double effect(const struct machine *machine, const struct context *context,
		     const double *input)
{
	return dot_product(context->sum, input, machine->stride);
}

static void include(const struct machine *machine, struct context *context, const double *input,
		    double value)
{
	if (isnan(value))
		return;
	context->rating += value * effect(machine, context, input);
	for (size_t index = 1; index < machine->stride; index++)
		context->sum[index] += value * input[index];
}

/* The row's own input, unless NULL, and its features but for the one at @skipped. */
static struct context describe_row(const struct machine *machine, const double *cells,
				   const double *own, size_t skipped)
{
	struct context context = { .sum = { 1 } };

	if (own)
		include(machine, &context, own, 1);
	for (size_t place = machine->ratings->columns; place < machine->ratings->width; place++)
		if (place != skipped)
			include(machine, &context, input_of(machine, place),
				standardise(machine, cells[place]));
	return context;
}

/* Adds an equation for each of the row's ratings, in an input that has @value throughout it. */
static void add_row(const struct machine *machine, struct ridge *ridge, const double *cells,
		    const struct context *others, double value)
{
	double coefficients[MOST_UNKNOWNS] = { value };

	for (size_t column = 0; !isnan(value) && column < machine->ratings->columns; column++) {
		const double *input = input_of(machine, column);

		for (size_t index = 1; index < machine->stride; index++)
			coefficients[index] = value * (others->sum[index] + input[index]);
		ridge_add(ridge, coefficients,
			  standardise(machine, cells[column]) - others->rating -
				  effect(machine, others, input));
	}
}

static void solve_row(const struct machine *machine, const double *cells, double *own)
{
	struct context others = describe_row(machine, cells, NULL, 0);
	struct ridge ridge;

	ridge_begin(&ridge, machine->stride, machine->penalty);
	add_row(machine, &ridge, cells, &others, 1);
	ridge_solve(&ridge, own);
}

static void solve_feature(struct machine *machine, size_t place, const double *row_inputs)
{
	const struct ratings *ratings = machine->ratings;
	struct ridge ridge;

	ridge_begin(&ridge, machine->stride, machine->penalty);
	for (size_t row = 0; row < ratings->rows; row++) {
		const double *cells = ratings->cells + row * ratings->width;
		struct context others = describe_row(machine, cells,
						     row_inputs + row * machine->stride, place);

		add_row(machine, &ridge, cells, &others, standardise(machine, cells[place]));
	}
	ridge_solve(&ridge, machine->parameters + place * machine->stride);
}

static void solve_columns(struct machine *machine, const double *row_inputs)
{
	const struct ratings *ratings = machine->ratings;
	struct context *contexts = allocate(ratings->rows, sizeof(struct context));
	struct ridge ridge;

	for (size_t row = 0; row < ratings->rows; row++)
		contexts[row] = describe_row(machine, ratings->cells + row * ratings->width,
					     row_inputs + row * machine->stride, 0);
	for (size_t column = 0; column < ratings->columns; column++) {
		ridge_begin(&ridge, machine->stride, machine->penalty);
		for (size_t row = 0; row < ratings->rows; row++)
			ridge_add(&ridge, contexts[row].sum,
				  standardise(machine,
					      ratings->cells[row * ratings->width + column]) -
					  contexts[row].rating);
		ridge_solve(&ridge, machine->parameters + column * machine->stride);
	}
	free(contexts);
}

static void *fit(const struct ratings *ratings, const struct hyperparameters *parameters,
		 struct random *random)
{
	size_t stride = parameters->factors + 1, width = ratings->width;
	struct machine *machine = allocate(1, sizeof(*machine) + width * stride * sizeof(double));
	double *row_inputs = allocate(ratings->rows * stride, sizeof(double));

	*machine = (struct machine){ ratings, stride, parameters->regularisation };
	for (size_t index = 0; index < ratings->columns * stride; index++)
		machine->parameters[index] = INITIAL_DEVIATION * random_normal(random);
	/* Features go before rows, whose own inputs could otherwise explain everything. */
	for (int sweep = 0; sweep < SWEEPS; sweep++) {
		for (size_t place = ratings->columns; place < width; place++)
			solve_feature(machine, place, row_inputs);
		for (size_t row = 0; row < ratings->rows; row++)
			solve_row(machine, ratings->cells + row * width, row_inputs + row * stride);
		solve_columns(machine, row_inputs);
	}
	free(row_inputs);
	return machine;
}

static void predict(const void *model, const double *known, double *predicted)
{
	const struct machine *machine = model;
	const struct ratings *ratings = machine->ratings;
	double own[MOST_UNKNOWNS];
	struct context context;

	solve_row(machine, known, own);
	context = describe_row(machine, known, own, 0);
	for (size_t column = 0; column < ratings->columns; column++)
		predicted[column] = ratings->mean +
				    ratings->deviation *
					    (context.rating +
					     effect(machine, &context, input_of(machine, column)));
}

const struct learner factorisation_machine = { fit, predict };
