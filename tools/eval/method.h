/* SPDX-License-Identifier: MIT */
/* Ways to choose a workload's next trial, behind one interface. */
#ifndef CORELEND_TOOLS_METHOD_H
#define CORELEND_TOOLS_METHOD_H

#include "tools/eval/learner.h"
#include "tools/eval/normalise.h"

/**
 * struct query - a workload being tuned
 * @speeds: what was read of each column; NaN where untried
 * @excluded: NULL, or true for each column that cannot be tried
 * @features: as in the training rows
 * @noise: the standard deviation of a reading's logarithm
 * @true_best: for the ideal normalisation alone
 * @random: the workload's own stream
 * @last_best: the method's own: the best speed when it was last asked; 0 at first
 * @last_improvement: the method's own: what it then expected to gain
 */
struct query {
	const double *speeds;
	const bool *excluded;
	const double *features;
	double noise, true_best;
	struct random random;
	double last_best, last_improvement;
};

/**
 * struct verdict - a method's advice. The number of columns stands for none
 * @next: the column to try
 * @best: the best of those tried
 * @stop: whether the method's stop rule would end the search here
 */
struct verdict {
	size_t next, best;
	bool stop;
};

/**
 * struct recipe - a method and all its settings. Those after @method are for a learner
 * @method: which
 * @normalisation: of the matrix
 * @parameters: the learner's
 * @features: how many of the best-ranked features extend the matrix
 * @bagged: false to fit one learner to all the rows, which predicts but has no variance
 */
struct recipe {
	const struct method *method;
	enum normalisation normalisation;
	struct hyperparameters parameters;
	size_t features;
	bool bagged;
};

/**
 * struct controller - a way to search
 * @train: returns a model that does not refer to the training rows
 * @advise: says what to try, and what is best so far
 * @predict: NULL, or estimates every column's speed, given one trial at least that did not fail
 * @pivot: NULL, or the column that must be among the known; the number of columns for none
 * @destroy: frees the model
 */
struct controller {
	void *(*train)(const struct recipe *recipe, const struct dataset *training,
		       struct random *random);
	struct verdict (*advise)(const void *model, struct query *query);
	void (*predict)(const void *model, const struct query *query, double *speeds);
	size_t (*pivot)(const void *model);
	void (*destroy)(void *model);
};

extern const struct controller mixture_controller, bagging_controller;
extern const struct controller portfolio_controller, random_controller;

/* Cross-validation has no controller: it stands for the recipe that it picks. */
struct method {
	const char *name;
	const struct controller *controller;
	const struct learner *learner;
};

enum method_index {
	METHOD_MIXTURE,
	METHOD_PORTFOLIO,
	METHOD_RANDOM,
	METHOD_KNN_COSINE,
	METHOD_KNN_EUCLIDEAN,
	METHOD_KNN_PEARSON,
	METHOD_MF,
	METHOD_FM,
	METHOD_CROSS_VALIDATED,
	METHOD_COUNT,
};

extern const struct method methods[METHOD_COUNT];

/* Whether a normalisation and features apply to it. */
static inline bool method_has_learner(const struct method *method)
{
	return method->learner || !method->controller;
}

/* Whether the column is untried, and not excluded. */
bool query_can_try(const struct query *query, size_t column);

/* The tried column that read highest, or @columns. */
size_t query_highest(const struct query *query, size_t columns);

/* The mean of max(X - best, 0), for a normal X. */
double expected_improvement(double mean, double variance, double best);

#endif
