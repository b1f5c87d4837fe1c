// SPDX-License-Identifier: MIT
/*
 * The controller and the monitor. It measures the untuned program, tries what the recommender
 * advises until that expects no more gain, and keeps the winner until the workload changes.
 *
 * It settles on another configuration only if that beat the untuned one in a second pair of
 * trials, and starved no thread and no transaction site.
 *
 * Source: RecTM, in Didona et al., "ProteusTM" (ASPLOS 2016).
 */
#include "agent/recommend/tuner.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "agent/knobs.h"
#include "agent/units.h"

/* The winner must be this many times as fast as the untuned program, which wins a near tie. */
#define WINNING_MARGIN 1.02

/* How long a winner may leave a thread or a site without work before that counts as starving it. */
#define PROBATION (500 * MILLISECOND)

/* The change detectors take one value for this long, or longer until it holds this much work. */
#define WINDOW (50 * MILLISECOND)
#define WINDOW_WORK 100
#define LONGEST_WINDOW (2 * SECOND)

/* Smaller changes seldom move the best configuration: a factor of 1.35, and 20% of attempts. */
#define THROUGHPUT_SHIFT 0.3
#define CONTENTION_SHIFT 0.2

/* Each search that changes nothing makes the detectors this much harder to trip, up to a limit. */
#define FALSE_ALARM_FACTOR 1.4
#define MOST_FALSE_ALARMS 3

__attribute__((format(printf, 2, 3))) static void explain(struct tuner *tuner, const char *format,
							  ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(tuner->reason, sizeof(tuner->reason), format, arguments);
	va_end(arguments);
}

static void enter(struct tuner *tuner, enum tuner_stage stage, const struct corelend_knobs *knobs)
{
	tuner->warm = !memcmp(knobs, &tuner->knobs, sizeof(*knobs));
	tuner->knobs = *knobs;
	tuner->stage = stage;
	tuner->trial = (struct trial){ .kpi = tuner->trial.kpi };
	if (!tuner_is_trying(tuner) || stage == TUNER_BASELINE) {
		search_destroy(tuner->search);
		tuner->search = NULL;
	}
}

static void try_column(struct tuner *tuner, enum tuner_stage stage, size_t column)
{
	tuner->column = column;
	enter(tuner, stage, &tuner->search->columns[column]);
}

static void wait_for_work(struct tuner *tuner, const char *why)
{
	enter(tuner, TUNER_WAITING, &tuner->settings.knobs);
	explain(tuner, "%s", why);
}

static void settle(struct tuner *tuner, struct corelend_knobs knobs, double gain)
{
	bool same = tuner->gain && !memcmp(&knobs, &tuner->chosen, sizeof(knobs));
	double reluctance;

	tuner->false_alarms = same ? tuner->false_alarms + 1 : 0;
	reluctance = pow(FALSE_ALARM_FACTOR, fmin(tuner->false_alarms, MOST_FALSE_ALARMS));
	tuner->throughput = (struct cusum){ .least_shift = THROUGHPUT_SHIFT * reluctance };
	tuner->contention = (struct cusum){ .least_shift = CONTENTION_SHIFT * reluctance };
	tuner->chosen = knobs;
	tuner->gain = gain;
	enter(tuner, TUNER_SETTLED, &knobs);
}

/* With nothing to try, or no leave to try it, there is only advice to give. */
static void advise_only(struct tuner *tuner)
{
	struct search *search = search_create(&tuner->shape, &tuner->settings, NULL, 0);
	char text[KNOBS_TEXT_SIZE];
	struct advice advice;

	if (search && search->mixture.columns > 1 && search_advise(search, &advice))
		explain(tuner, "would search, expecting most of %s",
			knobs_format(&search->columns[advice.next], text));
	else
		explain(tuner, "%s is fixed by the user",
			knobs_format(&tuner->settings.knobs, text));
	search_destroy(search);
	settle(tuner, tuner->settings.knobs, 0);
}

static void begin_search(struct tuner *tuner, const struct shape *shape,
			 const struct corelend_counts *recent, const char *why)
{
	tuner->shape = *shape;
	tuner->trial.kpi = kpi_choose(recent);
	if (tuner->settings.flags & CORELEND_RUN_DRY ||
	    space_enumerate(shape, &tuner->settings, NULL) == 1) {
		advise_only(tuner);
		return;
	}
	tuner->searches++;
	tuner->column = UNTUNED_COLUMN;
	tuner->best_rate = 0;
	enter(tuner, TUNER_BASELINE, &tuner->settings.knobs);
	explain(tuner, "%s: measuring the untuned program", why);
}

static void keep_untuned(struct tuner *tuner)
{
	explain(tuner, "untuned: none of %zu other configurations did better",
		tuner->search->reading_count - 1);
	settle(tuner, tuner->settings.knobs, 1);
}

static void choose_next(struct tuner *tuner)
{
	struct search *search = tuner->search;
	char text[KNOBS_TEXT_SIZE];
	struct advice advice;

	if (!search_advise(search, &advice)) {
		wait_for_work(tuner, "untuned: the agent is out of memory");
	} else if (advice.next < search->mixture.columns) {
		try_column(tuner, TUNER_SEARCHING, advice.next);
		explain(tuner, "trying %s, for an expected gain of %.1f%%",
			knobs_format(&tuner->knobs, text), 100 * advice.improvement);
	} else if (advice.best == UNTUNED_COLUMN) {
		keep_untuned(tuner);
	} else {
		enter(tuner, TUNER_RECHECKING, &tuner->settings.knobs);
		tuner->column = advice.best;
		explain(tuner, "measuring the untuned program again, against %s",
			knobs_format(&search->columns[advice.best], text));
	}
}

static void record(struct tuner *tuner, size_t column)
{
	double rate = trial_rate(&tuner->trial);

	tuner->history[tuner->trial_count++ % TUNER_HISTORY] = (struct trial_record){
		.knobs = tuner->knobs,
		.search = tuner->searches,
		.stage = tuner->stage,
		.kpi = tuner->trial.kpi,
		.rate = rate,
		.duration_ns = tuner->trial.sum.duration_ns,
	};
	tuner->best_rate = fmax(tuner->best_rate, rate);
	search_record(tuner->search,
		      &(struct reading){ column, log(rate), trial_variance(&tuner->trial) });
}

static void finish_baseline(struct tuner *tuner, const struct shape *shape)
{
	/* Only now, since threads are often still being started when the first of them commits. */
	tuner->shape = *shape;
	tuner->search = search_create(shape, &tuner->settings, NULL, 0);
	if (!tuner->search) {
		wait_for_work(tuner, "untuned: the agent is out of memory");
		return;
	}
	tuner->untuned[0] = tuner->trial;
	record(tuner, UNTUNED_COLUMN);
	choose_next(tuner);
}

static void finish_recheck(struct tuner *tuner)
{
	char text[KNOBS_TEXT_SIZE];

	tuner->untuned[1] = tuner->trial;
	record(tuner, UNTUNED_COLUMN);
	try_column(tuner, TUNER_CONFIRMING, tuner->column);
	explain(tuner, "confirming %s", knobs_format(&tuner->knobs, text));
}

static void finish_confirmation(struct tuner *tuner)
{
	double gain = trial_rate(&tuner->trial) / trial_rate(&tuner->untuned[1]);
	bool starves = trial_starves(&tuner->trial, tuner->untuned);
	char text[KNOBS_TEXT_SIZE];

	if (starves && gain >= WINNING_MARGIN && tuner->trial.sum.duration_ns < PROBATION)
		return;
	record(tuner, tuner->column);
	if (starves || gain < WINNING_MARGIN) {
		tuner->search->excluded[tuner->column] = true;
		choose_next(tuner);
		return;
	}
	explain(tuner, "%s made %.2f times the untuned %s a second, the best of %zu tried",
		knobs_format(&tuner->knobs, text), gain, kpi_name(tuner->trial.kpi),
		tuner->search->reading_count);
	settle(tuner, tuner->knobs, gain);
}

static void finish_trial(struct tuner *tuner, const struct shape *shape)
{
	bool untuned = tuner->stage == TUNER_BASELINE || tuner->stage == TUNER_RECHECKING;

	if (untuned && !kpi_work(tuner->trial.kpi, &tuner->trial.sum.counts)) {
		wait_for_work(tuner, "untuned: the program has paused");
	} else if (tuner->stage == TUNER_BASELINE) {
		finish_baseline(tuner, shape);
	} else if (tuner->stage == TUNER_SEARCHING) {
		record(tuner, tuner->column);
		choose_next(tuner);
	} else if (tuner->stage == TUNER_RECHECKING) {
		finish_recheck(tuner);
	} else {
		finish_confirmation(tuner);
	}
}

static bool far_apart(unsigned int one, unsigned int other)
{
	return one >= 2 * other || other >= 2 * one;
}

static void monitor(struct tuner *tuner, const struct shape *shape)
{
	struct trial window = tuner->trial;
	const struct corelend_counts *counts = &window.sum.counts;
	double attempts = (double)counts->commits + (double)counts->aborts;

	if (window.sum.duration_ns <
	    (kpi_work(window.kpi, counts) < WINDOW_WORK ? LONGEST_WINDOW : WINDOW))
		return;
	tuner->trial = (struct trial){ .kpi = window.kpi };
	/* A pause is no change of workload. */
	if (!attempts && !counts->progress)
		return;
	if (far_apart(shape->threads, tuner->shape.threads))
		begin_search(tuner, shape, counts, "the number of threads changed");
	else if (far_apart(shape->cpus, tuner->shape.cpus))
		begin_search(tuner, shape, counts, "the number of CPUs changed");
	else if (kpi_choose(counts) < window.kpi)
		begin_search(tuner, shape, counts, "the program began another kind of work");
	else if (cusum_observe(&tuner->throughput, log(trial_rate(&window))))
		begin_search(tuner, shape, counts, "the throughput changed");
	else if (cusum_observe(&tuner->contention, counts->aborts / fmax(attempts, 1)))
		begin_search(tuner, shape, counts, "the abort rate changed");
}

void tuner_step(struct tuner *tuner, const struct shape *shape, const struct interval *interval)
{
	bool working = interval->counts.commits || interval->counts.progress;

	/* Threads that come and go leave a search or a choice alone, unless one works on by itself. */
	if (shape->threads < 2 && working && tuner->stage != TUNER_SETTLED) {
		wait_for_work(tuner, "untuned: only one thread is at work");
		return;
	}
	if (tuner->stage == TUNER_WAITING) {
		if (working)
			begin_search(tuner, shape, &interval->counts,
				     "several threads are at work");
		return;
	}
	if (!tuner->warm) {
		tuner->warm = true;
		return;
	}
	trial_add(&tuner->trial, interval);
	if (tuner->stage == TUNER_SETTLED)
		monitor(tuner, shape);
	else if (trial_finished(&tuner->trial,
				tuner->stage == TUNER_CONFIRMING ? 0 : tuner->best_rate))
		finish_trial(tuner, shape);
}

void tuner_interrupt(struct tuner *tuner)
{
	if (tuner_is_trying(tuner))
		wait_for_work(tuner, "untuned: the search was interrupted");
	enter(tuner, tuner->stage, &tuner->knobs);
	tuner->warm = false;
}

void tuner_init(struct tuner *tuner, const struct corelend_settings *settings)
{
	*tuner = (struct tuner){ .settings = *settings, .chosen = settings->knobs };
	wait_for_work(tuner, "untuned: no work seen yet");
}

void tuner_destroy(struct tuner *tuner)
{
	search_destroy(tuner->search);
}
