// SPDX-License-Identifier: MIT
#include "common/learn/recommend/search.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/learn/recommend/prior.h"

/* Slow configurations vary more than fast ones: by this much for each log below the best. */
#define SPREAD_GROWTH 2.0

/* A past row is filled in from this many of the prior's rows: more would cost, and only blur it. */
#define FILLING_VOTERS 4

/* A short trial is good to about 2%. */
#define PAST_VARIANCE 4e-4

/* A workload strays less from a cell that was measured here than from a model, by this factor. */
#define MEASURED_SPREAD 0.6

/* The whole prior counts for as much as this many measured rows, so that it fades as they come. */
#define PRIOR_WORTH 16.0

static void spread_row(struct mixture *mixture, size_t row)
{
	for (size_t cell = row * mixture->columns; cell < (row + 1) * mixture->columns; cell++)
		mixture->spreads[cell] = sqrt(PRIOR_VARIANCE) *
					 (1 - SPREAD_GROWTH * mixture->ratings[cell]);
}

static void add_prior(struct search *search, const struct search_bounds *bounds)
{
	struct mixture *mixture = &search->mixture;
	size_t columns = mixture->columns;

	for (mixture->rows = 0; mixture->rows < prior_rows(); mixture->rows++) {
		double *ratings = mixture->ratings + mixture->rows * columns;

		for (size_t column = 0; column < columns; column++)
			ratings[column] = prior_throughput(mixture->rows, bounds,
							   &search->columns[column]);
		mixture_normalise(ratings, columns);
		spread_row(mixture, mixture->rows);
	}
	for (size_t one = 0; one < columns; one++) {
		for (size_t other = 0; other <= one; other++) {
			double similarity = space_similarity(bounds, &search->columns[one],
							     &search->columns[other]);

			mixture->similarity[one * columns + other] = similarity;
			mixture->similarity[other * columns + one] = similarity;
		}
	}
}

/* Returns how many readings the row gives, or none if no trial among them got any work done. */
static size_t match_cells(const struct search *search, const struct past_row *past,
			  struct reading readings[MIXTURE_MAX_READINGS])
{
	size_t count = 0;
	bool worked = false;

	for (size_t index = 0; index < past->count && count < MIXTURE_MAX_READINGS; index++) {
		const struct past_cell *cell = &past->cells[index];
		size_t column = 0, place = 0;

		while (column < search->mixture.columns &&
		       memcmp(&search->columns[column], &cell->knobs, sizeof(cell->knobs)))
			column++;
		while (place < count && readings[place].column != column)
			place++;
		if (column == search->mixture.columns || place < count || !isfinite(cell->rate) ||
		    cell->rate < 0)
			continue;
		readings[count++] = (struct reading){ column, log(cell->rate), PAST_VARIANCE };
		worked |= cell->rate > 0;
	}
	return worked ? count : 0;
}

/* The row's other cells are what the prior predicts from those that were measured. */
static bool add_past_row(struct search *search, const struct past_row *past)
{
	struct mixture *mixture = &search->mixture, prior = *mixture;
	double *ratings = mixture->ratings + mixture->rows * mixture->columns;
	struct reading readings[MIXTURE_MAX_READINGS];
	size_t count = match_cells(search, past, readings);
	double best = -INFINITY;

	if (count < 2)
		return true;
	prior.rows = prior_rows();
	if (!mixture_predict(&prior, readings, count, FILLING_VOTERS, ratings))
		return false;
	for (size_t column = 0; column < mixture->columns; column++)
		best = MAX(best, ratings[column]);
	for (size_t column = 0; column < mixture->columns; column++)
		ratings[column] = MAX(ratings[column] - best, LOWEST_RATING);
	spread_row(mixture, mixture->rows);
	for (size_t index = 0; index < count; index++)
		mixture->spreads[mixture->rows * mixture->columns + readings[index].column] *=
			MEASURED_SPREAD;
	mixture->log_priors[mixture->rows++] = log(prior_rows() / PRIOR_WORTH);
	return true;
}

struct search *search_create(const struct search_bounds *bounds,
			     const struct corelend_settings *settings, const struct past_row *past,
			     size_t past_count)
{
	size_t rows = prior_rows() + MIN(past_count, SEARCH_MOST_PAST_ROWS);
	size_t columns = space_enumerate(bounds, settings, NULL);
	struct search *search = calloc(1, sizeof(*search));

	if (!search)
		return NULL;
	search->columns = calloc(columns, sizeof(*search->columns));
	search->excluded = calloc(columns, sizeof(*search->excluded));
	if (!search->columns || !search->excluded || !mixture_init(&search->mixture, rows, columns))
		goto fail;
	space_enumerate(bounds, settings, search->columns);
	add_prior(search, bounds);
	for (size_t index = 0; index < past_count && search->mixture.rows < rows; index++)
		if (!add_past_row(search, &past[index]))
			goto fail;
	return search;
fail:
	search_destroy(search);
	return NULL;
}

void search_destroy(struct search *search)
{
	if (!search)
		return;
	mixture_destroy(&search->mixture);
	free(search->columns);
	free(search->excluded);
	free(search);
}

void search_record(struct search *search, const struct reading *reading)
{
	size_t index = 0;

	while (index < search->reading_count && search->readings[index].column != reading->column)
		index++;
	if (index == MIXTURE_MAX_READINGS)
		return;
	search->readings[index] = *reading;
	search->reading_count += index == search->reading_count;
}

bool search_advise(const struct search *search, struct advice *advice)
{
	if (!mixture_advise(&search->mixture, search->readings, search->reading_count,
			    search->excluded, advice))
		return false;
	if (mixture_should_stop(advice, search->reading_count))
		advice->next = search->mixture.columns;
	return true;
}
