// SPDX-License-Identifier: MIT
/* corelend suggest: the next configuration to try, for workloads that are tuned by hand. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tools/corelend/commands.h"
#include "tools/corelend/eval/eval.h"
#include "tools/corelend/util/options.h"
#include "tools/eval/names.h"

static const char usage[] =
	"Usage: corelend suggest --train KNOWN.csv [--minimize] [--noise PERCENT] [--json]\n"
	"                        NEW.csv\n"
	"\n"
	"Helps you tune workloads by hand. For each row of NEW.csv, prints the configuration\n"
	"to try next and the best one so far, as CSV: workload,next,best. Measure that\n"
	"configuration, put the result in NEW.csv and run the command again.\n"
	"\n"
	"Both files start with a line of column names. Each other line has a workload's name\n"
	"and its result under each configuration. An empty cell has not been tried, and 0 or\n"
	"\"failed\" means that the run failed.\n"
	"\n"
	"  --train KNOWN.csv  earlier results of other workloads, with the same configurations\n"
	"  --minimize         lower values are better, as with run times\n"
	"  --noise PERCENT    how much a measurement varies. \"best\" is then the configuration\n"
	"                     most likely to be best, which may not be the one that measured best\n"
	"  --json             print JSON\n"
	"\n"
	"Example: corelend suggest --train known.csv --minimize new.csv\n";

struct request {
	const char *known_path, *new_path;
	bool minimize, as_json;
	double noise;
};

/* Returns a column that only @one has, or NULL. */
static const char *unmatched_column(const struct matrix *one, const struct matrix *other)
{
	for (size_t column = 0; column < one->columns; column++)
		if (matrix_find(other->column_names, other->columns, one->column_names[column]) ==
		    other->columns)
			return one->column_names[column];
	return NULL;
}

static bool columns_match(const struct request *request, const struct matrix *known,
			  const struct matrix *new)
{
	const char *extra = unmatched_column(new, known), *absent = unmatched_column(known, new);

	if (extra || absent)
		complain("%s has no column '%s', which %s has",
			 extra ? request->known_path : request->new_path, extra ?: absent,
			 extra ? request->new_path : request->known_path);
	return !extra && !absent;
}

/* Scripts match names as they are, so only one that a spreadsheet would run is guarded. */
static void print_name(const char *name, char end)
{
	bool signed_call = (*name == '+' || *name == '-') && strpbrk(name, "(|!");

	matrix_write_field(name, *name == '=' || *name == '@' || signed_call, stdout);
	putchar(end);
}

static void print_verdict(const struct matrix *new, size_t row, struct verdict verdict,
			  json_t *list)
{
	const char *next = verdict.next < new->columns ? new->column_names[verdict.next] : NULL;
	const char *best = NULL;

	if (verdict.best < new->columns && matrix_row(new, row)[verdict.best] != MATRIX_FAILED)
		best = new->column_names[verdict.best];
	if (list) {
		json_array_append_new(list, json_pack("{s:o, s:o, s:o, s:b}", "workload",
						      name_to_json(new->row_names[row]), "next",
						      name_to_json(next), "best",
						      name_to_json(best), "settled", verdict.stop));
		return;
	}
	print_name(new->row_names[row], ',');
	print_name(next ?: "", ',');
	print_name(best ?: "", '\n');
}

static void advise_rows(const struct request *request, const struct dataset *training,
			const struct matrix *new)
{
	struct dataset queries = dataset_from_matrix(new, request->minimize);
	void *model = mixture_controller.train(NULL, training, NULL);
	json_t *list = request->as_json ? json_array() : NULL;

	if (!list)
		puts("workload,next,best");
	for (size_t row = 0; row < new->rows; row++) {
		struct query query = { .speeds = dataset_row(&queries, row),
				       .noise = request->noise };

		print_verdict(new, row, mixture_controller.advise(model, &query), list);
	}
	if (list)
		print_json(list);
	json_decref(list);
	mixture_controller.destroy(model);
	dataset_destroy(&queries);
}

static bool suggest(const struct request *request, const struct matrix *known,
		    const struct matrix *new)
{
	struct dataset training = dataset_from_matrix(known, request->minimize);
	bool usable = has_informative_rows(&training, 1, request->known_path);

	if (usable) {
		double *resemblance = names_similarity(known->column_names, known->columns);

		training.resemblance = resemblance;
		advise_rows(request, &training, new);
		free(resemblance);
	}
	dataset_destroy(&training);
	return usable;
}

static bool handle_option(void *context, int option, const char *name, char *text)
{
	struct request *request = context;

	if (option == 't')
		request->known_path = text;
	request->minimize |= option == 'm';
	request->as_json |= option == 'j';
	return option != 'n' || parse_percentage(name, text, &request->noise);
}

int command_suggest(int argc, char **argv)
{
	static const struct option options[] = {
		{ "train", required_argument, NULL, 't' }, { "minimize", no_argument, NULL, 'm' },
		{ "noise", required_argument, NULL, 'n' }, { "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },	   { 0 },
	};
	static const struct command_syntax syntax = { usage, options, NULL, handle_option };
	struct matrix known = { 0 }, new = { 0 };
	struct request request = { 0 };
	int status = parse_options(argc, argv, &syntax, &request);
	bool done;

	if (status != OPTIONS_ACCEPTED)
		return status;
	if (!request.known_path || optind != argc - 1)
		return complain_of_usage(argv[0],
					 "suggest takes --train KNOWN.csv and one NEW.csv");
	request.new_path = argv[optind];
	done = load_sorted_matrix(&known, request.known_path) &&
	       load_sorted_matrix(&new, request.new_path) &&
	       columns_match(&request, &known, &new) && suggest(&request, &known, &new);
	matrix_destroy(&known);
	matrix_destroy(&new);
	return done ? EXIT_SUCCESS : EXIT_FAILURE;
}
