/* SPDX-License-Identifier: MIT */
/* The ways in which the next round of a loop could be divided between the program and workers. */
#ifndef CORELEND_COMMON_LEARN_DISPATCH_LOOP_PREDICT_H
#define CORELEND_COMMON_LEARN_DISPATCH_LOOP_PREDICT_H

#include "common/learn/dispatch/pass_predictor.h"
#include "common/units.h"

/* An option is a length of job and a split. Lengths double; splits use all workers, half or one. */
#define LOOP_LENGTHS 8
#define LOOP_SPLITS 3
#define LOOP_OPTIONS (LOOP_SPLITS * LOOP_LENGTHS)

#define LOOP_WORKERS 64

/* The first length. A commit costs the program a good part of it. */
#define LOOP_SHORTEST_JOB MILLISECOND

/**
 * struct loop_outlook - what is known when a round is planned
 * @iteration_ns: the program's time for one
 * @speed: a worker's, as a part of the program's
 * @delay_ns: from the start of a round until a worker has run its warm-up, or 0
 * @warmup: how many iterations a worker runs before its job
 * @left: how many the loop's exit test says that there are, or INT64_MAX
 * @done: how many this pass has had
 * @forecast: for the whole pass
 * @elapsed_ns: how long the loop has been in use
 * @least_job_ns: every length is raised to this
 * @longest_job_ns: after it has been cut to this
 * @workers: how many are free; at least one
 * @is_steady: jobs with this warm-up have saved time, and the last did not fail
 */
struct loop_outlook {
	double iteration_ns, speed, delay_ns;
	uint64_t warmup;
	int64_t left;
	uint64_t done;
	struct pass_forecast forecast;
	uint64_t elapsed_ns, least_job_ns, longest_job_ns;
	unsigned int workers;
	bool is_steady;
};

/**
 * struct loop_prediction - one way
 * @stretch: the iterations that the program runs itself, or 0 if too few are left for a round
 * @length: those of each job that follows them
 * @workers: how many jobs there are
 * @confidence: the chance that the pass lasts for the program's stretch
 */
struct loop_prediction {
	uint64_t stretch, length;
	unsigned int workers;
	double confidence;
};

/* For how long the program itself runs in a round of that option. */
static inline uint64_t loop_option_ns(unsigned int option)
{
	return (uint64_t)LOOP_SHORTEST_JOB << option % LOOP_LENGTHS;
}

/* Gives one for each option. */
void loop_predict(const struct loop_outlook *outlook,
		  struct loop_prediction predictions[LOOP_OPTIONS]);

#endif
