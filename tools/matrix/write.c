// SPDX-License-Identifier: MIT
/* Writes a matrix as CSV. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tools/matrix/matrix.h"

/* Apostrophes of the name's own are guarded too, so that the reader can always take one off. */
bool matrix_name_needs_guard(const char *name)
{
	name += strspn(name, "'");
	return (*name && strchr("=+-@.$(0123456789 \t\r\n", *name)) || !strcasecmp(name, "true") ||
	       !strcasecmp(name, "false");
}

static void write_field(const char *prefix, const char *text, FILE *stream)
{
	bool quoted = strpbrk(text, ",;\t\"\r\n") || *text == ' ' ||
		      (*text && text[strlen(text) - 1] == ' ');

	fprintf(stream, quoted ? "\"%s" : "%s", prefix);
	for (; *text; text++) {
		if (*text == '"')
			putc('"', stream);
		putc(*text, stream);
	}
	if (quoted)
		putc('"', stream);
}

void matrix_write_field(const char *text, bool guarded, FILE *stream)
{
	write_field(guarded ? "'" : "", text, stream);
}

/* With the fewest digits that read back as the same number. */
static void write_value(double value, FILE *stream)
{
	char text[32] = "";

	for (int digits = DBL_DIG; !isnan(value) && digits <= DBL_DECIMAL_DIG; digits++) {
		snprintf(text, sizeof(text), "%.*g", digits, value);
		if (strtod(text, NULL) == value)
			break;
	}
	fprintf(stream, ",%s", text);
}

static void write_name(const char *name, FILE *stream)
{
	matrix_write_field(name, matrix_name_needs_guard(name), stream);
}

bool matrix_write(const struct matrix *matrix, FILE *stream)
{
	fputs("workload", stream);
	for (size_t column = 0; column < matrix->columns; column++) {
		putc(',', stream);
		write_name(matrix->column_names[column], stream);
	}
	for (size_t feature = 0; feature < matrix->features; feature++) {
		putc(',', stream);
		write_field(MATRIX_FEATURE_PREFIX, matrix->feature_names[feature], stream);
	}
	putc('\n', stream);
	for (size_t row = 0; row < matrix->rows; row++) {
		write_name(matrix->row_names[row], stream);
		for (size_t column = 0; column < matrix->columns; column++)
			write_value(matrix_row(matrix, row)[column], stream);
		for (size_t feature = 0; feature < matrix->features; feature++)
			write_value(matrix_features(matrix, row)[feature], stream);
		putc('\n', stream);
	}
	return !ferror(stream);
}
