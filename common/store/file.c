// SPDX-License-Identifier: MIT
/*
 * Opens the store's file, and makes sure that it is one.
 *
 * It keeps SQLite's rollback journal. A write-ahead log would spare each commit an fsync, but is
 * unsafe in a home directory that several machines mount, as on a cluster.
 */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/store/statement.h"

#define APPLICATION_ID 1668050532 /* "clnd" */
#define FORMAT_VERSION 1

#define TEXT(number) #number
#define TEXT_OF(macro) TEXT(macro)

/* clang-format off */
static const char schema[] =
	"BEGIN IMMEDIATE;"
	"CREATE TABLE IF NOT EXISTS workloads ("
	"	id INTEGER PRIMARY KEY,"
	"	uid INTEGER NOT NULL, machine TEXT NOT NULL, build TEXT NOT NULL, name TEXT NOT NULL,"
	"	learnt_ms INTEGER NOT NULL, threads INTEGER NOT NULL, cpus INTEGER NOT NULL,"
	"	kpi TEXT NOT NULL, origin TEXT NOT NULL, imported INTEGER NOT NULL,"
	"	abort_rate REAL, update_rate REAL, read_set REAL, write_set REAL, length_ns REAL,"
	"	UNIQUE (uid, machine, build, name, learnt_ms, threads, cpus, kpi));"
	"CREATE TABLE IF NOT EXISTS readings ("
	"	workload INTEGER NOT NULL REFERENCES workloads ON DELETE CASCADE,"
	"	configuration TEXT NOT NULL, rate REAL NOT NULL,"
	"	PRIMARY KEY (workload, configuration)) WITHOUT ROWID;"
	"CREATE TABLE IF NOT EXISTS policies ("
	"	id INTEGER PRIMARY KEY,"
	"	uid INTEGER NOT NULL, machine TEXT NOT NULL, build TEXT NOT NULL, name TEXT NOT NULL,"
	"	learnt_ms INTEGER NOT NULL, layout TEXT NOT NULL);"
	"CREATE TABLE IF NOT EXISTS option_values ("
	"	policy INTEGER NOT NULL REFERENCES policies ON DELETE CASCADE,"
	"	state INTEGER NOT NULL, option INTEGER NOT NULL,"
	"	value REAL NOT NULL, visits INTEGER NOT NULL,"
	"	PRIMARY KEY (policy, state, option)) WITHOUT ROWID;"
	"PRAGMA application_id = " TEXT_OF(APPLICATION_ID) ";"
	"PRAGMA user_version = " TEXT_OF(FORMAT_VERSION) ";"
	"COMMIT;";
/* clang-format on */

bool store_user_path(char path[PATH_MAX])
{
	const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");

	if (state && *state == '/')
		return snprintf(path, PATH_MAX, "%s/corelend/store.db", state) < PATH_MAX;
	return home && *home == '/' &&
	       snprintf(path, PATH_MAX, "%s/.local/state/corelend/store.db", home) < PATH_MAX;
}

static bool refuse(struct store *store, const char *why)
{
	snprintf(store->error, sizeof(store->error), "%s %s", store->path, why);
	return false;
}

bool store_fail(struct store *store)
{
	int code = sqlite3_errcode(store->database);

	if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
		refuse(store, "is damaged and was left as it is: move it away to start afresh");
	else
		snprintf(store->error, sizeof(store->error), "%s cannot be used: %s", store->path,
			 sqlite3_errmsg(store->database));
	if (store->database && !sqlite3_get_autocommit(store->database))
		sqlite3_exec(store->database, "ROLLBACK", NULL, NULL, NULL);
	return false;
}

/* What programs a user runs is the user's own business, hence the modes. */
int store_make_directories(char *path)
{
	int error = 0;

	for (char *slash = path; !error && (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		if (access(path, F_OK) && mkdir(path, 0700) && errno != EEXIST)
			error = -errno;
	}
	return error;
}

int store_try_writing(const char *path)
{
	int file, error;

	/* Closing a descriptor of the store itself would drop SQLite's locks. */
	if (faccessat(AT_FDCWD, path, W_OK, AT_EACCESS))
		return -errno;
	file = open(dirname(strdupa(path)), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
	if (file < 0)
		return errno == EOPNOTSUPP ? 0 : -errno;
	error = write(file, "", 1) < 0 ? -errno : 0;
	close(file);
	return error;
}

static bool create_file(struct store *store)
{
	int error = store_make_directories(store->path);
	int file = error ? -1 : open(store->path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	if (file < 0) {
		snprintf(store->error, sizeof(store->error), "%s cannot be written: %s",
			 store->path, strerror(error ? -error : errno));
		return false;
	}
	close(file);
	return true;
}

/* Reads all of the file before anything is written to it. Sets *@blank if it has nothing yet. */
static bool examine(struct store *store, bool *blank)
{
	static const char query[] =
		"SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema),"
		" (SELECT quick_check = 'ok' FROM pragma_quick_check)"
		" FROM pragma_application_id, pragma_user_version";
	sqlite3_stmt *statement = NULL;
	bool sound = false;

	if (sqlite3_prepare_v2(store->database, query, -1, &statement, NULL) ||
	    sqlite3_step(statement) != SQLITE_ROW) {
		store_fail(store);
	} else {
		int application = sqlite3_column_int(statement, 0);
		int version = sqlite3_column_int(statement, 1);

		*blank = !application && !version && !sqlite3_column_int(statement, 2);
		if (!*blank && application != APPLICATION_ID)
			refuse(store,
			       "is another program's database and was left as it is: move it away");
		else if (version > FORMAT_VERSION)
			refuse(store,
			       "is from a newer corelend and was left as it is: upgrade, or move it away");
		else if (!sqlite3_column_int(statement, 3))
			refuse(store,
			       "is damaged and was left as it is: move it away to start afresh");
		else
			sound = true;
	}
	sqlite3_finalize(statement);
	return sound;
}

static bool open_database(struct store *store, const char *name, int busy_timeout_ms)
{
	bool blank = false;

	if (sqlite3_open_v2(name, &store->database, SQLITE_OPEN_READWRITE, NULL) ||
	    sqlite3_busy_timeout(store->database, busy_timeout_ms) ||
	    sqlite3_exec(store->database, "PRAGMA foreign_keys = ON", NULL, NULL, NULL))
		return store_fail(store);
	if (!examine(store, &blank))
		return false;
	return !blank || !sqlite3_exec(store->database, schema, NULL, NULL, NULL) ||
	       store_fail(store);
}

bool store_open(struct store *store, const char *path, bool create, int busy_timeout_ms)
{
	bool missing = !path || (access(path, F_OK) && errno == ENOENT);
	bool in_memory = !path || (missing && !create);

	*store = (struct store){ 0 };
	snprintf(store->path, sizeof(store->path), "%s", path ?: "the store in memory");
	if ((in_memory || !missing || create_file(store)) &&
	    open_database(store, in_memory ? ":memory:" : path, busy_timeout_ms))
		return true;
	store_close(store);
	return false;
}

void store_close(struct store *store)
{
	sqlite3_close(store->database);
	store->database = NULL;
}
