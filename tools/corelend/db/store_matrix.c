// SPDX-License-Identifier: MIT
#include "tools/corelend/db/store_matrix.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/escape.h"
#include "common/knobs.h"
#include "common/topology.h"
#include "tools/corelend/commands.h"

#define ROW_NAME_SIZE 512

const struct past_cell *row_fastest(const struct row *row)
{
	return row_best(row, &(struct corelend_settings){ .flags = CORELEND_RUN_AUTO_PLACEMENT });
}

const char *row_name_cell(const struct row *row, const struct past_cell *cell,
			  char text[KNOBS_TEXT_SIZE])
{
	bool has_transactions = strcmp(row->kpi, "progress") ||
				!isnan(row->features[FEATURE_ABORT_RATE]);

	for (size_t index = 0; index < row->count; index++)
		has_transactions |= (row->cells[index].knobs.backend ?: CORELEND_BACKEND_DEFAULT) !=
				    CORELEND_BACKEND_DEFAULT;
	return knobs_format_only(&cell->knobs, knobs_of_search(has_transactions), text);
}

json_t *row_to_json(const struct workload_key *key, const struct row *row)
{
	json_t *cells = json_object(), *features = json_object();
	const struct past_cell *best = row_fastest(row);
	char text[KNOBS_TEXT_SIZE];

	for (size_t index = 0; index < row->count; index++)
		json_object_set_new(cells, row_name_cell(row, &row->cells[index], text),
				    json_real(row->cells[index].rate));
	for (enum feature feature = 0; feature < FEATURE_COUNT; feature++)
		json_object_set_new(features, feature_names[feature],
				    json_real(row->features[feature]) ?: json_null());
	return json_pack("{s:s, s:s, s:s, s:i, s:i, s:s, s:s, s:I, s:s?, s:o, s:o}", "name",
			 key->name, "build", key->build, "machine", key->machine, "threads",
			 row->threads, "cpus", row->cpus, "kpi", row->kpi, "origin",
			 origin_names[row->origin], "learnt_ms", (json_int_t)key->learnt_ms, "best",
			 best ? row_name_cell(row, best, text) : NULL, "cells", cells, "features",
			 features);
}

bool matrix_add_store_row(struct matrix *matrix, const struct workload_key *key,
			  const struct row *row)
{
	char name[ROW_NAME_SIZE];

	snprintf(name, sizeof(name),
		 "%s:build=%s:machine=%s:threads=%u:cpus=%u:kpi=%s:origin=%s:learnt=%" PRId64,
		 key->name, key->build, key->machine, row->threads, row->cpus, row->kpi,
		 origin_names[row->origin], key->learnt_ms);
	while (matrix->features < FEATURE_COUNT)
		if (!matrix_add_feature(matrix, feature_names[matrix->features]))
			return false;
	if (!matrix_add_row(matrix, name))
		return false;
	memcpy(matrix_features(matrix, matrix->rows - 1), row->features, sizeof(row->features));
	for (const struct past_cell *cell = row->cells; cell < row->cells + row->count; cell++) {
		size_t column = matrix_find(matrix->column_names, matrix->columns,
					    knobs_column(&cell->knobs, name));

		if (column == matrix->columns && !matrix_add_column(matrix, name))
			return false;
		matrix_row(matrix, matrix->rows - 1)[column] = cell->rate;
	}
	return true;
}

/* If @name ends in ":@key=VALUE", cuts that off and returns the value. */
static const char *cut_field(char *name, const char *key)
{
	char *colon = strrchr(name, ':');

	if (!colon || strncmp(colon + 1, key, strlen(key)) || colon[1 + strlen(key)] != '=')
		return NULL;
	*colon = '\0';
	return colon + strlen(key) + 2;
}

/* These leave their result alone if the field is absent, and fail on a value that is too big. */
static bool cut_number(char *name, const char *key, int64_t highest, int64_t *number)
{
	const char *value = cut_field(name, key);
	char *end;

	if (!value)
		return true;
	errno = 0;
	*number = strtoll(value, &end, 10);
	return *value && !*end && !errno && *number >= 0 && *number <= highest;
}

static bool copy_text(const char *value, char *text, size_t size)
{
	char escaped[ESCAPED_SIZE(ROW_NAME_SIZE)];

	return !value || memccpy(text, escape_text(value, escaped), 0, size);
}

/* What the name does not give stays as it is. */
static bool parse_name(const char *whole, struct workload_key *key, struct row *row)
{
	int64_t threads = row->threads, cpus = row->cpus;
	char name[ROW_NAME_SIZE];

	if (!memccpy(name, whole, 0, sizeof(name)) ||
	    !cut_number(name, "learnt", INT64_MAX, &key->learnt_ms) ||
	    !origin_parse(cut_field(name, "origin") ?: origin_names[row->origin], &row->origin) ||
	    !copy_text(cut_field(name, "kpi"), row->kpi, sizeof(row->kpi)) ||
	    !cut_number(name, "cpus", CORELEND_MAX_CPUS, &cpus) ||
	    !cut_number(name, "threads", INT32_MAX, &threads) ||
	    !copy_text(cut_field(name, "machine"), key->machine, sizeof(key->machine)) ||
	    !copy_text(cut_field(name, "build"), key->build, sizeof(key->build)))
		return false;
	row->threads = threads;
	row->cpus = cpus;
	return copy_text(name, key->name, sizeof(key->name));
}

/**
 * struct import - one matrix on its way in
 * @matrix: the matrix
 * @path: where it came from
 * @columns: the knobs of each of its columns
 * @cells: room for one row
 * @seen: how often each row name has come
 * @key: for a row whose name gives none: this machine's
 * @row: likewise, with as many threads as the columns mention
 */
struct import {
	const struct matrix *matrix;
	const char *path;
	struct corelend_knobs *columns;
	struct past_cell *cells;
	json_t *seen;
	struct workload_key key;
	struct row row;
};

static bool parse_columns(struct import *import)
{
	char *const *names = import->matrix->column_names;
	char error[256];

	for (size_t column = 0; column < import->matrix->columns; column++) {
		struct corelend_knobs *knobs = &import->columns[column];

		if (!knobs_parse_column(names[column], knobs, error, sizeof(error))) {
			complain("%s: the column '%s' is not a configuration: %s", import->path,
				 names[column], error);
			return false;
		}
		for (size_t other = 0; other < column; other++) {
			if (knobs_same_configuration(knobs, &import->columns[other])) {
				complain(
					"%s: the columns '%s' and '%s' are the same configuration: remove one",
					import->path, names[other], names[column]);
				return false;
			}
		}
		import->row.threads = MAX(import->row.threads, knobs->threads);
	}
	return true;
}

static bool import_row(struct store *store, const struct import *import, size_t index,
		       enum store_mode mode)
{
	const struct matrix *matrix = import->matrix;
	struct workload_key key = import->key;
	struct row row = import->row;

	/* Rows with no time of their own must not collapse into one when their names repeat. */
	key.learnt_ms = json_integer_value(json_object_get(import->seen, matrix->row_names[index]));
	json_object_set_new_nocheck(import->seen, matrix->row_names[index],
				    json_integer(key.learnt_ms + 1));
	if (!parse_name(matrix->row_names[index], &key, &row)) {
		complain(
			"%s: the name of row %zu, '%.200s', is too long or has a bad value after a colon",
			import->path, index + 1, matrix->row_names[index]);
		return false;
	}
	for (enum feature feature = 0; feature < FEATURE_COUNT; feature++) {
		size_t place = matrix_find(matrix->feature_names, matrix->features,
					   feature_names[feature]);

		row.features[feature] = place < matrix->features ?
						matrix_features(matrix, index)[place] :
						NAN;
	}
	row.cells = import->cells;
	for (size_t column = 0; column < matrix->columns; column++)
		if (matrix_row(matrix, index)[column] > MATRIX_FAILED)
			row.cells[row.count++] = (struct past_cell){
				import->columns[column], matrix_row(matrix, index)[column]
			};
	if (store_put(store, &key, &row, mode))
		return true;
	complain("%s", store->error);
	return false;
}

bool store_import_matrix(struct store *store, uid_t uid, const struct matrix *matrix,
			 const char *path, enum store_mode mode)
{
	static struct topology topology;
	struct import import = {
		.matrix = matrix,
		.path = path,
		.columns = calloc(matrix->columns + 1, sizeof(*import.columns)),
		.cells = calloc(matrix->columns + 1, sizeof(*import.cells)),
		.seen = json_object(),
		.key.uid = uid,
		.row.origin = ORIGIN_PROFILE,
	};
	bool ok = import.columns && import.cells && import.seen && topology_load(&topology, NULL);

	if (!ok)
		complain("out of memory, or hwloc cannot read the CPU topology");
	snprintf(import.key.machine, sizeof(import.key.machine), "%s", topology.shape);
	import.row.threads = import.row.cpus = topology.count;
	ok = ok && parse_columns(&import);
	for (size_t index = 0; ok && index < matrix->rows; index++)
		ok = import_row(store, &import, index, mode);
	free(import.columns);
	free(import.cells);
	json_decref(import.seen);
	return ok;
}
