/* SPDX-License-Identifier: MIT */
/* Delimited text as people save it, handed over one record at a time. */
#ifndef CORELEND_TOOLS_TABLE_H
#define CORELEND_TOOLS_TABLE_H

#include "tools/matrix/matrix.h"

/**
 * struct record - a line that is not blank
 * @line: where it begins, from 1
 * @separator: the file's: a comma, a semicolon or a tab
 * @count: how many fields it has
 * @filled: how many of those are not empty
 * @fields: unquoted and trimmed
 * @error: where record_refuse() writes
 */
struct record {
	size_t line;
	char separator;
	size_t count, filled;
	char **fields;
	char *error;
};

/* Returns false, by way of record_refuse(), to end the reading. */
typedef bool record_handler(const struct record *record, void *context);

/* Sets the error to the record's line and this cause, and returns false. */
__attribute__((format(printf, 2, 3))) bool record_refuse(const struct record *record,
							 const char *format, ...);

/* The field as a name: without the apostrophe that kept it text in a spreadsheet. */
const char *record_name(const struct record *record, size_t field);

bool table_parse(const char *text, size_t size, record_handler *handler, void *context,
		 char error[MATRIX_ERROR_SIZE]);

/* Reads a file, or standard input for "-". @error begins with the path. */
bool table_load(const char *path, record_handler *handler, void *context,
		char error[MATRIX_ERROR_SIZE]);

#endif
