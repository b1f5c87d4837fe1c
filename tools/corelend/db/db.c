// SPDX-License-Identifier: MIT
/* corelend db: what has been learnt. */
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "common/knobs.h"
#include "common/spelling.h"
#include "common/units.h"
#include "tools/corelend/commands.h"
#include "tools/corelend/db/store_matrix.h"
#include "tools/corelend/db/store_options.h"
#include "tools/corelend/util/options.h"

static const char usage[] =
	"Usage: corelend db [list]             show the best configuration of each row\n"
	"       corelend db export [FILE]      write the rows as CSV\n"
	"       corelend db import FILE...     add rows from CSV, replacing any with the same key\n"
	"       corelend db merge FILE...      add only the rows and results that are missing\n"
	"       corelend db forget PROGRAM...  delete a program's rows, by its name or build ID\n"
	"       corelend db forget --all       delete all rows\n"
	"\n"
	"Manages the store, where corelend keeps the results of earlier runs. A row holds the\n"
	"measured speed of one workload under each configuration that was tried.\n"
	"\n"
	"  --json           list every result and feature, in a stable form for scripts\n" STORE_OPTIONS_USAGE
	"\n"
	"Example: corelend db export | ssh other corelend db merge -\n";

struct request {
	struct store_options store_options;
	struct store store;
	uid_t uid;
	bool as_json, all;
	char **operands;
	int operand_count;
};

static bool visit_all(struct request *request, store_visitor *visit, void *context)
{
	if (store_visit(&request->store, &(struct store_filter){ .uid = request->uid }, visit,
			context))
		return true;
	complain("%s", request->store.error);
	return false;
}

static size_t listed;

static bool print_row(void *context, const struct workload_key *key, struct row *row)
{
	double untuned = row_rate(row, &(struct corelend_knobs){ 0 });
	char when[32] = "-", gain[16] = "-", best[KNOBS_TEXT_SIZE] = "-";
	const struct past_cell *cell = row_fastest(row);
	time_t seconds = key->learnt_ms / 1000;
	struct tm local;

	if (!listed++)
		printf("%-16s %-8s %-9s %7s %4s %5s %-10s %-16s %6s  %s\n", "PROGRAM", "BUILD",
		       "MACHINE", "THREADS", "CPUS", "CELLS", "ORIGIN", "LEARNT", "GAIN", "BEST");
	/* A row that was imported with no time has only a sequence number there. */
	if (key->learnt_ms >= MATRIX_MOST_ROWS && localtime_r(&seconds, &local))
		strftime(when, sizeof(when), "%F %R", &local);
	if (cell)
		row_name_cell(row, cell, best);
	if (cell && untuned)
		snprintf(gain, sizeof(gain), "%.2fx", cell->rate / untuned);
	printf("%-16s %-8.8s %-9s %7u %4u %5zu %-10s %-16s %6s  %s\n", key->name,
	       key->build[0] ? key->build : "-", key->machine, row->threads, row->cpus, row->count,
	       origin_names[row->origin], when, gain, best);
	free(row->cells);
	return true;
}

static bool append_row_json(void *array, const struct workload_key *key, struct row *row)
{
	json_array_append_new(array, row_to_json(key, row));
	free(row->cells);
	return true;
}

static void print_policy(const char *name, const char *build, int64_t choices)
{
	printf("%-16s %-8.8s a dispatch policy, learnt from %" PRId64 " choices\n", name,
	       *build ? build : "-", choices);
	listed++;
}

static void print_text(const char *name, const char *build, const char *text)
{
	printf("%-16s %-8.8s %s\n", name, *build ? build : "-", text);
	listed++;
}

static bool list(struct request *request)
{
	json_t *rows = json_array();
	bool ok = request->as_json ? visit_all(request, append_row_json, rows) :
				     visit_all(request, print_row, NULL);

	if (ok && !request->as_json &&
	    !(store_visit_policies(&request->store, request->uid, print_policy) &&
	      store_visit_teams(&request->store, request->uid, print_text) &&
	      store_visit_loops(&request->store, request->uid, print_text))) {
		complain("%s", request->store.error);
		ok = false;
	}
	if (ok && request->as_json)
		print_json(rows);
	else if (ok && !listed)
		puts("Nothing has been learnt yet. Each run that is tuned adds a row.");
	json_decref(rows);
	return ok;
}

static bool export_row(void *matrix, const struct workload_key *key, struct row *row)
{
	if (!matrix_add_store_row(matrix, key, row)) {
		complain("out of memory");
		exit(EXIT_FAILURE);
	}
	free(row->cells);
	return true;
}

static bool write_file(const struct request *request, const struct matrix *matrix, const char *path)
{
	struct stat target, store;
	FILE *file;

	if (!stat(path, &target) && !stat(request->store.path, &store) &&
	    target.st_dev == store.st_dev && target.st_ino == store.st_ino) {
		complain("%s is the store itself: export to another file", path);
		return false;
	}
	file = fopen(path, "we");
	if (file) {
		bool written = matrix_write(matrix, file);

		if (!fclose(file) && written)
			return true;
	}
	complain("cannot write %s: %m", path);
	return false;
}

static bool export(struct request *request)
{
	const char *path = request->operand_count ? request->operands[0] : "-";
	struct matrix matrix = { 0 };
	bool ok = visit_all(request, export_row, &matrix);

	matrix_sort_columns(&matrix);
	if (ok)
		ok = strcmp(path, "-") ? write_file(request, &matrix, path) :
					 matrix_write(&matrix, stdout);
	matrix_destroy(&matrix);
	return ok;
}

static bool commit(struct request *request, int64_t count, const char *verb)
{
	if (!store_commit(&request->store)) {
		complain("%s", request->store.error);
		return false;
	}
	printf("%s %" PRId64 " row%s\n", verb, count, count == 1 ? "" : "s");
	return true;
}

/* All of the files or none, since nothing is committed before the last is in. */
static bool import_files(struct request *request, enum store_mode mode, const char *verb)
{
	int64_t count = 0;

	for (int index = 0; index < request->operand_count; index++) {
		const char *path = request->operands[index];
		char error[MATRIX_ERROR_SIZE];
		struct matrix matrix;
		bool ok = matrix_load(&matrix, path, error);

		if (!ok)
			complain("%s", error);
		ok = ok && store_import_matrix(&request->store, request->uid, &matrix, path, mode);
		count += matrix.rows;
		matrix_destroy(&matrix);
		if (!ok)
			return false;
	}
	return commit(request, count, verb);
}

static bool import(struct request *request)
{
	return import_files(request, STORE_REPLACE, "Imported");
}

static bool merge(struct request *request)
{
	return import_files(request, STORE_MERGE, "Merged");
}

static bool forget(struct request *request)
{
	int64_t total = 0, count;

	for (int index = 0; index < (request->all ? 1 : request->operand_count); index++) {
		const char *program = request->all ? NULL : request->operands[index];

		if (!store_forget(&request->store, request->uid, program, &count)) {
			complain("%s", request->store.error);
			return false;
		}
		if (program && !count) {
			complain(
				"the store has no program named '%s': corelend db list shows the names",
				program);
			return false;
		}
		total += count;
	}
	return commit(request, total, "Forgot");
}

static const struct action {
	const char *name;
	bool (*run)(struct request *request);
	int fewest_operands, most_operands;
	bool creates;
} actions[] = {
	{ "list", list, 0, 0, false },		 { "export", export, 0, 1, false },
	{ "import", import, 1, INT_MAX, true },	 { "merge", merge, 1, INT_MAX, true },
	{ "forget", forget, 1, INT_MAX, false },
};

static const struct action *find_action(const char *name, const struct request *request)
{
	struct spelling spelling = { .typed = name };

	for (const struct action *action = actions; action < actions + ARRAY_SIZE(actions);
	     action++) {
		int given = request->operand_count + request->all;

		spelling_consider(&spelling, action->name);
		if (strcmp(name, action->name))
			continue;
		if (given >= action->fewest_operands && given <= action->most_operands &&
		    (!request->all || (action->run == forget && given == 1)))
			return action;
		complain("db %s has too %s arguments: see corelend db --help", name,
			 given < action->fewest_operands ? "few" : "many");
		return NULL;
	}
	complain("db has no action '%s'%s: use list, export, import, merge or forget", name,
		 spelling.question);
	return NULL;
}

static bool handle_option(void *context, int option, const char *name, char *text)
{
	struct request *request = context;

	request->as_json |= option == 'j';
	request->all |= option == 'a';
	store_options_handle(&request->store_options, option, text);
	return true;
}

int command_db(int argc, char **argv)
{
	static const struct option options[] = {
		STORE_OPTIONS,
		{ "json", no_argument, NULL, 'j' },
		{ "all", no_argument, NULL, 'a' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	static const struct command_syntax syntax = { usage, options, NULL, handle_option };
	struct request request = { 0 };
	int status = parse_options(argc, argv, &syntax, &request);
	const struct action *action;
	const char *name;
	bool succeeded;

	if (status != OPTIONS_ACCEPTED)
		return status;
	name = optind < argc ? argv[optind++] : "list";
	request.operands = argv + optind;
	request.operand_count = argc - optind;
	action = find_action(name, &request);
	if (!action)
		return EXIT_USAGE;
	if (!store_options_open(&request.store_options, action->creates, &request.store,
				&request.uid))
		return EXIT_FAILURE;
	succeeded = action->run(&request);
	store_close(&request.store);
	return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
