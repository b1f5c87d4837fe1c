/* SPDX-License-Identifier: MIT */
/* Which program each workload is a run of. */
#ifndef CORELEND_TOOLS_FAMILIES_H
#define CORELEND_TOOLS_FAMILIES_H

#include "tools/matrix/matrix.h"

/**
 * struct families - a family for each row of a matrix
 * @count: how many families have a row
 * @names: theirs
 * @of_row: an index into @names
 */
struct families {
	size_t count;
	char **names;
	size_t *of_row;
};

/* Reads lines of a workload and its family. Destroy @families whether it succeeds or not. */
bool families_load(struct families *families, const char *path, const struct matrix *matrix,
		   char error[MATRIX_ERROR_SIZE]);
void families_destroy(struct families *families);

#endif
