// SPDX-License-Identifier: MIT
/* The agent's mixture and stop rule, on rows that were measured and not modelled. */
#include <math.h>
#include <stdlib.h>

#include "tools/eval/method.h"
#include "tools/eval/train.h"

static void *train(const struct recipe *recipe, const struct dataset *training,
		   struct random *random)
{
	struct mixture *mixture = allocate(1, sizeof(struct mixture));

	mixture_train(mixture, training);
	return mixture;
}

/* The caller frees them. */
static struct reading *list_readings(const struct query *query, size_t columns, size_t *count)
{
	struct reading *readings = allocate(columns, sizeof(struct reading));

	*count = 0;
	for (size_t column = 0; column < columns; column++)
		if (!isnan(query->speeds[column]))
			readings[(*count)++] = (struct reading){ column, log(query->speeds[column]),
								 query->noise * query->noise };
	return readings;
}

static struct verdict advise(const void *model, struct query *query)
{
	const struct mixture *mixture = model;
	size_t count;
	struct reading *readings = list_readings(query, mixture->columns, &count);
	struct advice advice;

	require_memory(mixture_advise(mixture, readings, count, query->excluded, &advice));
	free(readings);
	return (struct verdict){ advice.next, advice.best, mixture_should_stop(&advice, count) };
}

static void predict(const void *model, const struct query *query, double *speeds)
{
	const struct mixture *mixture = model;
	size_t count;
	struct reading *readings = list_readings(query, mixture->columns, &count);

	require_memory(mixture_predict(mixture, readings, count, MIXTURE_VOTERS, speeds));
	for (size_t column = 0; column < mixture->columns; column++)
		speeds[column] = exp(speeds[column]);
	free(readings);
}

static void destroy(void *model)
{
	mixture_destroy(model);
	free(model);
}

const struct controller mixture_controller = { train, advise, predict, NULL, destroy };
