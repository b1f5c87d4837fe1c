// SPDX-License-Identifier: MIT
/* Reads and writes the store's rows, each of which is what was learnt about one workload. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/knobs.h"
#include "common/store/statement.h"
#include "common/units.h"

/* Learnt rows beyond these go, verdicts last and otherwise oldest first. Imported ones stay. */
#define ROWS_PER_PROGRAM 32
#define ROWS_PER_USER 2000

/* The order of these in the statements below, which is that of enum feature. */
#define FEATURES "abort_rate, update_rate, read_set, write_set, length_ns"
#define KEY "uid, machine, build, name, learnt_ms, threads, cpus, kpi"
enum {
	KEY_COLUMNS = 8,
	COLUMN_ORIGIN = KEY_COLUMNS,
	COLUMN_FEATURES
};

static sqlite3_stmt *prepare_with_key(struct store *store, const char *text,
				      const struct workload_key *key, const struct row *row)
{
	sqlite3_stmt *statement = statement_for_program(store, text, key);

	sqlite3_bind_int64(statement, 5, key->learnt_ms);
	sqlite3_bind_int64(statement, 6, row->threads);
	sqlite3_bind_int64(statement, 7, row->cpus);
	statement_bind_text(statement, 8, row->kpi);
	return statement;
}

static bool put_workload(struct store *store, const struct workload_key *key, const struct row *row,
			 enum store_mode mode)
{
	sqlite3_stmt *statement =
		prepare_with_key(store,
				 "INSERT OR IGNORE INTO workloads (" KEY ", origin, " FEATURES
				 ", imported)"
				 " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
				 key, row);

	statement_bind_text(statement, 1 + COLUMN_ORIGIN, origin_names[row->origin]);
	/* SQLite stores a NaN as NULL. */
	for (enum feature feature = 0; feature < FEATURE_COUNT; feature++)
		sqlite3_bind_double(statement, 1 + COLUMN_FEATURES + feature,
				    row->features[feature]);
	sqlite3_bind_int(statement, 1 + COLUMN_FEATURES + FEATURE_COUNT, mode != STORE_LEARN);
	return statement_finish(store, statement);
}

static bool put_cell(struct store *store, const struct workload_key *key, const struct row *row,
		     const struct past_cell *cell)
{
	sqlite3_stmt *statement =
		prepare_with_key(store,
				 "INSERT OR IGNORE INTO readings SELECT id, ?9, ?10 FROM workloads"
				 " WHERE (" KEY ") = (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)",
				 key, row);
	char column[KNOBS_TEXT_SIZE];

	statement_bind_text(statement, 9, knobs_column(&cell->knobs, column));
	sqlite3_bind_double(statement, 10, cell->rate);
	return statement_finish(store, statement);
}

static bool make_room(struct store *store, const struct workload_key *key, const struct row *row,
		      bool whole_user)
{
	sqlite3_stmt *statement = prepare_with_key(
		store,
		"DELETE FROM workloads WHERE id IN (SELECT id FROM workloads"
		" WHERE uid = ?1 AND NOT imported AND (?9 OR (machine, build, name) = (?2, ?3, ?4))"
		" ORDER BY learnt_ms = ?5 DESC, origin = 'search' DESC, learnt_ms DESC"
		" LIMIT -1 OFFSET ?10)",
		key, row);

	sqlite3_bind_int(statement, 9, whole_user);
	sqlite3_bind_int(statement, 10, whole_user ? ROWS_PER_USER : ROWS_PER_PROGRAM);
	return statement_finish(store, statement);
}

bool store_put(struct store *store, const struct workload_key *key, const struct row *row,
	       enum store_mode mode)
{
	static const char remove_row[] = "DELETE FROM workloads WHERE (" KEY
					 ") = (?, ?, ?, ?, ?, ?, ?, ?)";

	if (!store_begin(store) ||
	    (mode == STORE_REPLACE &&
	     !statement_finish(store, prepare_with_key(store, remove_row, key, row))) ||
	    !put_workload(store, key, row, mode))
		return false;
	for (size_t index = 0; index < row->count; index++)
		if (!put_cell(store, key, row, &row->cells[index]))
			return false;
	return mode != STORE_LEARN ||
	       (make_room(store, key, row, false) && make_room(store, key, row, true));
}

bool store_forget(struct store *store, uid_t uid, const char *program, int64_t *count)
{
	static const char *const tables[] = { "workloads", "policies", "teams", "loops" };

	*count = 0;
	if (!store_begin(store))
		return false;
	for (size_t index = 0; index < ARRAY_SIZE(tables); index++) {
		sqlite3_stmt *statement;
		char text[128];

		if (!store_has_table(store, tables[index]))
			continue;
		snprintf(text, sizeof(text),
			 "DELETE FROM %s WHERE uid = ?1"
			 " AND (?2 IS NULL OR name = ?2 OR (build = ?2 AND build != ''))",
			 tables[index]);
		statement = statement_prepare(store, text);
		sqlite3_bind_int64(statement, 1, uid);
		statement_bind_text(statement, 2, program);
		if (!statement_finish(store, statement))
			return false;
		*count += sqlite3_changes64(store->database);
	}
	return true;
}

static void copy_text(sqlite3_stmt *statement, int column, char *text, size_t size)
{
	snprintf(text, size, "%s", (const char *)sqlite3_column_text(statement, column) ?: "");
}

static void read_workload(sqlite3_stmt *statement, struct workload_key *key, struct row *row)
{
	char origin[16];

	key->uid = sqlite3_column_int64(statement, 0);
	copy_text(statement, 1, key->machine, sizeof(key->machine));
	copy_text(statement, 2, key->build, sizeof(key->build));
	copy_text(statement, 3, key->name, sizeof(key->name));
	key->learnt_ms = sqlite3_column_int64(statement, 4);
	row->threads = sqlite3_column_int(statement, 5);
	row->cpus = sqlite3_column_int(statement, 6);
	copy_text(statement, 7, row->kpi, sizeof(row->kpi));
	copy_text(statement, COLUMN_ORIGIN, origin, sizeof(origin));
	if (!origin_parse(origin, &row->origin))
		row->origin = ORIGIN_PARTIAL;
	for (enum feature feature = 0; feature < FEATURE_COUNT; feature++)
		row->features[feature] =
			sqlite3_column_type(statement, COLUMN_FEATURES + feature) == SQLITE_NULL ?
				NAN :
				sqlite3_column_double(statement, COLUMN_FEATURES + feature);
	row->own = sqlite3_column_int(statement, COLUMN_FEATURES + FEATURE_COUNT);
}

static bool read_cells(sqlite3_stmt *statement, int64_t workload, struct row *row)
{
	sqlite3_bind_int64(statement, 1, workload);
	while (sqlite3_step(statement) == SQLITE_ROW) {
		double rate = sqlite3_column_double(statement, 1);
		char column[KNOBS_TEXT_SIZE], error[256];
		struct corelend_knobs knobs;

		copy_text(statement, 0, column, sizeof(column));
		if (isnormal(rate) && rate > 0 &&
		    knobs_parse_column(column, &knobs, error, sizeof(error)))
			row_add_cell(row, &knobs, rate);
	}
	return !sqlite3_reset(statement);
}

bool store_visit(struct store *store, const struct store_filter *filter, store_visitor *visit,
		 void *context)
{
	sqlite3_stmt *cells = statement_prepare(
		store, "SELECT configuration, rate FROM readings WHERE workload = ?");
	sqlite3_stmt *workloads = statement_prepare(
		store, "SELECT " KEY ", origin, " FEATURES ","
		       " coalesce(build = ?3 AND (build != '' OR name = ?4), 0) AS own, id"
		       " FROM workloads WHERE uid = ?1 AND (?2 IS NULL OR machine = ?2)"
		       " AND (own OR NOT ?5) AND (NOT ?6 OR cpus = ?6)"
		       " AND (NOT ?7 OR (threads < 2 * ?7 AND ?7 < 2 * threads))"
		       " ORDER BY own DESC, learnt_ms DESC, name, id LIMIT ?8");
	bool sound = cells && workloads, wanted = true;

	sqlite3_bind_int64(workloads, 1, filter->uid);
	statement_bind_text(workloads, 2, filter->machine);
	statement_bind_text(workloads, 3, filter->build);
	statement_bind_text(workloads, 4, filter->name);
	sqlite3_bind_int(workloads, 5, filter->own_only);
	sqlite3_bind_int64(workloads, 6, filter->cpus);
	sqlite3_bind_int64(workloads, 7, filter->threads);
	sqlite3_bind_int64(workloads, 8, filter->limit ? (int64_t)filter->limit : -1);
	while (sound && wanted && sqlite3_step(workloads) == SQLITE_ROW) {
		struct workload_key key;
		struct row row = { 0 };

		read_workload(workloads, &key, &row);
		sound = read_cells(
			cells, sqlite3_column_int64(workloads, COLUMN_FEATURES + FEATURE_COUNT + 1),
			&row);
		if (sound)
			wanted = visit(context, &key, &row);
		else
			free(row.cells);
	}
	sound = (sound && !sqlite3_reset(workloads)) || store_fail(store);
	sqlite3_finalize(cells);
	sqlite3_finalize(workloads);
	return sound;
}
