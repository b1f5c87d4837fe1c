// SPDX-License-Identifier: MIT
#include "tools/eval/method.h"

#include <math.h>

const struct method methods[METHOD_COUNT] = {
	[METHOD_MIXTURE] = { "mixture", &mixture_controller, NULL },
	[METHOD_PORTFOLIO] = { "portfolio", &portfolio_controller, NULL },
	[METHOD_RANDOM] = { "random", &random_controller, NULL },
	[METHOD_KNN_COSINE] = { "knn-cosine", &bagging_controller, &knn_cosine },
	[METHOD_KNN_EUCLIDEAN] = { "knn-euclidean", &bagging_controller, &knn_euclidean },
	[METHOD_KNN_PEARSON] = { "knn-pearson", &bagging_controller, &knn_pearson },
	[METHOD_MF] = { "mf", &bagging_controller, &matrix_factorisation },
	[METHOD_FM] = { "fm", &bagging_controller, &factorisation_machine },
	[METHOD_CROSS_VALIDATED] = { "cross-validated", NULL, NULL },
};

bool query_can_try(const struct query *query, size_t column)
{
	return isnan(query->speeds[column]) && !(query->excluded && query->excluded[column]);
}

size_t query_highest(const struct query *query, size_t columns)
{
	size_t best = columns;

	for (size_t column = 0; column < columns; column++)
		if (query->speeds[column] > (best < columns ? query->speeds[best] : -1))
			best = column;
	return best;
}
