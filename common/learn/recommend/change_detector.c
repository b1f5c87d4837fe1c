// SPDX-License-Identifier: MIT
#include "common/learn/recommend/change_detector.h"

#include <math.h>

#include "common/units.h"

/* The detectors take one value for this long, or longer until it holds this many events. */
#define WINDOW (45 * MILLISECOND)
#define WINDOW_EVENTS 100
#define LONGEST_WINDOW (2 * SECOND)

/* So many commits without the usual updates are no accident of a short window. */
#define COMMITS_PER_EVENT 1000

/* Smaller changes seldom move the best configuration: a factor of 1.8, and 20% of attempts. */
#define THROUGHPUT_SHIFT 0.6
#define CONTENTION_SHIFT 0.2

/* Threads end one by one, at the close of a phase or of the program. That is no change. */
#define RESHAPED_WINDOWS 3

/* After a false alarm they are this much harder to trip: a shared host alone can halve a rate. */
#define WARY_FACTOR 2.5

void change_detector_start(struct change_detector *detector, const struct search_bounds *bounds,
			   const struct metric *metric, bool wary)
{
	double reluctance = wary ? WARY_FACTOR : 1;

	*detector = (struct change_detector){
		.bounds = *bounds,
		.window.metric = *metric,
		.throughput.least_shift = THROUGHPUT_SHIFT * reluctance,
		.contention.least_shift = CONTENTION_SHIFT * reluctance,
	};
}

static bool far_apart(unsigned int one, unsigned int other)
{
	return one >= 2 * other || other >= 2 * one;
}

static const char *judge(struct change_detector *detector, const struct search_bounds *bounds)
{
	const struct corelend_counts *counts = &detector->window.sum.counts;
	double attempts = (double)counts->commits + (double)counts->aborts;

	/* A pause is no change of workload. */
	if (!attempts && !counts->progress)
		return NULL;
	detector->resized_windows = far_apart(bounds->threads, detector->bounds.threads) ?
					    detector->resized_windows + 1 :
					    0;
	if (detector->resized_windows >= RESHAPED_WINDOWS)
		return "the number of threads changed";
	if (far_apart(bounds->cpus, detector->bounds.cpus))
		return "the number of CPUs changed";
	if (kpi_choose(counts) < detector->window.metric.kpi)
		return "the program began another kind of work";
	if (cusum_observe(&detector->throughput, log(trial_rate(&detector->window))))
		return "the throughput changed";
	if (cusum_observe(&detector->contention, counts->aborts / fmax(attempts, 1)))
		return "the abort rate changed";
	return NULL;
}

const char *change_detector_observe(struct change_detector *detector,
				    const struct search_bounds *bounds,
				    const struct interval *interval)
{
	struct trial *window = &detector->window;
	const char *change;
	double events;

	trial_add(window, interval);
	events = fmax(trial_work(window), (double)window->sum.counts.commits / COMMITS_PER_EVENT);
	if (window->sum.duration_ns < (events < WINDOW_EVENTS ? LONGEST_WINDOW : WINDOW))
		return NULL;
	change = judge(detector, bounds);
	if (!change)
		*window = (struct trial){ .metric = window->metric };
	return change;
}
