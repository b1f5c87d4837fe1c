/* SPDX-License-Identifier: MIT */
/* What has been learnt, in one SQLite file. Documentation/store.md gives the format. */
#ifndef CORELEND_COMMON_STORE_STORE_H
#define CORELEND_COMMON_STORE_STORE_H

#include <limits.h>
#include <sqlite3.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/learn/dispatch/loop_policy.h"
#include "common/learn/openmp/team_size.h"
#include "common/learn/recommend/row.h"

#define STORE_SYSTEM_PATH "/var/lib/corelend/store.db"

/* After a failure, @error is a line that names the file and the cause. */
struct store {
	sqlite3 *database;
	char path[PATH_MAX];
	char error[PATH_MAX + 256];
};

/**
 * struct workload_key - whose a row is
 * @uid: the user, whose rows never reach another
 * @machine: the machine's shape, as in "1x4x8": packages, cores and CPUs
 * @build: the program's build ID in hexadecimal, or "" if it has none and @name must do
 * @name: the program's name
 * @learnt_ms: when, since 1970; tells apart the rows of one program
 */
struct workload_key {
	uid_t uid;
	char machine[32];
	char build[2 * CORELEND_BUILD_ID_SIZE + 1];
	char name[256];
	int64_t learnt_ms;
};

/* Any member that is NULL or 0 selects everything, except @uid. */
struct store_filter {
	uid_t uid;
	const char *machine;
	const char *build, *name; /* marks rows as own, and with @own_only selects them */
	bool own_only;
	unsigned int cpus;
	unsigned int threads; /* within a factor of two */
	unsigned int limit; /* the newest so many, own rows first */
};

/* What becomes of a row that the store has already, and whether a row may ever be dropped. */
enum store_mode {
	STORE_LEARN, /* a new row, which makes room for itself among other learnt ones */
	STORE_REPLACE,
	STORE_MERGE, /* only the cells that it lacks */
};

typedef bool store_visitor(void *context, const struct workload_key *key, struct row *row);

/* The file for the user's own agents. False if the user has no home. */
bool store_user_path(char path[PATH_MAX]);

/* Makes the directories above @path. Returns 0, or the negative errno of the first that fails. */
int store_make_directories(char *path);

/* Returns a negative errno if the file, or a journal beside it, could not be written now. */
int store_try_writing(const char *path);

/*
 * A file that is damaged, foreign or newer is left as it is, and refused. With @create false, a
 * missing file opens as an empty store; so does a @path of NULL. What is put in those is lost.
 */
bool store_open(struct store *store, const char *path, bool create, int busy_timeout_ms);
void store_close(struct store *store);

/* Says that changes are on their way, until the descriptor that it returns is closed; or -1. */
int store_flush_lock(const char *path);
void store_await_flush(const char *path);

/* Changes take effect for others, all or none, at store_commit(). A failure undoes them all. */
bool store_put(struct store *store, const struct workload_key *key, const struct row *row,
	       enum store_mode mode);
bool store_commit(struct store *store);

/*
 * Forgets the user's rows, policies, teams and loops of the program with this name or build ID, or
 * all of them for NULL.
 */
bool store_forget(struct store *store, uid_t uid, const char *program, int64_t *count);

/* The visitor takes over each row's cells, and stops the walk by returning false. */
bool store_visit(struct store *store, const struct store_filter *filter, store_visitor *visit,
		 void *context);

/*
 * A program has one dispatch policy. Getting sets the values that were learnt, and leaves the rest.
 */
bool store_put_policy(struct store *store, const struct workload_key *key,
		      const struct q_table *table);
bool store_get_policy(struct store *store, const struct workload_key *key, struct q_table *table);

/*
 * The visitor gets each program that has a policy, newest first, and how many choices that rests
 * on.
 */
bool store_visit_policies(struct store *store, uid_t uid,
			  void (*visit)(const char *name, const char *build, int64_t choices));

/* A program has one model of its teams for each number of CPUs that it has been allowed. */
bool store_put_teams(struct store *store, const struct workload_key *key, unsigned int cpus,
		     const struct team_model *model);
bool store_get_teams(struct store *store, const struct workload_key *key, unsigned int cpus,
		     struct team_model *model);

/*
 * Putting adds to a program's loops, and replaces the values that it has again. Getting gives the
 * newest loops that fit.
 */
bool store_put_loops(struct store *store, const struct workload_key *key,
		     const struct loop_policy *policy);
bool store_get_loops(struct store *store, const struct workload_key *key,
		     struct loop_policy *policy);

/* The visitor gets each model of teams, or each program's loops, in words, newest first. */
typedef void store_text_visitor(const char *name, const char *build, const char *text);
bool store_visit_teams(struct store *store, uid_t uid, store_text_visitor *visit);
bool store_visit_loops(struct store *store, uid_t uid, store_text_visitor *visit);

#endif
