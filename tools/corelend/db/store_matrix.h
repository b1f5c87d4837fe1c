/* SPDX-License-Identifier: MIT */
/*
 * The store's rows in the forms that commands read and print. In a matrix, a row's name is its key:
 *
 *	tree:build=5f3a:machine=1x4x8:threads=8:cpus=8:kpi=runs:origin=search:learnt=1798714800000
 */
#ifndef CORELEND_COMMAND_DB_STORE_MATRIX_H
#define CORELEND_COMMAND_DB_STORE_MATRIX_H

#include <jansson.h>

#include "common/knobs.h"
#include "common/store/store.h"
#include "tools/matrix/matrix.h"

const struct past_cell *row_fastest(const struct row *row);

/* A cell's knobs, less those of transactions if the workload had none. Returns @text. */
const char *row_name_cell(const struct row *row, const struct past_cell *cell,
			  char text[KNOBS_TEXT_SIZE]);

json_t *row_to_json(const struct workload_key *key, const struct row *row);

/* Returns false when out of memory. */
bool matrix_add_store_row(struct matrix *matrix, const struct workload_key *key,
			  const struct row *row);

/* Puts every row of @matrix, read from @path, into @store. Returns false after complaining. */
bool store_import_matrix(struct store *store, uid_t uid, const struct matrix *matrix,
			 const char *path, enum store_mode mode);

#endif
