/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_TOOLS_NAMES_H
#define CORELEND_TOOLS_NAMES_H

#include <stddef.h>

/**
 * names_similarity() - how alike configurations are, going by names such as backend=tl2:threads=4
 * @names: one for each column
 * @columns: how many
 *
 * Return: columns x columns, positive semidefinite, with ones on the diagonal, for the caller to
 * free; or NULL unless every name has that form.
 */
double *names_similarity(char *const *names, size_t columns);

#endif
