// SPDX-License-Identifier: MIT
/* Reads and writes the store's dispatch policies. */
#include <math.h>
#include <stdio.h>

#include "common/store/statement.h"

/* Each rebuild of a program is another program, so the oldest policies beyond this go. */
#define POLICIES_PER_USER "256"

#define PROGRAM "(uid, machine, build) = (?1, ?2, ?3) AND (build != '' OR name = ?4)"

/*
 * A state's number means something only under the levels that it was made from. A policy of another
 * layout is passed over, until the program's next one replaces it.
 */
static sqlite3_stmt *prepare_with_layout(struct store *store, const char *text,
					 const struct workload_key *key)
{
	sqlite3_stmt *statement = statement_for_program(store, text, key);
	char layout[32];

	snprintf(layout, sizeof(layout), "%dx%dx%dx%d:%d", CORELEND_FREE_LEVELS,
		 CORELEND_SIZE_LEVELS, CORELEND_CONFIDENCE_LEVELS, CORELEND_RECORD_LEVELS,
		 CORELEND_OPTION_COUNT);
	statement_bind_text(statement, 5, layout);
	sqlite3_bind_int64(statement, 6, key->learnt_ms);
	return statement;
}

static bool put_value(struct store *store, int64_t policy, unsigned int state, unsigned int option,
		      const struct q_value *value)
{
	sqlite3_stmt *statement =
		statement_prepare(store, "INSERT INTO option_values VALUES (?, ?, ?, ?, ?)");

	sqlite3_bind_int64(statement, 1, policy);
	sqlite3_bind_int(statement, 2, state);
	sqlite3_bind_int(statement, 3, option);
	sqlite3_bind_double(statement, 4, value->value);
	sqlite3_bind_int64(statement, 5, value->visits);
	return statement_finish(store, statement);
}

bool store_put_policy(struct store *store, const struct workload_key *key,
		      const struct q_table *table)
{
	static const char make_room[] =
		"DELETE FROM policies WHERE (" PROGRAM ") OR id IN"
		" (SELECT id FROM policies WHERE uid = ?1 ORDER BY learnt_ms DESC"
		" LIMIT -1 OFFSET " POLICIES_PER_USER " - 1)";
	static const char insert[] =
		"INSERT INTO policies (uid, machine, build, name, layout, learnt_ms)"
		" VALUES (?, ?, ?, ?, ?, ?)";
	int64_t policy;

	if (!store_begin(store) ||
	    !statement_finish(store, prepare_with_layout(store, make_room, key)) ||
	    !statement_finish(store, prepare_with_layout(store, insert, key)))
		return false;
	policy = sqlite3_last_insert_rowid(store->database);
	for (unsigned int state = 0; state < CORELEND_STATES; state++)
		for (unsigned int option = 0; option < CORELEND_OPTION_COUNT; option++)
			if (table->values[state][option].visits &&
			    !put_value(store, policy, state, option, &table->values[state][option]))
				return false;
	return true;
}

bool store_get_policy(struct store *store, const struct workload_key *key, struct q_table *table)
{
	sqlite3_stmt *statement = prepare_with_layout(
		store,
		"SELECT state, option, value, visits FROM policies JOIN option_values ON policy = id"
		" WHERE " PROGRAM " AND layout = ?5",
		key);

	while (sqlite3_step(statement) == SQLITE_ROW) {
		uint64_t state = sqlite3_column_int64(statement, 0);
		uint64_t option = sqlite3_column_int64(statement, 1);
		float value = sqlite3_column_double(statement, 2);

		if (state < CORELEND_STATES && option < CORELEND_OPTION_COUNT && isfinite(value))
			table->values[state][option] =
				(struct q_value){ value, sqlite3_column_int64(statement, 3) };
	}
	return statement_close(store, statement);
}

bool store_visit_policies(struct store *store, uid_t uid,
			  void (*visit)(const char *name, const char *build, int64_t choices))
{
	sqlite3_stmt *statement = statement_prepare(
		store,
		"SELECT name, build, total(visits) FROM policies JOIN option_values ON policy = id"
		" WHERE uid = ? GROUP BY id ORDER BY learnt_ms DESC");

	sqlite3_bind_int64(statement, 1, uid);
	while (sqlite3_step(statement) == SQLITE_ROW)
		visit((const char *)sqlite3_column_text(statement, 0) ?: "",
		      (const char *)sqlite3_column_text(statement, 1) ?: "",
		      sqlite3_column_int64(statement, 2));
	return statement_close(store, statement);
}
