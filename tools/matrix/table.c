// SPDX-License-Identifier: MIT
#include "tools/matrix/table.h"

#include <csv.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* The widest matrix, its names, and as many empty fields again as a spreadsheet may pad it with. */
#define MOST_FIELDS (2 * MATRIX_MOST_COLUMNS + 1)

struct table {
	struct record record;
	record_handler *handler;
	void *context;
	bool failed;
};

bool record_refuse(const struct record *record, const char *format, ...)
{
	int length = snprintf(record->error, MATRIX_ERROR_SIZE, "line %zu: ", record->line);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(record->error + length, MATRIX_ERROR_SIZE - length, format, arguments);
	va_end(arguments);
	return false;
}

const char *record_name(const struct record *record, size_t field)
{
	const char *text = record->fields[field];

	return text + (*text == '\'' && matrix_name_needs_guard(text));
}

static bool add_field(struct record *record, const char *text, size_t size)
{
	if (record->count == MOST_FIELDS)
		return record_refuse(record, "more than %d columns, which is the limit",
				     MATRIX_MOST_COLUMNS);
	record->fields[record->count] = strndup(size ? text : "", size);
	if (!record->fields[record->count])
		return record_refuse(record, "out of memory");
	record->count++;
	record->filled += size > 0;
	return true;
}

static void take_field(void *text, size_t size, void *context)
{
	struct table *table = context;

	table->failed = table->failed || !add_field(&table->record, text, size);
}

static void clear_record(struct record *record)
{
	while (record->count)
		free(record->fields[--record->count]);
	record->filled = 0;
}

static void take_record(int terminator, void *context)
{
	struct table *table = context;

	if (!table->failed && table->record.filled)
		table->failed = !table->handler(&table->record, table->context);
	clear_record(&table->record);
}

/* The first one outside quotes. Later ones may be in a column's name, or be decimal commas. */
static char find_separator(const char *text, size_t size)
{
	bool quoted = false;

	for (const char *end = text + size; text < end; text++) {
		quoted ^= *text == '"';
		if (!quoted && (*text == ',' || *text == ';' || *text == '\t'))
			return *text;
	}
	return ',';
}

/* With its end, which is CR, LF or both. */
static size_t line_length(const char *text, size_t size)
{
	for (size_t index = 0; index < size; index++)
		if (text[index] == '\n' ||
		    (text[index] == '\r' && (index + 1 == size || text[index + 1] != '\n')))
			return index + 1;
	return size;
}

/* libcsv counts no lines, so it gets them one by one. */
static bool feed_lines(struct table *table, struct csv_parser *parser, const char *text,
		       size_t size)
{
	struct record *record = &table->record;
	bool quoted = false;

	for (size_t line = 1, length; size; line++, text += length, size -= length) {
		length = line_length(text, size);
		if (!quoted)
			record->line = line;
		if (memchr(text, 0, length))
			return record_refuse(record,
					     "this is not UTF-8 text: save it as CSV UTF-8");
		if (csv_parse(parser, text, length, take_field, take_record, table) != length &&
		    !table->failed)
			return record_refuse(record, csv_error(parser) == CSV_EPARSE ?
							     "a quote is out of place" :
							     "out of memory");
		if (table->failed)
			return false;
		for (size_t index = 0; index < length; index++)
			quoted ^= text[index] == '"';
	}
	if (csv_fini(parser, take_field, take_record, table))
		return record_refuse(record, "a quote is never closed");
	return !table->failed;
}

static int is_padding(unsigned char character)
{
	return character == ' ';
}

bool table_parse(const char *text, size_t size, record_handler *handler, void *context,
		 char error[MATRIX_ERROR_SIZE])
{
	struct table table = { { .line = 1, .error = error }, handler, context, false };
	size_t mark = strlen(BYTE_ORDER_MARK);
	struct csv_parser parser;
	bool parsed;

	if (size >= mark && !memcmp(text, BYTE_ORDER_MARK, mark)) {
		text += mark;
		size -= mark;
	}
	table.record.separator = find_separator(text, size);
	table.record.fields = calloc(MOST_FIELDS, sizeof(*table.record.fields));
	if (!table.record.fields)
		return record_refuse(&table.record, "out of memory");
	csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI);
	csv_set_delim(&parser, table.record.separator);
	csv_set_space_func(&parser, is_padding);
	/* The buffer grows by this much at a time, which a huge field would make quadratic. */
	csv_set_blk_size(&parser, size / 16 + 128);
	parsed = feed_lines(&table, &parser, text, size);
	csv_free(&parser);
	clear_record(&table.record);
	free(table.record.fields);
	return parsed;
}

/* Returns an errno. Pages of the buffer that the file does not reach are never touched. */
static int read_whole(FILE *stream, char **text, size_t *size)
{
	struct stat status;

	if (!fstat(fileno(stream), &status) && status.st_size > MATRIX_MOST_BYTES)
		return EFBIG;
	*text = malloc(MATRIX_MOST_BYTES + 1);
	if (!*text)
		return ENOMEM;
	*size = fread(*text, 1, MATRIX_MOST_BYTES + 1, stream);
	if (ferror(stream))
		return errno;
	return *size > MATRIX_MOST_BYTES ? EFBIG : 0;
}

bool table_load(const char *path, record_handler *handler, void *context,
		char error[MATRIX_ERROR_SIZE])
{
	FILE *stream = strcmp(path, "-") ? fopen(path, "re") : stdin;
	char cause[MATRIX_ERROR_SIZE], *text = NULL;
	size_t size = 0;
	int failure = stream ? read_whole(stream, &text, &size) : errno;
	bool loaded = false;

	if (failure == EFBIG)
		snprintf(cause, sizeof(cause), "larger than %d MiB, which is the limit",
			 MATRIX_MOST_BYTES >> 20);
	else if (failure)
		snprintf(cause, sizeof(cause), "%s", strerror(failure));
	else
		loaded = table_parse(text, size, handler, context, cause);
	if (!loaded)
		snprintf(error, MATRIX_ERROR_SIZE, "%.200s: %.300s", path, cause);
	if (stream && stream != stdin)
		fclose(stream);
	free(text);
	return loaded;
}
