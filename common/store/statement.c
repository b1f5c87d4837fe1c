// SPDX-License-Identifier: MIT
#include "common/store/statement.h"

sqlite3_stmt *statement_prepare(struct store *store, const char *text)
{
	sqlite3_stmt *statement = NULL;

	sqlite3_prepare_v2(store->database, text, -1, &statement, NULL);
	return statement;
}

sqlite3_stmt *statement_for_program(struct store *store, const char *text,
				    const struct workload_key *key)
{
	sqlite3_stmt *statement = statement_prepare(store, text);

	sqlite3_bind_int64(statement, 1, key->uid);
	statement_bind_text(statement, 2, key->machine);
	statement_bind_text(statement, 3, key->build);
	statement_bind_text(statement, 4, key->name);
	return statement;
}

void statement_bind_text(sqlite3_stmt *statement, int place, const char *text)
{
	sqlite3_bind_text(statement, place, text, -1, SQLITE_TRANSIENT);
}

bool statement_close(struct store *store, sqlite3_stmt *statement)
{
	return (statement && !sqlite3_finalize(statement)) || store_fail(store);
}

bool statement_finish(struct store *store, sqlite3_stmt *statement)
{
	int result = sqlite3_step(statement);

	return statement_close(store, statement) && (result == SQLITE_DONE || store_fail(store));
}

bool store_has_table(struct store *store, const char *name)
{
	return !sqlite3_table_column_metadata(store->database, NULL, name, NULL, NULL, NULL, NULL,
					      NULL, NULL);
}

bool statement_visit_texts(struct store *store, const char *query, uid_t uid,
			   store_text_visitor *visit)
{
	sqlite3_stmt *statement = statement_prepare(store, query);

	sqlite3_bind_int64(statement, 1, uid);
	while (sqlite3_step(statement) == SQLITE_ROW)
		visit((const char *)sqlite3_column_text(statement, 0) ?: "",
		      (const char *)sqlite3_column_text(statement, 1) ?: "",
		      (const char *)sqlite3_column_text(statement, 2) ?: "");
	return statement_close(store, statement);
}

bool store_begin(struct store *store)
{
	return !sqlite3_get_autocommit(store->database) ||
	       statement_finish(store, statement_prepare(store, "BEGIN IMMEDIATE"));
}

bool store_commit(struct store *store)
{
	return sqlite3_get_autocommit(store->database) ||
	       statement_finish(store, statement_prepare(store, "COMMIT"));
}
