/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_TOOLS_IMPUTE_H
#define CORELEND_TOOLS_IMPUTE_H

#include <stddef.h>

/**
 * impute() - fill in the missing cells of a matrix
 * @cells: rows x columns, by row; each NaN is replaced. Every row has one number at least, and may
 *	   have an offset of its own
 * @variances: rows x columns of zeros; receives the doubt about each cell that was filled in
 * @rows: how many
 * @columns: how many
 * @similarity: NULL, or columns x columns: a first guess at the correlations
 */
void impute(double *cells, double *variances, size_t rows, size_t columns,
	    const double *similarity);

#endif
