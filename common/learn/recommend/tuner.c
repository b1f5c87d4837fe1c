// SPDX-License-Identifier: MIT
/*
 * The controller. It measures the untuned program, tries what the recommender advises until that
 * expects no more gain, and keeps the winner until the workload changes. A workload whose untuned
 * trial it recognises skips the search, if what was best before gains as much again.
 *
 * It settles on another configuration only if that beat the untuned one in two trials running, and
 * starved no thread and no transaction site.
 *
 * Source: RecTM, in Didona et al., "ProteusTM" (ASPLOS 2016).
 */
#include "common/learn/recommend/tuner.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/knobs.h"
#include "common/learn/recommend/warm_start.h"
#include "common/units.h"

/* The winner must be this many times as fast as the untuned program, which wins a near tie. */
#define WINNING_MARGIN 1.02

/* A phase may be over before a trial has repaid a smaller expected gain. A retry can follow later. */
#define LEAST_BRIEF_IMPROVEMENT 0.03

/* Among gains below this, which configuration wins is mostly chance. */
#define NEAR_TIE 1.15

/* How long a winner may leave a thread or a site without work before that counts as starving it. */
#define PROBATION (500 * MILLISECOND)

/* The same for brief trials: a round of time slices, or a few of the scheduler's if none is needed. */
#define LIMITED_PROBATION (150 * MILLISECOND)
#define UNLIMITED_PROBATION (12 * MILLISECOND)

/* How long a known program runs on its last best before any trial. A shorter run needs none. */
#define HEAD_START (150 * MILLISECOND)

/* A gain within this factor of the remembered one bears the recognition out. */
#define SAME_GAIN_FACTOR 1.5

/* After this long a search costs under 1%, and mends a remembered choice that was unlucky. */
#define AUDIT_DELAY (10 * SECOND)

#define OUT_OF_MEMORY "the agent is out of memory"

__attribute__((format(printf, 2, 3))) static void explain(struct tuner *tuner, const char *format,
							  ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(tuner->reason, sizeof(tuner->reason), format, arguments);
	va_end(arguments);
}

static const char *name_knobs(const struct tuner *tuner, const struct corelend_knobs *knobs,
			      char text[KNOBS_TEXT_SIZE])
{
	return knobs_format_only(knobs, knobs_of_search(tuner->bounds.backends || knobs->backend),
				 text);
}

static void enter(struct tuner *tuner, enum tuner_stage stage, const struct corelend_knobs *knobs)
{
	tuner->warm = !memcmp(knobs, &tuner->knobs, sizeof(*knobs));
	tuner->knobs = *knobs;
	tuner->stage = stage;
	tuner->change = NULL;
	tuner->trial = (struct trial){ .metric = tuner->trial.metric };
	if (!tuner_is_trying(tuner) || stage == TUNER_BASELINE)
		tuner->trial.metric.cpu_share = tuner->cpu_share;
	tuner->trial.metric.brief = tuner->trial.metric.lenient = tuner->brief;
	tuner->trial.metric.greedy = space_admitted(&tuner->bounds, knobs) > tuner->cpu_share.share;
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
	explain(tuner, "%s: %s",
		tuner->settings.fixed & knobs_of_search(true) ? "as the user set it" : "untuned",
		why);
}

static void run_remembered(struct tuner *tuner, enum tuner_stage stage)
{
	char text[KNOBS_TEXT_SIZE];

	enter(tuner, stage, &tuner->remembered);
	explain(tuner, "%s was best when this program was last tuned",
		name_knobs(tuner, &tuner->knobs, text));
}

static void settle(struct tuner *tuner, struct corelend_knobs knobs, double gain)
{
	bool same = !memcmp(&knobs, &tuner->chosen, sizeof(knobs)) ||
		    fmax(gain, tuner->gain) < NEAR_TIE;
	bool false_alarm = tuner->gain && same && !tuner->audit_ns;

	if (tuner->search)
		warm_start_save(tuner, tuner->expected_gain ? ORIGIN_RECOGNISED : ORIGIN_SEARCH);
	tuner->searched |= !tuner->expected_gain;
	tuner->audit_ns = tuner->searched ? 0 : tuner->clock_ns + AUDIT_DELAY;
	tuner->chosen = knobs;
	tuner->gain = gain;
	tuner->uneven = false;
	enter(tuner, TUNER_SETTLED, &knobs);
	change_detector_start(&tuner->detector, &tuner->bounds, &tuner->trial.metric, false_alarm);
}

/* With nothing to try, or no permission to try it, there is only advice to give. */
static void advise_only(struct tuner *tuner)
{
	struct search *search = search_create(&tuner->bounds, &tuner->settings, NULL, 0);
	char text[KNOBS_TEXT_SIZE];
	struct advice advice;

	if (search && search->mixture.columns > 1 && search_advise(search, &advice))
		explain(tuner, "would search, starting with %s",
			name_knobs(tuner,
				   tuner->has_head_start ? &tuner->remembered :
							   &search->columns[advice.next],
				   text));
	else
		explain(tuner, "%s is fixed by the user",
			name_knobs(tuner, &tuner->settings.knobs, text));
	search_destroy(search);
	settle(tuner, tuner->settings.knobs, 0);
}

/* Meanwhile a choice stays in force, and a program that has none keeps to its share. */
static void await_turn(struct tuner *tuner, const struct search_bounds *bounds)
{
	struct corelend_knobs knobs = tuner->knobs;

	tuner->wants_turn = true;
	if (tuner->stage == TUNER_WAITING && tuner->cpu_share.share &&
	    space_admitted(bounds, &knobs) > tuner->cpu_share.share) {
		knobs.threads = tuner->cpu_share.share;
		enter(tuner, TUNER_WAITING, &knobs);
		explain(tuner, "threads=%u, its share of the CPUs, until its search can start",
			knobs.threads);
	}
}

static void begin_search(struct tuner *tuner, const struct search_bounds *bounds,
			 const struct corelend_counts *recent, const char *why)
{
	tuner->bounds = *bounds;
	tuner->trial.metric = (struct metric){ .kpi = kpi_choose(recent) };
	tuner->expected_gain = 0;
	if (tuner->settings.flags & CORELEND_RUN_DRY ||
	    space_enumerate(bounds, &tuner->settings, NULL) == 1) {
		advise_only(tuner);
	} else if (tuner->has_head_start) {
		run_remembered(tuner, TUNER_WARM_START);
	} else {
		tuner->searches++;
		tuner->best_rate = 0;
		tuner->passed_over = tuner->settings.knobs;
		enter(tuner, TUNER_BASELINE, &tuner->settings.knobs);
		explain(tuner, "%s: measuring the untuned program", why);
	}
}

static double reading_of(const struct search *search, size_t column)
{
	for (size_t index = 0; index < search->reading_count; index++)
		if (search->readings[index].column == column)
			return search->readings[index].value;
	return -INFINITY;
}

/* With a phase too short to wait for, what is most often best comes first: one thread at a time. */
static bool try_one_thread(struct tuner *tuner)
{
	char text[KNOBS_TEXT_SIZE];

	for (size_t column = 0; tuner->brief && column < tuner->search->mixture.columns; column++) {
		if (tuner->search->columns[column].threads == 1 && column != UNTUNED_COLUMN) {
			try_column(tuner, TUNER_SEARCHING, column);
			explain(tuner, "trying %s, which needs no instrumentation",
				name_knobs(tuner, &tuner->knobs, text));
			return true;
		}
	}
	return false;
}

static void choose_next(struct tuner *tuner)
{
	struct search *search = tuner->search;
	char text[KNOBS_TEXT_SIZE];
	struct advice advice;

	tuner->expected_gain = 0;
	if (!search_advise(search, &advice)) {
		wait_for_work(tuner, OUT_OF_MEMORY);
		return;
	}
	if (tuner->brief && advice.next < search->mixture.columns &&
	    advice.improvement < LEAST_BRIEF_IMPROVEMENT) {
		tuner->passed_over = search->columns[advice.next];
		advice.next = search->mixture.columns;
	}
	if (advice.next < search->mixture.columns) {
		try_column(tuner, TUNER_SEARCHING, advice.next);
		explain(tuner, "trying %s, for an expected gain of %.1f%%",
			name_knobs(tuner, &tuner->knobs, text), 100 * advice.improvement);
	} else if (reading_of(search, advice.best) <
		   reading_of(search, UNTUNED_COLUMN) + log(WINNING_MARGIN)) {
		explain(tuner,
			"keeping %s: %zu settings were tried, and no other was clearly faster",
			name_knobs(tuner, &tuner->settings.knobs, text), search->reading_count);
		settle(tuner, tuner->settings.knobs, 1);
	} else {
		enter(tuner, TUNER_RECHECKING, &tuner->settings.knobs);
		tuner->column = advice.best;
		explain(tuner, "measuring the untuned program again, against %s",
			name_knobs(tuner, &search->columns[advice.best], text));
	}
}

static void log_trial(struct tuner *tuner)
{
	tuner->history[tuner->trial_count++ % TUNER_HISTORY] = (struct trial_record){
		.knobs = tuner->knobs,
		.search = tuner->searches,
		.stage = tuner->stage,
		.kpi = tuner->trial.metric.kpi,
		.rate = trial_rate(&tuner->trial),
		.duration_ns = tuner->trial.sum.duration_ns,
		.ended_ns = tuner->clock_ns,
	};
}

static void record(struct tuner *tuner, size_t column)
{
	double rate = trial_rate(&tuner->trial);

	log_trial(tuner);
	tuner->best_rate = fmax(tuner->best_rate, rate);
	search_record(tuner->search,
		      &(struct reading){ column, log(rate), trial_variance(&tuner->trial) });
}

static void confirm(struct tuner *tuner)
{
	char text[KNOBS_TEXT_SIZE];

	tuner->untuned[1] = tuner->trial;
	try_column(tuner, TUNER_CONFIRMING, tuner->column);
	explain(tuner, "confirming %s", name_knobs(tuner, &tuner->knobs, text));
}

static void finish_head_start(struct tuner *tuner, const struct search_bounds *bounds)
{
	struct corelend_counts recent = tuner->trial.sum.counts;

	log_trial(tuner);
	tuner->has_head_start = false;
	begin_search(tuner, bounds, &recent, "checking the result of an earlier run");
}

static void finish_baseline(struct tuner *tuner, const struct search_bounds *bounds)
{
	const struct corelend_counts *counts = &tuner->trial.sum.counts;
	bool audit = tuner->audit_ns && tuner->clock_ns >= tuner->audit_ns;

	/* Only now, since threads are often still being started when the first of them commits. */
	tuner->bounds = *bounds;
	tuner->trial.metric.update_share = fmin(counts->updates / fmax(counts->commits, 1), 1);
	metric_weigh_roles(&tuner->trial.metric, &tuner->trial.sum);
	tuner->untuned[0] = tuner->trial;
	tuner->expected_gain = warm_start_search(tuner) * !audit;
	if (!tuner->search) {
		wait_for_work(tuner, OUT_OF_MEMORY);
		return;
	}
	record(tuner, UNTUNED_COLUMN);
	if (!tuner->expected_gain) {
		if (!try_one_thread(tuner))
			choose_next(tuner);
	} else if (tuner->expected_gain >= WINNING_MARGIN) {
		confirm(tuner);
	} else {
		explain(tuner,
			"keeping its settings: no other was faster when this workload last ran");
		settle(tuner, tuner->settings.knobs, 1);
	}
}

/*
 * Settles on the winner. One short untuned trial may have been unlucky, so the gain that is given
 * is over both together, unless the workload has slowed so much between them that this shows none.
 */
static void announce_winner(struct tuner *tuner, double gain, const char *basis)
{
	struct trial both = tuner->untuned[1];
	char text[KNOBS_TEXT_SIZE];
	const char *scope = tuner->trial.metric.rare_share ?
				    ", with the rarest transaction counting most" :
				    "";
	double overall, site_gain;
	bool uneven;

	trial_add(&both, &tuner->untuned[0].sum);
	overall = trial_rate(&tuner->trial) / trial_rate(&both);
	if (overall >= WINNING_MARGIN)
		gain = fmin(gain, overall);
	/* Not against their sum: a site that only one of them has seen is of another phase. */
	site_gain = trial_least_site_gain(&tuner->trial, tuner->untuned);
	uneven = site_gain * UNEVEN_FACTOR < gain;
	if (uneven)
		gain = site_gain;
	explain(tuner, "%s gave %.2f times the untuned %s per second%s (%s)",
		name_knobs(tuner, &tuner->knobs, text), gain,
		kpi_name(uneven ? KPI_COMMITS : tuner->trial.metric.kpi),
		uneven ? " in the transaction that gained least" : scope, basis);
	settle(tuner, tuner->knobs, gain);
	tuner->uneven = uneven;
}

uint64_t tuner_probation_ns(const struct tuner *tuner)
{
	if (!tuner->brief)
		return PROBATION;
	return tuner->knobs.threads ? LIMITED_PROBATION : UNLIMITED_PROBATION;
}

static void finish_confirmation(struct tuner *tuner)
{
	double gain = trial_rate(&tuner->trial) / trial_rate(&tuner->untuned[1]);
	bool starves = trial_starves(&tuner->trial, tuner->untuned);
	bool wins = !starves && gain >= WINNING_MARGIN;
	char basis[32] = "as in an earlier run";

	if (starves && gain >= WINNING_MARGIN &&
	    tuner->trial.sum.duration_ns < tuner_probation_ns(tuner))
		return;
	record(tuner, tuner->column);
	tuner->history[(tuner->trial_count - 1) % TUNER_HISTORY].starved = starves &&
									   gain >= WINNING_MARGIN;
	tuner->search->excluded[tuner->column] = !wins;
	if (!wins || (tuner->expected_gain &&
		      fabs(log(gain / tuner->expected_gain)) > log(SAME_GAIN_FACTOR))) {
		choose_next(tuner);
		return;
	}
	if (!tuner->expected_gain)
		snprintf(basis, sizeof(basis), "the best of %zu tried",
			 tuner->search->reading_count);
	announce_winner(tuner, gain, basis);
}

static void finish_trial(struct tuner *tuner, const struct search_bounds *bounds)
{
	bool untuned = tuner->stage == TUNER_BASELINE || tuner->stage == TUNER_RECHECKING;

	if (untuned && !trial_work(&tuner->trial)) {
		wait_for_work(tuner, "the program has paused");
	} else if (tuner->stage == TUNER_WARM_START) {
		finish_head_start(tuner, bounds);
	} else if (tuner->stage == TUNER_BASELINE) {
		finish_baseline(tuner, bounds);
	} else if (tuner->stage == TUNER_SEARCHING) {
		record(tuner, tuner->column);
		choose_next(tuner);
	} else if (tuner->stage == TUNER_RECHECKING) {
		record(tuner, UNTUNED_COLUMN);
		confirm(tuner);
	} else {
		finish_confirmation(tuner);
	}
}

static bool trial_is_over(const struct tuner *tuner)
{
	if (tuner->stage == TUNER_WARM_START)
		return tuner->trial.sum.duration_ns >= HEAD_START;
	if (tuner->stage == TUNER_BASELINE && tuner->unprepared)
		return false;
	return trial_finished(&tuner->trial,
			      tuner->stage == TUNER_CONFIRMING ? 0 : tuner->best_rate);
}

static void watch(struct tuner *tuner, const struct search_bounds *bounds,
		  const struct interval *interval)
{
	bool audit = tuner->audit_ns && tuner->clock_ns >= tuner->audit_ns &&
		     kpi_choose(&interval->counts) == tuner->trial.metric.kpi;

	tuner->change = tuner->change ?:
					change_detector_observe(&tuner->detector, bounds, interval);
	if (tuner->held && (tuner->change || audit)) {
		await_turn(tuner, bounds);
	} else if (tuner->change) {
		tuner->audit_ns = 0;
		tuner->workloads++;
		begin_search(tuner, bounds, &tuner->detector.window.sum.counts, tuner->change);
	} else if (audit) {
		begin_search(tuner, bounds, &interval->counts,
			     "the program has run long enough for a full search");
	}
}

void tuner_step(struct tuner *tuner, const struct search_bounds *bounds,
		const struct interval *interval)
{
	bool working = interval->counts.commits || interval->counts.progress;

	tuner->clock_ns += interval->duration_ns;
	tuner->wants_turn = false;
	/*
	 * A choice is left to the change detector, so that threads may come and go between phases.
	 */
	if (bounds->threads < 2 && working && tuner->stage != TUNER_SETTLED) {
		wait_for_work(tuner, "only one thread is at work");
	} else if (tuner->stage == TUNER_WAITING) {
		if (working && tuner->held)
			await_turn(tuner, bounds);
		else if (working)
			begin_search(tuner, bounds, &interval->counts,
				     "several threads are at work");
	} else if (!tuner->warm) {
		tuner->warm = true;
	} else if (tuner->stage == TUNER_SETTLED) {
		watch(tuner, bounds, interval);
	} else {
		trial_add(&tuner->trial, interval);
		if (!tuner->brief)
			tuner_judge(tuner, bounds);
	}
}

void tuner_judge(struct tuner *tuner, const struct search_bounds *bounds)
{
	if (tuner_is_trying(tuner) && trial_is_over(tuner))
		finish_trial(tuner, bounds);
}

void tuner_replace_choice(struct tuner *tuner, const struct corelend_knobs *knobs, double gain)
{
	char text[KNOBS_TEXT_SIZE], old[KNOBS_TEXT_SIZE];
	bool untuned = knobs_same_configuration(knobs, &tuner->settings.knobs);

	name_knobs(tuner, knobs, text);
	name_knobs(tuner, &tuner->knobs, old);
	if (gain > 1)
		explain(tuner, "%s was %.2f times as fast as %s when it was tried again", text,
			gain, old);
	else
		explain(tuner, "back to %s, since %s slowed down some transactions", text, old);
	tuner->chosen = *knobs;
	tuner->gain = untuned ? 1 : tuner->gain * gain;
	tuner->uneven = false;
	enter(tuner, TUNER_SETTLED, knobs);
	change_detector_start(&tuner->detector, &tuner->bounds, &tuner->trial.metric, true);
}

void tuner_interrupt(struct tuner *tuner)
{
	if (tuner_is_trying(tuner))
		wait_for_work(tuner, "the search was interrupted");
	tuner->warm = false;
}

static bool was_short_of_cores(const struct tuner *tuner, unsigned int had)
{
	return tuner->knobs.threads && tuner->knobs.threads >= had;
}

void tuner_set_cpu_share(struct tuner *tuner, const struct cpu_share *cpu_share, unsigned int cpus)
{
	bool same_share = cpu_share->share == tuner->cpu_share.share;
	bool fits = space_admitted(&tuner->bounds, &tuner->knobs) <= cpus || !cpu_share->share;
	bool cramped = cpus > tuner->bounds.cpus &&
		       (was_short_of_cores(tuner, tuner->bounds.cpus) || !tuner->knobs.threads);

	if (same_share && cpu_share->assured == tuner->cpu_share.assured)
		return;
	tuner->cpu_share = *cpu_share;
	/* A search keeps the metric that it began with. */
	if (same_share && tuner_is_trying(tuner))
		return;
	tuner->has_head_start = false;
	if (tuner->stage == TUNER_SETTLED && (same_share || (fits && !cramped))) {
		struct search_bounds bounds = tuner->bounds;

		bounds.cpus = cpus;
		enter(tuner, TUNER_SETTLED, &tuner->knobs);
		change_detector_start(&tuner->detector, &bounds, &tuner->trial.metric, false);
	} else if (!same_share) {
		wait_for_work(tuner, "its share of the CPUs has changed");
	}
}

void tuner_reconsider(struct tuner *tuner, unsigned int cpus)
{
	if (tuner->stage == TUNER_SETTLED && tuner->knobs.threads && tuner->knobs.threads < cpus)
		tuner->change = "other work has left cores free";
}

void tuner_conclude(struct tuner *tuner)
{
	if (tuner->search && tuner->search->reading_count > 1)
		warm_start_save(tuner, ORIGIN_PARTIAL);
}

void tuner_warm_start(struct tuner *tuner, const struct search_bounds *bounds)
{
	/* What was best alone may not be best while it shares the CPUs. */
	if (warm_start_find_best(tuner, bounds) && tuner->stage == TUNER_WAITING &&
	    !tuner->searches && !tuner->cpu_share.share) {
		tuner->has_head_start = true;
		run_remembered(tuner, TUNER_WAITING);
	}
}

void tuner_init(struct tuner *tuner, const struct corelend_settings *settings,
		const struct search_bounds *bounds, const struct tuner_store *store, void *context)
{
	memset(tuner, 0, offsetof(struct tuner, history));
	tuner->chosen = settings->knobs;
	tuner->settings = *settings;
	tuner->store = store;
	tuner->context = context;
	wait_for_work(tuner, "no work seen yet");
	tuner_warm_start(tuner, bounds);
}

void tuner_destroy(struct tuner *tuner)
{
	search_destroy(tuner->search);
}
