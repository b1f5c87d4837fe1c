// SPDX-License-Identifier: MIT
#include "common/learn/dispatch/loop_predict.h"

#include <math.h>
#include <sys/param.h>

/* A job is at least so many warm-ups long: while they are on trial, and once they work. */
#define TRIAL_WARMUPS 3
#define STEADY_WARMUPS 12

/* A round is lengthened by up to this factor to be the loop's last. */
#define LAST_ROUND_FACTOR 1.5

/* With no other knowledge, a loop is as likely as not to last as long again. */
static double estimate_confidence(const struct loop_outlook *outlook, uint64_t stretch)
{
	const struct pass_forecast *forecast = &outlook->forecast;
	double by_age = outlook->elapsed_ns /
			(outlook->elapsed_ns + stretch * outlook->iteration_ns);

	if (outlook->left != INT64_MAX)
		return 1;
	if (outlook->done >= forecast->iterations)
		return by_age;
	return forecast->confidence * (outlook->done + 2 * stretch <= forecast->iterations) +
	       (1 - forecast->confidence) * by_age;
}

static struct loop_prediction divide(const struct loop_outlook *outlook, uint64_t job_ns,
				     unsigned int workers)
{
	double least_ns = 0.5 * MIN(outlook->longest_job_ns, LOOP_SHORTEST_JOB);
	double least = fmax(TRIAL_WARMUPS * outlook->warmup, least_ns / outlook->iteration_ns);
	/* What a worker could have run by the time of its snapshot. */
	double lost = fmax(outlook->warmup,
			   outlook->speed * outlook->delay_ns / outlook->iteration_ns);
	double wanted =
		fmax(ceil(job_ns / outlook->iteration_ns),
		     outlook->warmup * (outlook->is_steady ? STEADY_WARMUPS : TRIAL_WARMUPS));

	for (; workers; workers--) {
		/* So that the program and the workers reach the end together. */
		double even = ((double)outlook->left + workers * lost) /
			      (1 + workers * outlook->speed);
		double stretch = floor(even < LAST_ROUND_FACTOR * wanted ? even : wanted);

		if (stretch >= least && stretch < (double)outlook->left)
			return (struct loop_prediction){
				.stretch = stretch,
				.length = fmax(stretch * outlook->speed - lost, 1),
				.workers = workers,
				.confidence = estimate_confidence(outlook, stretch),
			};
	}
	return (struct loop_prediction){ 0 };
}

void loop_predict(const struct loop_outlook *outlook,
		  struct loop_prediction predictions[LOOP_OPTIONS])
{
	const unsigned int workers[LOOP_SPLITS] = { outlook->workers, (outlook->workers + 1) / 2,
						    1 };

	for (unsigned int option = 0; option < LOOP_OPTIONS; option++) {
		uint64_t job_ns = MIN(loop_option_ns(option), outlook->longest_job_ns);

		predictions[option] = divide(outlook, MAX(job_ns, outlook->least_job_ns),
					     workers[option / LOOP_LENGTHS]);
	}
}
