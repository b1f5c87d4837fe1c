// SPDX-License-Identifier: MIT
/*
 * Each thread looks at its own commits, one short window at a time, and notes which sites they
 * came from: its mix. When a window does not agree with its phase but with another, the thread has
 * entered that, and the whole program is taken to be in it. A new phase takes two windows in a row
 * that agree with each other, since one may hold the end of a phase and the start of the next.
 *
 * Only a change in a thread's own mix counts. The program's total mix would also change whenever
 * threads with different roles take turns, and so with the very configuration that is on trial.
 *
 * No lock is needed: a race can at worst put a moment of the run down to the wrong phase.
 */
#include "lib/tm/phases.h"

#include <string.h>

#include "lib/tm/periods.h"

/* A window lasts this long at first, and longer in a program whose mixes alternate too fast. */
#define SHORTEST_WINDOW_NS 200000
#define MOST_DOUBLINGS 7

/* A phase of fewer windows than this doubles them, and one of more than that halves them. */
#define FLEETING_WINDOWS 12
#define LASTING_WINDOWS 96

/* So many windows in a row that agree with nothing double them too. */
#define MOST_DOUBTS 4

/* A site is major if the busiest has at most this many times its commits. */
#define MAJOR_FACTOR 3

/* Enough that a window seldom misses a major site. */
#define WINDOW_COMMITS 48

/* A phase that no thread was in for this long has ended. It is more than any waits for a slot. */
#define ABANDONED_NS 300000000
#define CONFIRMATION_INTERVAL_NS (ABANDONED_NS / 16)

/* A mix has a bit for each bucket that is present, and above those one for each that is major. */
#define PRESENT(mix) ((mix) & ((1U << CORELEND_SITES) - 1))
#define MAJOR(mix) ((mix) >> CORELEND_SITES)

static struct {
	uint32_t current;
	uint32_t doublings;
	uint64_t entered_ns;
	uint64_t confirmed_ns;
	/* 0 while the number is free. An entry never changes after that. */
	uint32_t mixes[CORELEND_PHASES];
} phases cache_aligned;

uint32_t tm_phase(void)
{
	return load_relaxed(&phases.current);
}

static uint32_t current_mix(void)
{
	return load_relaxed(&phases.mixes[tm_phase()]);
}

static uint64_t window_ns(void)
{
	return (uint64_t)SHORTEST_WINDOW_NS << load_relaxed(&phases.doublings);
}

static void resize_windows(int step)
{
	uint32_t doublings = load_relaxed(&phases.doublings) + step;

	if (doublings <= MOST_DOUBLINGS)
		store_relaxed(&phases.doublings, doublings);
}

/* Shares may shift and rare sites come and go, as long as what is major in one is in the other. */
static bool agree(uint32_t one, uint32_t other)
{
	return one && other && !(MAJOR(one) & ~PRESENT(other)) && !(MAJOR(other) & ~PRESENT(one));
}

/* Returns CORELEND_PHASES if no phase agrees with @mix, and none is to be @added. */
static uint32_t number_of(uint32_t mix, bool added)
{
	if (agree(mix, current_mix()))
		return tm_phase();
	for (uint32_t number = 0; number < CORELEND_PHASES - 1; number++) {
		if (added && !load_relaxed(&phases.mixes[number]))
			compare_and_swap(&phases.mixes[number], 0, mix);
		if (agree(mix, load_relaxed(&phases.mixes[number])))
			return number;
	}
	return CORELEND_PHASES - added;
}

static void begin_window(struct tm_thread *self, uint64_t now_ns)
{
	self->window.began_ns = now_ns;
	memcpy(self->window.commits, self->sampler.counts->site_commits,
	       sizeof(self->window.commits));
}

/* Returns 0 while the window has too few commits to tell. */
static uint32_t mix_of_window(const struct tm_thread *self)
{
	uint64_t commits[CORELEND_SITES], total = 0, most = 0;
	uint32_t mix = 0;

	for (unsigned int bucket = 0; bucket < CORELEND_SITES; bucket++) {
		commits[bucket] = load_relaxed(&self->sampler.counts->site_commits[bucket]) -
				  self->window.commits[bucket];
		total += commits[bucket];
		most = commits[bucket] > most ? commits[bucket] : most;
	}
	for (unsigned int bucket = 0; bucket < CORELEND_SITES; bucket++) {
		mix |= (commits[bucket] > 0) << bucket;
		mix |= (commits[bucket] * MAJOR_FACTOR >= most) << (CORELEND_SITES + bucket);
	}
	return total < WINDOW_COMMITS ? 0 : mix;
}

void tm_phase_meet_site(struct tm_thread *self, unsigned int bucket, uint64_t now_ns)
{
	self->sampler.known_sites |= 1U << bucket;
	if (!(current_mix() & 1U << bucket))
		tm_period_flag(CORELEND_PERIOD_MIXED);
	/* A window that begins with the new phase is the sooner to show it. */
	begin_window(self, now_ns);
}

static bool declare(uint32_t number, uint64_t now_ns)
{
	uint64_t windows = (now_ns - load_relaxed(&phases.entered_ns)) / window_ns();

	if (number == tm_phase())
		return false;
	resize_windows((windows < FLEETING_WINDOWS) - (windows > LASTING_WINDOWS));
	store_relaxed(&phases.entered_ns, now_ns);
	store_relaxed(&phases.confirmed_ns, now_ns);
	store_relaxed(&phases.current, number);
	return true;
}

/* The thread goes on as before, though others may have taken the program to another phase. */
static bool stay(const struct tm_window *window, uint64_t now_ns)
{
	int64_t unconfirmed_ns = now_ns - load_relaxed(&phases.confirmed_ns);

	if (window->phase != tm_phase()) {
		tm_period_flag(CORELEND_PERIOD_ROLES);
		return unconfirmed_ns > ABANDONED_NS && declare(window->phase, now_ns);
	}
	if (unconfirmed_ns > CONFIRMATION_INTERVAL_NS)
		store_relaxed(&phases.confirmed_ns, now_ns);
	return false;
}

bool tm_phase_check(struct tm_thread *self, uint64_t now_ns)
{
	struct tm_window *window = &self->window;
	uint32_t mix = now_ns - window->began_ns < window_ns() ? 0 : mix_of_window(self);
	uint32_t doubtful_mix = window->doubtful_mix, number;

	if (!mix)
		return false;
	begin_window(self, now_ns);
	window->doubtful_mix = 0;
	if (agree(mix, window->mix)) {
		window->doubts = 0;
		return stay(window, now_ns);
	}
	if (!agree(mix, current_mix()))
		tm_period_flag(CORELEND_PERIOD_MIXED);
	number = agree(mix, doubtful_mix) ? number_of(mix | PRESENT(doubtful_mix), true) :
					    number_of(mix, false);
	if (number == CORELEND_PHASES) {
		window->doubtful_mix = mix;
		resize_windows(++window->doubts % MOST_DOUBTS == 0);
		return false;
	}
	window->doubts = 0;
	window->phase = number;
	window->mix = load_relaxed(&phases.mixes[window->phase]) ?: mix;
	self->sampler.known_sites = PRESENT(mix | window->mix);
	return declare(window->phase, now_ns);
}
