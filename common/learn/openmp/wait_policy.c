// SPDX-License-Identifier: MIT
/*
 * Chooses whether OpenMP threads spin or sleep when they wait. lib/omp/waiting.c carries that out.
 *
 * Sleeping costs every wait a wake-up or two. Spinning costs a time slice whenever a thread has
 * lost its CPU, and uses up a quota. Either can be the greater under any shortage, so a trial runs
 * the process limited and then untuned, in adjacent windows, and compares the cost of a wait.
 * Untuned wins a tie.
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

/*
 * Limited must be this many times as fast. Unless it wins by the second, it is tried again at once.
 */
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

static uint64_t window_length(const struct wait_policy *policy)
{
	return MIN(WINDOW * (1 + (policy->last.ns - policy->began_ns) / WINDOW_GROWTH),
		   LONGEST_WINDOW);
}

static void take_sample(struct wait_policy *policy, const struct wait_policy_sample *sample)
{
	uint64_t cpu_ns = saturating_delta(policy->last.cpu_ns, sample->totals.cpu_ns);
	uint64_t ns = saturating_delta(policy->last.ns, sample->totals.ns);

	if (!policy->settling) {
		policy->window.ns += sample->throttled && cpu_ns < THROTTLED_USAGE * ns ? cpu_ns :
											  ns;
		policy->window.cpu_ns += cpu_ns;
		policy->window.waits += saturating_delta(policy->last.waits, sample->totals.waits);
		if (policy->last.sleeps)
			policy->window.sleeps += saturating_delta(policy->last.sleeps,
								  sample->totals.sleeps);
	}
	policy->settling = false;
	policy->last = sample->totals;
}

static bool is_rare(const struct wait_policy_totals *window)
{
	return (double)window->waits * SECOND < (double)LEAST_RATE * window->ns;
}

static void enter(struct wait_policy *policy, enum wait_policy_stage stage)
{
	bool was_untuned = wait_policy_is_untuned(policy) || wait_policy_is_undecided(policy);

	policy->stage = stage;
	policy->settling = was_untuned != wait_policy_is_untuned(policy);
	policy->window = (struct wait_policy_totals){ 0 };
}

static void start_trial(struct wait_policy *policy, bool is_early)
{
	policy->false_alarms = is_early ? policy->false_alarms + 1 : 0;
	policy->due_ns = policy->last.ns + LONGEST_TRIAL;
	enter(policy, WAIT_POLICY_TRYING_LIMITED);
}

static void rest(struct wait_policy *policy, enum wait_policy_verdict verdict, unsigned int windows)
{
	policy->verdict = verdict;
	policy->due_ns = policy->last.ns + windows * window_length(policy);
	enter(policy, WAIT_POLICY_RESTING);
}

/* The end of a parallel phase can spoil one trial, so it takes two running to unseat untuned. */
static void conclude(struct wait_policy *policy, enum wait_policy_verdict verdict,
		     unsigned int windows)
{
	policy->doubted = !policy->doubted && policy->verdict == WAIT_POLICY_UNTUNED &&
			  verdict != WAIT_POLICY_UNTUNED;
	if (policy->doubted) {
		policy->due_ns = policy->last.ns + LONGEST_TRIAL;
		enter(policy, WAIT_POLICY_TRYING_LIMITED);
		return;
	}
	if (verdict != WAIT_POLICY_RARE)
		policy->winner = verdict;
	rest(policy, verdict, windows);
}

static bool has_slowed(const struct wait_policy *policy)
{
	return policy->window.waits &&
	       policy->window.cpu_ns > pow(ALARM_FACTOR, 1 + policy->false_alarms) *
					       policy->untuned_cpu_ns * policy->window.waits;
}

static void watch(struct wait_policy *policy)
{
	const struct wait_policy_totals *window = &policy->window;
	bool is_due = policy->last.ns >= policy->due_ns;

	if (policy->verdict == WAIT_POLICY_UNTUNED) {
		if (has_slowed(policy) || (is_due && window->waits))
			start_trial(policy, !is_due);
	} else if (policy->verdict == WAIT_POLICY_UNCOUNTED) {
		if (is_due)
			policy->verdict = WAIT_POLICY_RARE;
	} else if (!is_rare(window)) {
		if (is_due)
			start_trial(policy, false);
		else
			policy->verdict = policy->winner;
	} else if ((double)window->sleeps * SECOND > (double)MOST_SLEEPS * window->ns) {
		rest(policy, WAIT_POLICY_UNCOUNTED, REST);
	} else if (window->waits) {
		policy->verdict = WAIT_POLICY_RARE;
	}
	policy->window = (struct wait_policy_totals){ 0 };
}

static void measure_limited(struct wait_policy *policy, double cost_ns)
{
	/* A serial phase says nothing of the regions around it. */
	if (!policy->window.waits) {
		rest(policy, policy->verdict, 0);
	} else if (is_rare(&policy->window)) {
		conclude(policy, WAIT_POLICY_RARE, 0);
	} else if (policy->window.waits >= WAITS_TO_JUDGE) {
		policy->second_chance = false;
		policy->limited_ns = cost_ns;
		policy->limited_waits = policy->window.waits;
		enter(policy, WAIT_POLICY_TRYING_UNTUNED);
	}
}

static void measure_untuned(struct wait_policy *policy, const struct wait_policy_sample *sample,
			    double cost_ns)
{
	double count = policy->window.waits;
	double gain = cost_ns * policy->limited_waits / (policy->limited_ns * fmax(count, 1));
	bool expected = policy->winner == WAIT_POLICY_LIMITED || sample->limits_usually_win;

	if (count < WAITS_TO_JUDGE && cost_ns < MARGIN * policy->limited_ns)
		return;
	/* A quota stops the CPUs one by one, and a window that meets that is far from typical. */
	if (sample->throttled && gain >= MARGIN && !policy->second_chance) {
		policy->second_chance = true;
		enter(policy, WAIT_POLICY_TRYING_UNTUNED);
		policy->settling = true;
		return;
	}
	policy->untuned_cpu_ns = policy->window.cpu_ns / fmax(count, 1);
	if (gain < MARGIN)
		conclude(policy, WAIT_POLICY_UNTUNED,
			 gain > NEAR_TIE && policy->winner != WAIT_POLICY_UNTUNED ? SHORT_REST :
										    REST);
	else if (expected)
		conclude(policy, WAIT_POLICY_LIMITED, REST);
	else
		conclude(policy, WAIT_POLICY_LIMITED, gain >= CLEAR_GAIN ? SHORT_REST : 0);
}

void wait_policy_step(struct wait_policy *policy, const struct wait_policy_sample *sample)
{
	double cpu_ns, cost_ns;

	if (!policy->began_ns) {
		policy->began_ns = sample->totals.ns;
		policy->due_ns = policy->began_ns + TRIAL_DELAY;
		policy->last = sample->totals;
		if (!sample->limits_usually_win)
			start_trial(policy, false);
		return;
	}
	take_sample(policy, sample);
	/* The ticks at which CPU time is added need not fall evenly into a window. */
	cpu_ns = fmin(policy->window.cpu_ns, (double)sample->threads * policy->window.ns);
	cost_ns = fmax(policy->window.ns, cpu_ns / sample->capacity);
	if (policy->stage != WAIT_POLICY_RESTING && policy->last.ns >= policy->due_ns)
		rest(policy, policy->verdict, SHORT_REST);
	else if (policy->window.ns + JITTER < window_length(policy))
		return;
	else if (policy->stage == WAIT_POLICY_RESTING)
		watch(policy);
	else if (policy->stage == WAIT_POLICY_TRYING_LIMITED)
		measure_limited(policy, cost_ns);
	else
		measure_untuned(policy, sample, cost_ns);
}

bool wait_policy_is_untuned(const struct wait_policy *policy)
{
	if (policy->stage != WAIT_POLICY_RESTING)
		return policy->stage == WAIT_POLICY_TRYING_UNTUNED;
	return policy->verdict == WAIT_POLICY_UNTUNED || policy->verdict == WAIT_POLICY_UNCOUNTED;
}
