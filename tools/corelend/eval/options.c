// SPDX-License-Identifier: MIT
/* The command line of corelend eval. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tools/corelend/commands.h"
#include "tools/corelend/eval/eval.h"
#include "tools/corelend/util/options.h"

/* ProteusTM's protocol, and its KNN's setting. */
#define DEFAULT_TRAINING_SHARE 0.3
#define DEFAULT_REPEATS 10
#define DEFAULT_NEIGHBOURS 2

/* What cross-validation favours among the factorisations on the ProteusTM matrices. */
#define DEFAULT_FACTORS 6
#define DEFAULT_REGULARISATION 1.0

#define MOST_REPEATS 10000

static const char usage[] =
	"Usage: corelend eval [OPTION]... MATRIX.csv\n"
	"\n"
	"Compares tuning methods on a matrix of results, which has a row for each workload and\n"
	"a column for each configuration. Each method trains on some rows and tunes the others.\n"
	"Prints the mean distance from the optimum (MDFO) and the mean error of the predictions\n"
	"(MAPE), both in percent. A LIST is comma-separated, and every combination of the lists\n"
	"is evaluated. Defaults are in brackets.\n"
	"\n"
	"  --method LIST         mixture (corelend's own), portfolio, random, cross-validated,\n"
	"                        or one of ProteusTM's learners: knn-cosine, knn-euclidean,\n"
	"                        knn-pearson, mf, fm [mixture,portfolio,knn-euclidean]\n"
	"  --trials LIST         give a score after this many trials [2,3,5,10]\n"
	"  --minimize            lower values are better, as with run times\n"
	"  --sparsity LIST       remove this percentage of the training results [0]\n"
	"  --noise LIST          add this percentage of noise to each measurement [0]\n"
	"  --training PERCENT    train on this many of the rows, chosen at random [30]\n"
	"  --families FILE       instead, test on each family of workloads and train on the\n"
	"                        others; FILE has lines of the form workload,family\n"
	"  --hold-out LIST       report these families separately, or all of them with \"each\"\n"
	"  --passive             choose the trials at random, then take the best prediction\n"
	"  --stop                let each method end its search early\n"
	"  --repeats N           repeat the evaluation N times [10, or 1 with --families]\n"
	"  --seed N              the seed for random choices [1]\n"
	"  --rank-features       only rank the matrix's feature:NAME columns\n"
	"  --json, --svg         print JSON, or a plot, instead of the table\n"
	"\n"
	"For ProteusTM's learners:\n"
	"  --normalisation LIST  none, max, ideal, distillation, sparse-distillation, box-cox\n"
	"                        [sparse-distillation]\n"
	"  --features LIST       also use this many of the matrix's best features [0]\n"
	"  --neighbours N        the number of neighbours for knn [2]\n"
	"  --factors N           the number of factors for mf and fm [6]\n"
	"  --regularisation X    the regularisation weight for mf and fm [1]\n"
	"\n"
	"Example: corelend eval --method mixture,portfolio --sparsity 0,70 --svg m.csv >plot.svg\n";

typedef bool value_parser(const char *option, const char *text, double *value);

static bool parse_count(const char *option, const char *text, double *value)
{
	size_t number;
	bool parsed = parse_whole(option, text, !strcmp(option, "trials"), MATRIX_MOST_COLUMNS,
				  &number);

	*value = number;
	return parsed;
}

static bool parse_name(const char *option, const char *text, double *value)
{
	const char *method_names[METHOD_COUNT];
	size_t choice;
	bool parsed;

	for (size_t index = 0; index < METHOD_COUNT; index++)
		method_names[index] = methods[index].name;
	if (!strcmp(option, "method"))
		parsed = parse_choice(option, text, method_names, METHOD_COUNT, &choice);
	else
		parsed = parse_choice(option, text, normalisation_names, NORMALISATION_COUNT,
				      &choice);
	*value = choice;
	return parsed;
}

static bool parse_list(const char *option, char *text, value_parser *parse, struct value_list *list)
{
	for (list->count = 0; text; list->count++) {
		if (list->count == MOST_LISTED) {
			complain("--%s takes %d values at most", option, MOST_LISTED);
			return false;
		}
		if (!parse(option, strsep(&text, ","), &list->values[list->count]))
			return false;
	}
	return true;
}

static bool parse_checkpoints(const char *option, char *text, struct rules *rules)
{
	struct value_list list;

	if (!parse_list(option, text, parse_count, &list))
		return false;
	sort_numbers(list.values, list.count);
	rules->checkpoint_count = 0;
	for (size_t index = 0; index < list.count; index++)
		if (!index || list.values[index] != list.values[index - 1])
			rules->checkpoints[rules->checkpoint_count++] = list.values[index];
	return true;
}

static bool parse_penalty(const char *option, const char *text, double *penalty)
{
	char *end;

	*penalty = strtod(text, &end);
	if (!*end && isnormal(*penalty) && *penalty > 0)
		return true;
	complain("--%s takes a positive number, not '%s'", option, text);
	return false;
}

static bool take_value(struct eval_request *request, int option, const char *name, char *text)
{
	struct study *study = &request->study;
	struct hyperparameters *parameters = &study->recipe.parameters;
	size_t seed;

	switch (option) {
	case 'm':
		return parse_list(name, text, parse_name, &request->methods);
	case 'n':
		return parse_list(name, text, parse_name, &request->normalisations);
	case 'x':
		return parse_list(name, text, parse_count, &request->features);
	case 's':
		return parse_list(name, text, parse_percentage, &request->sparsities);
	case 'e':
		return parse_list(name, text, parse_percentage, &request->noises);
	case 't':
		return parse_checkpoints(name, text, &study->rules);
	case 'p':
		return parse_percentage(name, text, &study->training_share);
	case 'r':
		return parse_whole(name, text, 1, MOST_REPEATS, &study->repeats);
	case 'k':
		return parse_whole(name, text, 1, MATRIX_MOST_ROWS, &parameters->neighbours);
	case 'd':
		return parse_whole(name, text, 1, MOST_FACTORS, &parameters->factors);
	case 'l':
		return parse_penalty(name, text, &parameters->regularisation);
	case 'f':
		request->families_path = text;
		return true;
	case 'o':
		request->held_out = text;
		return true;
	default:
		if (!parse_whole(name, text, 0, UINT32_MAX, &seed))
			return false;
		study->seed = seed;
		return true;
	}
}

static bool handle_option(void *context, int option, const char *name, char *text)
{
	struct eval_request *request = context;

	request->study.rules.minimize |= option == 'M';
	request->study.rules.passive |= option == 'P';
	request->study.rules.stop |= option == 'S';
	request->rank_features |= option == 'R';
	request->as_json |= option == 'J';
	request->as_svg |= option == 'V';
	return !text || take_value(request, option, name, text);
}

static const char *find_conflict(const struct eval_request *request, int arguments)
{
	if (arguments != 1)
		return "eval takes one matrix";
	if (request->as_svg && (request->as_json || request->rank_features))
		return "--svg cannot be used with --json or --rank-features";
	if (request->held_out && !request->families_path)
		return "--hold-out needs --families";
	if (request->study.rules.passive && request->study.rules.stop)
		return "--stop cannot be used with --passive, which has no search to stop";
	if (!request->study.training_share)
		return "--training must be above 0";
	return NULL;
}

static const struct option options[] = {
	{ "method", required_argument, NULL, 'm' },
	{ "normalisation", required_argument, NULL, 'n' },
	{ "features", required_argument, NULL, 'x' },
	{ "sparsity", required_argument, NULL, 's' },
	{ "noise", required_argument, NULL, 'e' },
	{ "trials", required_argument, NULL, 't' },
	{ "training", required_argument, NULL, 'p' },
	{ "repeats", required_argument, NULL, 'r' },
	{ "neighbours", required_argument, NULL, 'k' },
	{ "factors", required_argument, NULL, 'd' },
	{ "regularisation", required_argument, NULL, 'l' },
	{ "families", required_argument, NULL, 'f' },
	{ "hold-out", required_argument, NULL, 'o' },
	{ "seed", required_argument, NULL, 'z' },
	{ "minimize", no_argument, NULL, 'M' },
	{ "passive", no_argument, NULL, 'P' },
	{ "stop", no_argument, NULL, 'S' },
	{ "rank-features", no_argument, NULL, 'R' },
	{ "json", no_argument, NULL, 'J' },
	{ "svg", no_argument, NULL, 'V' },
	{ "help", no_argument, NULL, 'h' },
	{ 0 },
};

static const struct eval_request defaults = {
	.methods = { 3, { METHOD_MIXTURE, METHOD_PORTFOLIO, METHOD_KNN_EUCLIDEAN } },
	.normalisations = { 1, { NORMALISE_SPARSE_DISTILLATION } },
	.features.count = 1,
	.sparsities.count = 1,
	.noises.count = 1,
	.study.recipe.parameters = { DEFAULT_NEIGHBOURS, DEFAULT_FACTORS, DEFAULT_REGULARISATION },
	.study.rules = { .checkpoints = { 2, 3, 5, 10 }, .checkpoint_count = 4 },
	.study.training_share = DEFAULT_TRAINING_SHARE,
	.study.seed = 1,
};

int eval_parse_options(struct eval_request *request, int argc, char **argv)
{
	struct study *study = &request->study;
	static const struct command_syntax syntax = { usage, options, NULL, handle_option };
	const char *conflict;
	int status;

	*request = defaults;
	status = parse_options(argc, argv, &syntax, request);
	if (status != OPTIONS_ACCEPTED)
		return status;
	conflict = find_conflict(request, argc - optind);
	request->path = argv[optind];
	study->recipe.bagged = !study->rules.passive;
	study->repeats = study->repeats ?: request->families_path ? 1 : DEFAULT_REPEATS;
	return conflict ? complain_of_usage(argv[0], conflict) : OPTIONS_ACCEPTED;
}
