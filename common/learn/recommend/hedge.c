// SPDX-License-Identifier: MIT
/*
 * Cross-validation of the hedge. A few dozen rows say little about which candidate is best, so the
 * winner does not take all. Each is weighted by how many standard errors it is behind, and by its
 * distance from a cautious one, and the result is their weighted geometric mean.
 */
#include "common/learn/recommend/hedge.h"

#include <math.h>
#include <stdlib.h>

/* Each candidate is this many times the last, from LEAST_HEDGE to mostly the portfolio. */
#define HEDGE_STEP 8.0

/* Without evidence, the last candidate is the one that is least likely to fall behind. */
#define CAUTIOUS_CANDIDATE (HEDGE_CANDIDATES - 1)

/* A standard error of loss counts against a candidate as much as this many steps from that one. */
#define STEPS_PER_ERROR 3.0

/* The loss is summed over these trials. Before them, the readings have had almost no say. */
#define FIRST_SCORED_TRIAL 3
#define LAST_SCORED_TRIAL 10

static bool replay_search(const struct mixture *mixture, const double *ratings,
			  const bool *unmeasured, double *loss)
{
	struct reading readings[LAST_SCORED_TRIAL];
	double best = LOWEST_RATING, reached = LOWEST_RATING;
	struct advice advice;

	for (size_t column = 0; column < mixture->columns; column++)
		if (!unmeasured || !unmeasured[column])
			best = fmax(best, ratings[column]);
	*loss = 0;
	/* While the best is untried, there is a column left to advise. */
	for (size_t count = 0; count < LAST_SCORED_TRIAL && reached < best; count++) {
		if (!mixture_advise(mixture, readings, count, unmeasured, &advice))
			return false;
		readings[count] = (struct reading){ advice.next, ratings[advice.next], 0 };
		reached = fmax(reached, ratings[advice.next]);
		if (count + 1 >= FIRST_SCORED_TRIAL)
			*loss += 1 - exp(reached - best);
	}
	return true;
}

bool hedge_score(struct hedge_scores *scores, const struct mixture *mixture, const double *ratings,
		 const bool *unmeasured)
{
	double losses[HEDGE_CANDIDATES], mean = 0;
	struct mixture candidate = *mixture;

	for (int index = 0; index < HEDGE_CANDIDATES; index++) {
		candidate.hedge = LEAST_HEDGE * pow(HEDGE_STEP, index);
		if (!replay_search(&candidate, ratings, unmeasured, &losses[index]))
			return false;
		mean += losses[index] / HEDGE_CANDIDATES;
	}
	for (int index = 0; index < HEDGE_CANDIDATES; index++) {
		scores->losses[index] += losses[index];
		scores->variance += pow(losses[index] - mean, 2) / (HEDGE_CANDIDATES - 1);
	}
	scores->rows++;
	return true;
}

double hedge_choose(const struct hedge_scores *scores)
{
	/* Not zero, even if every search went the same way. */
	double error = sqrt(scores->variance) + 1e-9;
	double least = INFINITY, total = 0, steps = 0;

	for (int index = 0; index < HEDGE_CANDIDATES; index++)
		least = fmin(least, scores->losses[index]);
	for (int index = 0; index < HEDGE_CANDIDATES; index++) {
		double weight = exp(-STEPS_PER_ERROR * (scores->losses[index] - least) / error -
				    abs(index - CAUTIOUS_CANDIDATE));

		total += weight;
		steps += weight * index;
	}
	return LEAST_HEDGE * pow(HEDGE_STEP, steps / total);
}
