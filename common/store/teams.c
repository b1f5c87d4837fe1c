// SPDX-License-Identifier: MIT
/*
 * The sizes of OpenMP teams into the store and out of it. Their table is made with its first row,
 * so that a store of any age opens, even read-only, and needs no migration.
 */
#include <math.h>

#include "common/store/statement.h"

/* Each rebuild of a program is another program, so the oldest beyond this go. */
#define PROGRAMS_PER_USER "256"

#define PROGRAM "(uid, machine, build, cpus) = (?1, ?2, ?3, ?5) AND (build != '' OR name = ?4)"

/* The row that holds the width. No site has this key. */
#define ALL_SITES 0

static const char schema[] =
	"CREATE TABLE IF NOT EXISTS teams ("
	"	uid INTEGER NOT NULL, machine TEXT NOT NULL, build TEXT NOT NULL, name TEXT NOT NULL,"
	"	cpus INTEGER NOT NULL, learnt_ms INTEGER NOT NULL,"
	"	site INTEGER NOT NULL, threads INTEGER NOT NULL, region_ns REAL NOT NULL)";

static const char lookup[] =
	"CREATE INDEX IF NOT EXISTS teams_by_program ON teams (uid, machine, build)";

static sqlite3_stmt *prepare_with_cpus(struct store *store, const char *text,
				       const struct workload_key *key, unsigned int cpus)
{
	sqlite3_stmt *statement = statement_for_program(store, text, key);

	sqlite3_bind_int64(statement, 5, cpus);
	sqlite3_bind_int64(statement, 6, key->learnt_ms);
	return statement;
}

static bool put_site(struct store *store, const struct workload_key *key, unsigned int cpus,
		     uint32_t site, unsigned int threads, double region_ns)
{
	sqlite3_stmt *statement = prepare_with_cpus(
		store, "INSERT INTO teams VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", key, cpus);

	sqlite3_bind_int64(statement, 7, site);
	sqlite3_bind_int64(statement, 8, threads);
	sqlite3_bind_double(statement, 9, region_ns);
	return statement_finish(store, statement);
}

bool store_put_teams(struct store *store, const struct workload_key *key, unsigned int cpus,
		     const struct team_model *model)
{
	static const char make_room[] =
		"DELETE FROM teams WHERE (" PROGRAM ") OR (uid = ?1 AND learnt_ms <="
		" (SELECT learnt_ms FROM teams WHERE uid = ?1 AND site = 0 ORDER BY learnt_ms DESC"
		" LIMIT 1 OFFSET " PROGRAMS_PER_USER " - 1))";
	bool sound = store_begin(store) &&
		     statement_finish(store, statement_prepare(store, schema)) &&
		     statement_finish(store, statement_prepare(store, lookup)) &&
		     statement_finish(store, prepare_with_cpus(store, make_room, key, cpus)) &&
		     put_site(store, key, cpus, ALL_SITES, model->width, 0);

	for (size_t index = 0; sound && index < model->count; index++) {
		const struct team_verdict *verdict = &model->verdicts[index];

		sound = put_site(store, key, cpus, verdict->key, verdict->serial,
				 verdict->region_ns);
	}
	return sound;
}

bool store_get_teams(struct store *store, const struct workload_key *key, unsigned int cpus,
		     struct team_model *model)
{
	sqlite3_stmt *statement;

	*model = (struct team_model){ 0 };
	if (!store_has_table(store, "teams"))
		return true;
	statement = prepare_with_cpus(store,
				      "SELECT site, threads, region_ns FROM teams WHERE " PROGRAM
				      " ORDER BY rowid",
				      key, cpus);
	while (sqlite3_step(statement) == SQLITE_ROW) {
		uint32_t site = sqlite3_column_int64(statement, 0);
		uint64_t threads = sqlite3_column_int64(statement, 1);
		double region_ns = sqlite3_column_double(statement, 2);

		if (site == ALL_SITES)
			model->width = threads > 1 && threads <= cpus ? threads : 0;
		else if (model->count < TEAM_SIZE_VERDICTS && isfinite(region_ns))
			model->verdicts[model->count++] = (struct team_verdict){ site, threads == 1,
										 region_ns };
	}
	return statement_close(store, statement);
}

bool store_visit_teams(struct store *store, uid_t uid, store_text_visitor *visit)
{
	return !store_has_table(store, "teams") ||
	       statement_visit_texts(
		       store,
		       "SELECT name, build, printf('OpenMP on %d CPUs: teams of up to %d;"
		       " %d of %d regions tried run serially', cpus, coalesce(max(nullif(threads * (site = 0), 0)), cpus),"
		       " sum(site AND threads), count(*) - 1) FROM teams WHERE uid = ?"
		       " GROUP BY learnt_ms, machine, build, name, cpus ORDER BY learnt_ms DESC",
		       uid, visit);
}
