/* SPDX-License-Identifier: MIT */
/* The parts of corelend eval, some of which corelend suggest shares. */
#ifndef CORELEND_COMMAND_EVAL_EVAL_H
#define CORELEND_COMMAND_EVAL_EVAL_H

#include <jansson.h>

#include "tools/eval/study.h"

#define MOST_LISTED MOST_CHECKPOINTS

/* An option's values: numbers, or indexes of names. */
struct value_list {
	size_t count;
	double values[MOST_LISTED];
};

/**
 * struct eval_request - the command line. There is a study for each combination of the lists
 * @path: of the matrix
 * @families_path: or NULL
 * @held_out: NULL, or names of families between commas
 * @methods: indexes
 * @normalisations: indexes
 * @features: counts
 * @sparsities: shares
 * @noises: shares
 * @study: what they have in common
 * @rank_features: rank the features instead
 * @as_json: the output's form
 * @as_svg: the same
 */
struct eval_request {
	const char *path, *families_path;
	char *held_out;
	struct value_list methods, normalisations, features, sparsities, noises;
	struct study study;
	bool rank_features, as_json, as_svg;
};

/* Returns as parse_options() does. */
int eval_parse_options(struct eval_request *request, int argc, char **argv);

/* Complains if it returns false. */
bool has_informative_rows(const struct dataset *dataset, size_t least, const char *path);

/* The same. Columns are sorted, so that their order in the file never changes a result. */
bool load_sorted_matrix(struct matrix *matrix, const char *path);

/* Null for NULL. A name that is not UTF-8 has '?' for each byte beyond ASCII. */
json_t *name_to_json(const char *name);

/* One element of the report's "results". */
json_t *eval_result_to_json(const struct study *study, const struct outcome *outcome);

/* The settings that tell results apart. Each is a key, and a heading. */
#define EVAL_SETTING_COUNT 6
extern const char *const eval_settings[EVAL_SETTING_COUNT];

/* A result's setting as text, in @text or not; "-" if it does not apply. */
#define EVAL_TEXT_SIZE 48
const char *eval_setting_text(const json_t *result, size_t setting, char text[EVAL_TEXT_SIZE]);

void eval_print_table(const json_t *report);
void eval_print_plot(const json_t *report);

#endif
