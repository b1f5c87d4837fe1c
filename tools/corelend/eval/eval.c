// SPDX-License-Identifier: MIT
/* corelend eval: how well each method tunes the workloads of a measured matrix. */
#include "tools/corelend/eval/eval.h"

#include <stdlib.h>
#include <string.h>

#include "tools/corelend/commands.h"
#include "tools/corelend/util/options.h"
#include "tools/eval/features.h"
#include "tools/eval/names.h"

struct evaluation {
	struct eval_request request;
	struct matrix matrix;
	struct dataset dataset;
	struct families families;
	size_t *held_out, held_out_count;
};

bool load_sorted_matrix(struct matrix *matrix, const char *path)
{
	char error[MATRIX_ERROR_SIZE];

	if (!matrix_load(matrix, path, error)) {
		complain("%s", error);
		return false;
	}
	require_memory(matrix_sort_columns(matrix));
	return true;
}

bool has_informative_rows(const struct dataset *dataset, size_t least, const char *path)
{
	size_t count = 0;

	for (size_t row = 0; row < dataset->rows; row++)
		count += dataset_row_is_informative(dataset, row);
	if (count < least)
		complain(
			"%s: too few workloads: it needs %zu with at least two results each, not all of them failures",
			path, least);
	return count >= least;
}

static bool choose_families(struct evaluation *evaluation)
{
	struct eval_request *request = &evaluation->request;
	struct families *families = &evaluation->families;
	char error[MATRIX_ERROR_SIZE], *names = request->held_out;
	bool each = names && !strcmp(names, "each");

	if (request->families_path) {
		if (!families_load(families, request->families_path, &evaluation->matrix, error)) {
			complain("%s", error);
			return false;
		}
		if (families->count < 2) {
			complain("%s: there is only one family, so none is left to train on",
				 request->families_path);
			return false;
		}
		request->study.families = families;
	}
	evaluation->held_out = allocate(families->count + strlen(names ?: "") + 1, sizeof(size_t));
	if (!names)
		evaluation->held_out[evaluation->held_out_count++] = EVERY_FAMILY;
	for (size_t family = 0; each && family < families->count; family++)
		evaluation->held_out[evaluation->held_out_count++] = family;
	while (names && !each) {
		const char *name = strsep(&names, ",");
		size_t family = matrix_find(families->names, families->count, name);

		if (family == families->count) {
			complain("%s: no workload belongs to the family '%s'",
				 request->families_path, name);
			return false;
		}
		evaluation->held_out[evaluation->held_out_count++] = family;
	}
	return true;
}

static bool has_features(const struct evaluation *evaluation)
{
	const struct eval_request *request = &evaluation->request;
	size_t wanted = request->rank_features;

	for (size_t index = 0; index < request->features.count; index++)
		if (request->features.values[index] > wanted)
			wanted = request->features.values[index];
	if (wanted > evaluation->matrix.features)
		complain("%s has %zu columns named " MATRIX_FEATURE_PREFIX
			 "NAME, but these options need %zu",
			 request->path, evaluation->matrix.features, wanted);
	return wanted <= evaluation->matrix.features;
}

static void rank_features(const struct evaluation *evaluation)
{
	struct feature_rank *ranks = features_rank(&evaluation->dataset);
	json_t *list = json_array();

	if (!evaluation->request.as_json)
		puts("correlation  information gain  feature");
	for (size_t place = 0; place < evaluation->dataset.features; place++) {
		const struct feature_rank *rank = &ranks[place];
		const char *name = evaluation->matrix.feature_names[rank->feature];

		json_array_append_new(list,
				      json_pack("{s:o, s:f, s:f}", "feature", name_to_json(name),
						"correlation", rank->correlation,
						"information_gain", rank->information_gain));
		if (!evaluation->request.as_json)
			printf("%11.3f  %16.3f  %s\n", rank->correlation, rank->information_gain,
			       name);
	}
	if (evaluation->request.as_json)
		print_json(list);
	json_decref(list);
	free(ranks);
}

/* Takes one digit off a combination's number. */
static size_t take_digit(size_t *combination, size_t base)
{
	size_t digit = *combination % base;

	*combination /= base;
	return digit;
}

static double take_value(size_t *combination, const struct value_list *list)
{
	return list->values[take_digit(combination, list->count)];
}

static void study_method(const struct evaluation *evaluation, const struct method *method,
			 json_t *results)
{
	const struct eval_request *request = &evaluation->request;
	size_t count = evaluation->held_out_count * request->noises.count *
		       request->sparsities.count;
	struct study study = request->study;

	if (method_has_learner(method))
		count *= request->features.count * request->normalisations.count;
	study.recipe.method = method;
	for (size_t number = 0; number < count; number++) {
		size_t combination = number;
		struct outcome outcome;

		study.held_out =
			evaluation->held_out[take_digit(&combination, evaluation->held_out_count)];
		study.rules.noise = take_value(&combination, &request->noises);
		study.sparsity = take_value(&combination, &request->sparsities);
		study.recipe.features = take_value(&combination, &request->features);
		study.recipe.normalisation = take_value(&combination, &request->normalisations);
		outcome = study_run(&study, &evaluation->dataset);
		json_array_append_new(results, eval_result_to_json(&study, &outcome));
	}
}

static void evaluate(struct evaluation *evaluation)
{
	const struct eval_request *request = &evaluation->request;
	const struct matrix *matrix = &evaluation->matrix;
	const struct study *study = &request->study;
	double *resemblance = names_similarity(matrix->column_names, matrix->columns);
	json_t *results = json_array(), *report;

	evaluation->dataset.resemblance = resemblance;
	for (size_t index = 0; index < request->methods.count; index++)
		study_method(evaluation, &methods[(size_t)request->methods.values[index]], results);
	report = json_pack("{s:I, s:I, s:b, s:b, s:b, s:o, s:I, s:I, s:o}", "rows",
			   (json_int_t)matrix->rows, "columns", (json_int_t)matrix->columns,
			   "minimize", study->rules.minimize, "passive", study->rules.passive,
			   "stop", study->rules.stop, "training",
			   study->families ? json_null() : json_real(100 * study->training_share),
			   "repeats", (json_int_t)study->repeats, "seed", (json_int_t)study->seed,
			   "results", results);
	require_memory(report);
	if (request->as_json)
		print_json(report);
	else if (request->as_svg)
		eval_print_plot(report);
	else
		eval_print_table(report);
	json_decref(report);
	free(resemblance);
}

int command_eval(int argc, char **argv)
{
	struct evaluation evaluation = { 0 };
	struct eval_request *request = &evaluation.request;
	int status = eval_parse_options(request, argc, argv);
	bool ready;

	if (status != OPTIONS_ACCEPTED)
		return status;
	if (!load_sorted_matrix(&evaluation.matrix, request->path))
		return EXIT_FAILURE;
	evaluation.dataset = dataset_from_matrix(&evaluation.matrix, request->study.rules.minimize);
	ready = has_informative_rows(&evaluation.dataset, 2, request->path) &&
		has_features(&evaluation) && choose_families(&evaluation);
	if (ready && request->rank_features)
		rank_features(&evaluation);
	else if (ready)
		evaluate(&evaluation);
	free(evaluation.held_out);
	families_destroy(&evaluation.families);
	dataset_destroy(&evaluation.dataset);
	matrix_destroy(&evaluation.matrix);
	return ready ? EXIT_SUCCESS : EXIT_FAILURE;
}
