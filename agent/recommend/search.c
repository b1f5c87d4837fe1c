// SPDX-License-Identifier: MIT
#include "agent/recommend/search.h"

#include <stdlib.h>

#include "agent/recommend/prior.h"

/* A trial that is expected to gain less than this share is not worth the time that it may lose. */
#define LEAST_IMPROVEMENT 0.005

struct search *search_create(const struct shape *shape, const struct corelend_settings *settings)
{
	size_t rows = prior_rows(), columns = space_enumerate(shape, settings, NULL);
	struct search *search =
		calloc(1, sizeof(*search) + (rows + columns) * columns * sizeof(double));
	double *ratings, *similarity;

	if (!search)
		return NULL;
	search->columns = calloc(columns, sizeof(*search->columns));
	search->excluded = calloc(columns, sizeof(*search->excluded));
	if (!search->columns || !search->excluded) {
		search_destroy(search);
		return NULL;
	}
	space_enumerate(shape, settings, search->columns);

	ratings = search->cells;
	similarity = ratings + rows * columns;
	search->mixture = (struct mixture){ rows, columns, ratings, similarity, PRIOR_VARIANCE };
	for (size_t row = 0; row < rows; row++, ratings += columns) {
		for (size_t column = 0; column < columns; column++)
			ratings[column] = prior_throughput(row, shape, &search->columns[column]);
		mixture_normalise(ratings, columns);
	}
	for (size_t cell = 0; cell < columns * columns; cell++)
		similarity[cell] = space_similarity(shape, &search->columns[cell / columns],
						    &search->columns[cell % columns]);
	return search;
}

void search_destroy(struct search *search)
{
	if (!search)
		return;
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
	if (search->reading_count == MIXTURE_MAX_READINGS ||
	    advice->improvement < LEAST_IMPROVEMENT)
		advice->next = search->mixture.columns;
	return true;
}
