// SPDX-License-Identifier: MIT
/* Turns records into a matrix. What could mean two things is refused, never guessed at. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/units.h"
#include "tools/matrix/table.h"

#define LONGEST_NUMBER 400

/* A total may have been saved with as few as three digits. */
#define TOTAL_ROUNDING 0.005

#define NO_HEADER "no header: expected a line such as workload,CONFIGURATION,..."

static const char *const missing_words[] = { "",     "-",    "?",    "na",  "n/a",
					     "#n/a", "null", "none", "nan", "-nan" };
static const char *const failed_words[] = { "fail",    "failed", "error",    "crash",
					    "crashed", "inf",	 "infinity", "timeout" };

/**
 * struct reader - a matrix on its way in
 * @matrix: the result
 * @width: the header's fields, up to the last that has a name; 0 until there is a header
 * @name_field: the one that names rows: the first, unless another is headed "workload"
 * @is_feature: for each of those
 * @decimal_mark: the one that numbers have had so far, or 0
 */
struct reader {
	struct matrix *matrix;
	size_t width, name_field;
	bool is_feature[MATRIX_MOST_COLUMNS + 1];
	char decimal_mark;
};

static bool add_heading(struct reader *reader, const struct record *record, size_t field)
{
	struct matrix *matrix = reader->matrix;
	const char *name = record_name(record, field);
	size_t prefix = strlen(MATRIX_FEATURE_PREFIX);
	bool feature = !strncasecmp(name, MATRIX_FEATURE_PREFIX, prefix);
	size_t count = feature ? matrix->features : matrix->columns;

	if (!*name)
		return record_refuse(record, "column %zu has no name", field + 1);
	if (matrix_find(feature ? matrix->feature_names : matrix->column_names, count,
			name + feature * prefix) < count)
		return record_refuse(record, "two columns are named '%.100s'", name);
	reader->is_feature[field] = feature;
	if (feature ? matrix_add_feature(matrix, name + prefix) : matrix_add_column(matrix, name))
		return true;
	return record_refuse(record, "out of memory");
}

static size_t used_fields(const struct record *record)
{
	size_t count = record->count;

	while (!*record->fields[count - 1])
		count--;
	return count;
}

static bool read_header(struct reader *reader, const struct record *record)
{
	size_t width = used_fields(record);

	/* A title, or Excel's "sep=;". */
	if (width == 1)
		return true;
	if (width - 1 > MATRIX_MOST_COLUMNS)
		return record_refuse(record, "more than %d columns, which is the limit",
				     MATRIX_MOST_COLUMNS);
	for (size_t field = width; field--;)
		if (!strcasecmp(record->fields[field], "workload"))
			reader->name_field = field;
	if (strchr(record->fields[reader->name_field], '='))
		return record_refuse(record, "no column names the rows: add one headed workload");
	for (size_t field = 0; field < width; field++)
		if (field != reader->name_field && !add_heading(reader, record, field))
			return false;
	reader->width = width;
	return reader->matrix->columns || record_refuse(record, "no column is a configuration");
}

static bool is_among(const char *text, const char *const *words, size_t count)
{
	while (count--)
		if (!strcasecmp(text, words[count]))
			return true;
	return false;
}

/* Returns what is wrong with @text, or NULL. */
static const char *parse_number(struct reader *reader, const char *text, char separator,
				double *value)
{
	char copy[LONGEST_NUMBER], *mark, *end;
	size_t length = strspn(text, "0123456789+-.,eE");

	if (text[length] || length >= sizeof(copy))
		return "is not a number";
	memcpy(copy, text, length + 1);
	mark = strpbrk(copy, ".,");
	if (mark && (strpbrk(mark + 1, ".,") || (*mark == ',' && separator == ',')))
		return "is not a plain number: write 1234.5, with no thousands separator";
	if (mark && reader->decimal_mark && *mark != reader->decimal_mark)
		return "has another decimal mark than earlier numbers: use no thousands separator";
	if (mark) {
		reader->decimal_mark = *mark;
		*mark = '.';
	}
	errno = 0;
	*value = strtod(copy, &end);
	if (*end)
		return "is not a number";
	return errno ? "is out of range" : NULL;
}

static bool read_value(struct reader *reader, const struct record *record, size_t field,
		       const char *heading, double *value)
{
	const char *text = record->fields[field];
	bool feature = reader->is_feature[field];
	const char *fault = *text ? parse_number(reader, text, record->separator, value) : "";

	if (!fault && (feature || *value >= 0))
		return true;
	if (is_among(text, missing_words, ARRAY_SIZE(missing_words)))
		*value = NAN;
	else if (!feature && is_among(text, failed_words, ARRAY_SIZE(failed_words)))
		*value = MATRIX_FAILED;
	else
		return record_refuse(record, "'%.40s' under '%.100s' %s", text, heading,
				     fault ?: "is negative: write 'failed' for a failed run");
	return true;
}

/*
 * A spreadsheet's sums are no workload. The name alone would not do, since a program may have it.
 */
static bool ends_in_totals(const struct matrix *matrix)
{
	size_t last = matrix->rows - 1;
	bool summed = false;

	if (last < 2 || strcasecmp(matrix->row_names[last], "total"))
		return false;
	for (size_t column = 0; column < matrix->columns; column++) {
		double total = matrix_row(matrix, last)[column], sum = 0;

		if (isnan(total))
			continue;
		for (size_t row = 0; row < last; row++)
			sum += fmax(matrix_row(matrix, row)[column], 0);
		if (fabs(sum - total) > TOTAL_ROUNDING * total)
			return false;
		summed = true;
	}
	return summed;
}

static bool is_blank(const struct matrix *matrix, size_t row)
{
	bool blank = !*matrix->row_names[row];

	for (size_t column = 0; blank && column < matrix->columns; column++)
		blank = isnan(matrix_row(matrix, row)[column]);
	for (size_t feature = 0; blank && feature < matrix->features; feature++)
		blank = isnan(matrix_features(matrix, row)[feature]);
	return blank;
}

static bool read_row(struct reader *reader, const struct record *record)
{
	struct matrix *matrix = reader->matrix;
	size_t row = matrix->rows, column = 0, feature = 0;
	bool read = true;

	if (record->count < reader->width || used_fields(record) > reader->width)
		return record_refuse(record, "the header has %zu fields, but this row has %zu",
				     reader->width, record->count);
	if (row == MATRIX_MOST_ROWS || (row + 1) * (reader->width - 1) > MATRIX_MOST_CELLS)
		return record_refuse(record, "more than %d rows or %d cells, which is the limit",
				     MATRIX_MOST_ROWS, MATRIX_MOST_CELLS);
	if (!matrix_add_row(matrix, record_name(record, reader->name_field)))
		return record_refuse(record, "out of memory");
	for (size_t field = 0; read && field < reader->width; field++) {
		if (field == reader->name_field)
			continue;
		if (reader->is_feature[field]) {
			read = read_value(reader, record, field, matrix->feature_names[feature],
					  matrix_features(matrix, row) + feature);
			feature++;
		} else {
			read = read_value(reader, record, field, matrix->column_names[column],
					  matrix_row(matrix, row) + column);
			column++;
		}
	}
	/* With neither a name nor a number, it is only a rule or a line of units. */
	if (read && is_blank(matrix, row))
		free(matrix->row_names[--matrix->rows]);
	return read;
}

static bool read_record(const struct record *record, void *context)
{
	struct reader *reader = context;

	if (!reader->width)
		return read_header(reader, record);
	return read_row(reader, record);
}

static bool finish(struct reader *reader, bool read)
{
	if (read && reader->matrix->rows && ends_in_totals(reader->matrix))
		free(reader->matrix->row_names[--reader->matrix->rows]);
	if (read && reader->width)
		return true;
	matrix_destroy(reader->matrix);
	return false;
}

bool matrix_parse(struct matrix *matrix, const char *text, size_t size,
		  char error[MATRIX_ERROR_SIZE])
{
	struct reader reader = { .matrix = matrix };

	*matrix = (struct matrix){ 0 };
	snprintf(error, MATRIX_ERROR_SIZE, "line 1: " NO_HEADER);
	return finish(&reader, table_parse(text, size, read_record, &reader, error));
}

bool matrix_load(struct matrix *matrix, const char *path, char error[MATRIX_ERROR_SIZE])
{
	struct reader reader = { .matrix = matrix };

	*matrix = (struct matrix){ 0 };
	snprintf(error, MATRIX_ERROR_SIZE, "%.200s: line 1: " NO_HEADER, path);
	return finish(&reader, table_load(path, read_record, &reader, error));
}
