/* SPDX-License-Identifier: MIT */
/* SQL statements, for the store's own files. */
#ifndef CORELEND_COMMON_STORE_STATEMENT_H
#define CORELEND_COMMON_STORE_STATEMENT_H

#include "common/store/store.h"

/* Sets the error from SQLite's, undoes what is not committed, and returns false. */
bool store_fail(struct store *store);

/* Opens a transaction, unless one is open. */
bool store_begin(struct store *store);

/* Returns NULL on failure, which SQLite's calls take and statement_finish() reports. */
sqlite3_stmt *statement_prepare(struct store *store, const char *text);

/* The same, with the key's user, machine, build and name as the first four parameters. */
sqlite3_stmt *statement_for_program(struct store *store, const char *text,
				    const struct workload_key *key);

void statement_bind_text(sqlite3_stmt *statement, int place, const char *text);

/* Runs a statement that returns no rows, and frees it. */
bool statement_finish(struct store *store, sqlite3_stmt *statement);

/* Frees a statement whose rows have been read, and says whether that went well. */
bool statement_close(struct store *store, sqlite3_stmt *statement);

/* Some tables are made only with their first row. */
bool store_has_table(struct store *store, const char *name);

/* Runs a query whose parameter is the user, and whose rows are the visitor's arguments. */
bool statement_visit_texts(struct store *store, const char *query, uid_t uid,
			   store_text_visitor *visit);

#endif
