// SPDX-License-Identifier: MIT
/*
 * Sleeping costs every wait a wake-up or two. Spinning costs a time slice whenever a thread has lost
 * its CPU, and uses up a quota. Either can be the greater under any shortage, so a trial runs the
 * process limited and then untuned, in adjacent windows, and compares the cost of a wait. Untuned
 * wins a tie.
 *
 * A window costs its length, or the time in which the process earns the CPU time that it used, if
 * that is longer. So a window far shorter than a quota's period gives the speed over whole periods,
 * and no process wins by spinning on another one's share.
 */
#include "common/learn/openmp/wait_policy.h"

#include <math.h>
#include <sys/param.h>

#include "common/units.h"

/* Whole scheduler ticks, since the CPU time of a thread that spins is updated only at those. */
#define WINDOW (12 * MILLISECOND)

/* A round may come this much early. */
#define JITTER MILLISECOND

/* A window is longer by its first length for each such time that the shortage has lasted. */
#define WINDOW_GROWTH (1500 * MILLISECOND)
#define LONGEST_WINDOW (4 * WINDOW)

/* Fewer say little, as they differ in length. */
#define WAITS_TO_JUDGE 32

/* Waits a second. Sleeping adds up to 50 us to each, so below this it loses under 2.5%. */
#define LEAST_RATE 500

/* Sleeps a second: too many to come from waits below that rate. */
#define MOST_SLEEPS (8 * LEAST_RATE)

/* Limited must be this many times as fast. Unless it wins by the second, it is tried again at once. */
#define MARGIN 1.05
#define CLEAR_GAIN 1.5

/* A first loss of limited by less than this may be chance, and is cheap to check. */
#define NEAR_TIE 0.85

/* Windows between trials, which then cost under 1%; and before a first result is confirmed. */
#define REST 64
#define SHORT_REST 16

/* An untuned process is tried early once a wait takes this many times the CPU time that it did. */
#define ALARM_FACTOR 1.5

/* A process that used less of a CPU between two rounds was stopped by its quota. */
#define THROTTLED_USAGE (1.0 / 3)

/* Where untuned seldom wins and may be many times slower, a short program is spared the trial. */
#define TRIAL_DELAY (400 * MILLISECOND)

/* A trial that takes longer has met a process that hardly runs. */
#define LONGEST_TRIAL SECOND

static uint64_t window_length(const struct waits *waits)
{
	return MIN(WINDOW * (1 + (waits->last.ns - waits->began_ns) / WINDOW_GROWTH),
		   LONGEST_WINDOW);
}

static void take_sample(struct waits *waits, const struct waits_sample *sample)
{
	uint64_t cpu_ns = saturating_delta(waits->last.cpu_ns, sample->totals.cpu_ns);
	uint64_t ns = saturating_delta(waits->last.ns, sample->totals.ns);

	if (!waits->settling) {
		waits->window.ns += sample->throttled && cpu_ns < THROTTLED_USAGE * ns ? cpu_ns :
											 ns;
		waits->window.cpu_ns += cpu_ns;
		waits->window.waits += saturating_delta(waits->last.waits, sample->totals.waits);
		if (waits->last.sleeps)
			waits->window.sleeps += saturating_delta(waits->last.sleeps,
								 sample->totals.sleeps);
	}
	waits->settling = false;
	waits->last = sample->totals;
}

static bool is_rare(const struct waits_totals *window)
{
	return (double)window->waits * SECOND < (double)LEAST_RATE * window->ns;
}

static void enter(struct waits *waits, enum waits_stage stage)
{
	bool was_untuned = waits_are_untuned(waits) || waits_are_undecided(waits);

	waits->stage = stage;
	waits->settling = was_untuned != waits_are_untuned(waits);
	waits->window = (struct waits_totals){ 0 };
}

static void start_trial(struct waits *waits, bool is_early)
{
	waits->false_alarms = is_early ? waits->false_alarms + 1 : 0;
	waits->due_ns = waits->last.ns + LONGEST_TRIAL;
	enter(waits, WAITS_TRYING_LIMITED);
}

static void rest(struct waits *waits, enum waits_verdict verdict, unsigned int windows)
{
	waits->verdict = verdict;
	waits->due_ns = waits->last.ns + windows * window_length(waits);
	enter(waits, WAITS_RESTING);
}

/* The end of a parallel phase can spoil one trial, so it takes two running to unseat untuned. */
static void conclude(struct waits *waits, enum waits_verdict verdict, unsigned int windows)
{
	waits->doubted = !waits->doubted && waits->verdict == WAITS_UNTUNED &&
			 verdict != WAITS_UNTUNED;
	if (waits->doubted) {
		waits->due_ns = waits->last.ns + LONGEST_TRIAL;
		enter(waits, WAITS_TRYING_LIMITED);
		return;
	}
	if (verdict != WAITS_RARE)
		waits->winner = verdict;
	rest(waits, verdict, windows);
}

static bool has_slowed(const struct waits *waits)
{
	return waits->window.waits &&
	       waits->window.cpu_ns > pow(ALARM_FACTOR, 1 + waits->false_alarms) *
					      waits->untuned_cpu_ns * waits->window.waits;
}

static void watch(struct waits *waits)
{
	const struct waits_totals *window = &waits->window;
	bool is_due = waits->last.ns >= waits->due_ns;

	if (waits->verdict == WAITS_UNTUNED) {
		if (has_slowed(waits) || (is_due && window->waits))
			start_trial(waits, !is_due);
	} else if (waits->verdict == WAITS_UNCOUNTED) {
		if (is_due)
			waits->verdict = WAITS_RARE;
	} else if (!is_rare(window)) {
		if (is_due)
			start_trial(waits, false);
		else
			waits->verdict = waits->winner;
	} else if ((double)window->sleeps * SECOND > (double)MOST_SLEEPS * window->ns) {
		rest(waits, WAITS_UNCOUNTED, REST);
	} else if (window->waits) {
		waits->verdict = WAITS_RARE;
	}
	waits->window = (struct waits_totals){ 0 };
}

static void measure_limited(struct waits *waits, double cost_ns)
{
	/* A serial phase says nothing of the regions around it. */
	if (!waits->window.waits) {
		rest(waits, waits->verdict, 0);
	} else if (is_rare(&waits->window)) {
		conclude(waits, WAITS_RARE, 0);
	} else if (waits->window.waits >= WAITS_TO_JUDGE) {
		waits->second_chance = false;
		waits->limited_ns = cost_ns;
		waits->limited_waits = waits->window.waits;
		enter(waits, WAITS_TRYING_UNTUNED);
	}
}

static void measure_untuned(struct waits *waits, const struct waits_sample *sample, double cost_ns)
{
	double count = waits->window.waits;
	double gain = cost_ns * waits->limited_waits / (waits->limited_ns * fmax(count, 1));
	bool expected = waits->winner == WAITS_LIMITED || sample->limits_usually_win;

	if (count < WAITS_TO_JUDGE && cost_ns < MARGIN * waits->limited_ns)
		return;
	/* A quota stops the CPUs one by one, and a window that meets that is far from typical. */
	if (sample->throttled && gain >= MARGIN && !waits->second_chance) {
		waits->second_chance = true;
		enter(waits, WAITS_TRYING_UNTUNED);
		waits->settling = true;
		return;
	}
	waits->untuned_cpu_ns = waits->window.cpu_ns / fmax(count, 1);
	if (gain < MARGIN)
		conclude(waits, WAITS_UNTUNED,
			 gain > NEAR_TIE && waits->winner != WAITS_UNTUNED ? SHORT_REST : REST);
	else if (expected)
		conclude(waits, WAITS_LIMITED, REST);
	else
		conclude(waits, WAITS_LIMITED, gain >= CLEAR_GAIN ? SHORT_REST : 0);
}

void waits_step(struct waits *waits, const struct waits_sample *sample)
{
	double cpu_ns, cost_ns;

	if (!waits->began_ns) {
		waits->began_ns = sample->totals.ns;
		waits->due_ns = waits->began_ns + TRIAL_DELAY;
		waits->last = sample->totals;
		if (!sample->limits_usually_win)
			start_trial(waits, false);
		return;
	}
	take_sample(waits, sample);
	/* The ticks at which CPU time is added need not fall evenly into a window. */
	cpu_ns = fmin(waits->window.cpu_ns, (double)sample->threads * waits->window.ns);
	cost_ns = fmax(waits->window.ns, cpu_ns / sample->capacity);
	if (waits->stage != WAITS_RESTING && waits->last.ns >= waits->due_ns)
		rest(waits, waits->verdict, SHORT_REST);
	else if (waits->window.ns + JITTER < window_length(waits))
		return;
	else if (waits->stage == WAITS_RESTING)
		watch(waits);
	else if (waits->stage == WAITS_TRYING_LIMITED)
		measure_limited(waits, cost_ns);
	else
		measure_untuned(waits, sample, cost_ns);
}

bool waits_are_untuned(const struct waits *waits)
{
	if (waits->stage != WAITS_RESTING)
		return waits->stage == WAITS_TRYING_UNTUNED;
	return waits->verdict == WAITS_UNTUNED || waits->verdict == WAITS_UNCOUNTED;
}
