// SPDX-License-Identifier: MIT
/*
 * Reads and writes what is learnt about programs' own loops. The table is made with its first row,
 * so that a store of any age opens, even read-only.
 */
#include <math.h>

#include "common/store/statement.h"

/* A row is one option of one loop. The oldest beyond these go: some 256 programs of 4 loops. */
#define ROWS_PER_USER "8192"

#define PROGRAM "(uid, machine, build, name) = (?1, ?2, ?3, ?4)"

static const char schema[] =
	"CREATE TABLE IF NOT EXISTS loops ("
	"	uid INTEGER NOT NULL, machine TEXT NOT NULL, build TEXT NOT NULL, name TEXT NOT NULL,"
	"	learnt_ms INTEGER NOT NULL, loop INTEGER NOT NULL, warmup_shift INTEGER NOT NULL,"
	"	option INTEGER NOT NULL, value REAL NOT NULL, visits INTEGER NOT NULL,"
	"	remedies INTEGER NOT NULL, UNIQUE (uid, machine, build, name, loop, option))";

static bool put_loop(struct store *store, const struct workload_key *key,
		     const struct loop_values *loop)
{
	for (unsigned int option = 0; option < LOOP_OPTIONS; option++) {
		const struct q_value *value = &loop->options[option];
		sqlite3_stmt *statement;

		if (!value->visits || !isfinite(value->value))
			continue;
		statement = statement_for_program(
			store,
			"INSERT OR REPLACE INTO loops VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
			key);
		sqlite3_bind_int64(statement, 5, key->learnt_ms);
		sqlite3_bind_int64(statement, 6, loop->key);
		sqlite3_bind_int64(statement, 7, loop->warmup_shift);
		sqlite3_bind_int(statement, 8, option);
		sqlite3_bind_double(statement, 9, value->value);
		sqlite3_bind_int64(statement, 10, value->visits);
		sqlite3_bind_int64(statement, 11, loop->remedies);
		if (!statement_finish(store, statement))
			return false;
	}
	return true;
}

bool store_put_loops(struct store *store, const struct workload_key *key,
		     const struct loop_policy *policy)
{
	static const char make_room[] =
		"DELETE FROM loops WHERE rowid IN (SELECT rowid FROM loops WHERE uid = ?1"
		" ORDER BY learnt_ms DESC LIMIT -1 OFFSET " ROWS_PER_USER ")";
	bool sound = store_begin(store) &&
		     statement_finish(store, statement_prepare(store, schema));

	for (size_t index = 0; sound && index < LOOP_POLICY_LOOPS; index++)
		if (policy->loops[index].key)
			sound = put_loop(store, key, &policy->loops[index]);
	return sound && statement_finish(store, statement_for_program(store, make_room, key));
}

/* Returns NULL if the loop is not in @policy, and that is full. */
static struct loop_values *find_loop(struct loop_policy *policy, uint64_t key)
{
	for (size_t index = 0; index < LOOP_POLICY_LOOPS; index++)
		if (policy->loops[index].key == key || !policy->loops[index].key)
			return &policy->loops[index];
	return NULL;
}

bool store_get_loops(struct store *store, const struct workload_key *key,
		     struct loop_policy *policy)
{
	sqlite3_stmt *statement;

	*policy = (struct loop_policy){ 0 };
	if (!store_has_table(store, "loops"))
		return true;
	statement =
		statement_for_program(store,
				      "SELECT loop, warmup_shift, option, value, visits, remedies"
				      " FROM loops"
				      " WHERE " PROGRAM " AND loop ORDER BY learnt_ms DESC, rowid",
				      key);
	while (sqlite3_step(statement) == SQLITE_ROW) {
		uint64_t loop_key = sqlite3_column_int64(statement, 0);
		uint64_t option = sqlite3_column_int64(statement, 2);
		float value = sqlite3_column_double(statement, 3);
		struct loop_values *loop = find_loop(policy, loop_key);

		if (!loop || option >= LOOP_OPTIONS || !isfinite(value))
			continue;
		if (!loop->key) {
			loop->warmup_shift = sqlite3_column_int64(statement, 1);
			loop->remedies = sqlite3_column_int64(statement, 5);
		}
		loop->key = loop_key;
		loop->options[option] = (struct q_value){ value,
							  sqlite3_column_int64(statement, 4) };
	}
	return statement_close(store, statement);
}

bool store_visit_loops(struct store *store, uid_t uid, store_text_visitor *visit)
{
	return !store_has_table(store, "loops") ||
	       statement_visit_texts(
		       store,
		       "SELECT name, build, printf('loops: %d tried, in %d jobs', count(DISTINCT loop),"
		       " total(visits)) FROM loops WHERE uid = ? GROUP BY machine, build, name"
		       " ORDER BY max(learnt_ms) DESC",
		       uid, visit);
}
