// SPDX-License-Identifier: MIT
#include "common/learn/recommend/warm_start.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "common/knobs.h"

bool warm_start_find_best(struct tuner *tuner, const struct search_bounds *bounds)
{
	struct rows rows = tuner->store->load(tuner->context,
					      &(struct search_bounds){ .cpus = bounds->cpus });
	const struct past_cell *best = NULL;
	bool found;

	for (size_t index = 0; index < rows.count && !best; index++)
		if (row_is_verdict(&rows.rows[index]))
			best = row_best(&rows.rows[index], &tuner->settings);
	found = best && !knobs_same_configuration(&best->knobs, &tuner->settings.knobs);
	if (found)
		tuner->remembered = settings_impose(&tuner->settings, &best->knobs);
	rows_free(&rows);
	return found;
}

static struct row describe_baseline(const struct tuner *tuner, struct past_cell *cells)
{
	struct row row = { .threads = tuner->bounds.threads,
			   .cpus = tuner->bounds.cpus,
			   .cells = cells };

	snprintf(row.kpi, sizeof(row.kpi), "%s", kpi_name(tuner->untuned->metric.kpi));
	features_measure(&tuner->untuned->sum.counts, row.features);
	return row;
}

static double recognise(struct tuner *tuner, const struct rows *rows)
{
	struct past_cell baseline = { tuner->settings.knobs, trial_rate(tuner->untuned) };
	struct row seen = describe_baseline(tuner, &baseline);
	const struct row *known = rows_recognise(rows, &seen);
	const struct past_cell *best = known ? row_best(known, &tuner->settings) : NULL;

	for (size_t column = 0; best && column < tuner->search->mixture.columns; column++) {
		if (knobs_same_configuration(&tuner->search->columns[column], &best->knobs)) {
			tuner->column = column;
			return best->rate / row_rate(known, &baseline.knobs);
		}
	}
	return 0;
}

double warm_start_search(struct tuner *tuner)
{
	struct rows rows = tuner->store->load(tuner->context, &tuner->bounds);
	struct past_row past[SEARCH_MOST_PAST_ROWS];
	size_t count = 0;
	double gain = 0;

	for (; count < rows.count && count < SEARCH_MOST_PAST_ROWS; count++) {
		struct row *row = &rows.rows[count];

		/* A search knows a cell by its knobs, those that it does not vary included. */
		for (struct past_cell *cell = row->cells; cell < row->cells + row->count; cell++) {
			struct corelend_knobs imposed = settings_impose(&tuner->settings,
									&cell->knobs);

			if (knobs_same_configuration(&imposed, &cell->knobs))
				cell->knobs = imposed;
		}
		/* A check on another row would only count that row twice. */
		past[count] = (struct past_row){ row->cells, row->origin == ORIGIN_RECOGNISED ?
								     0 :
								     row->count };
	}
	tuner->search = search_create(&tuner->bounds, &tuner->settings, past, count);
	if (tuner->search)
		gain = recognise(tuner, &rows);
	rows_free(&rows);
	return gain;
}

void warm_start_save(const struct tuner *tuner, enum origin origin)
{
	const struct search *search = tuner->search;
	struct past_cell cells[MIXTURE_MAX_READINGS];
	struct row row = describe_baseline(tuner, cells);

	row.origin = origin;
	for (size_t index = 0; index < search->reading_count; index++) {
		const struct reading *reading = &search->readings[index];

		if (!search->excluded[reading->column])
			cells[row.count++] = (struct past_cell){ search->columns[reading->column],
								 exp(reading->value) };
	}
	tuner->store->save(tuner->context, &row);
}
