/* SPDX-License-Identifier: MIT */
/* Learns what size of team suits each site. Pure: tallies and a clock in, a plan out. */
#ifndef CORELEND_COMMON_LEARN_OPENMP_TEAM_SIZE_H
#define CORELEND_COMMON_LEARN_OPENMP_TEAM_SIZE_H

#include <corelend/teams.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/learn/gain.h"

#define TEAM_SIZE_VERDICTS CORELEND_TEAM_SITES

/**
 * struct team_model - what is known of a program, in this run or from its last
 * @width: the largest team that pays, or 0 if none was found too large
 * @count: of @verdicts
 * @verdicts: for each site that has been tried: whether it is better off with a team of one, and
 *            how long its regions then took
 */
struct team_model {
	unsigned int width;
	size_t count;
	struct team_verdict {
		uint32_t key;
		bool serial;
		double region_ns;
	} verdicts[TEAM_SIZE_VERDICTS];
};

struct team_size_tally {
	double regions, ns, long_ns;
};

/**
 * struct team_size_site - one site of the channel
 * @key: as there
 * @most: as there
 * @seen: its tallies at the last step
 * @recent: the steady one fades with time; the others cover the present trial
 * @on_trial: in the challenger's slices it is serial if it is otherwise not, and the reverse
 * @wins: trials running that the challenger has won
 * @team_gain: how many times as fast as one thread its team was in this audit, or 0
 * @regions: how many it had started at the last step
 */
struct team_size_site {
	uint32_t key, most;
	struct corelend_team_tally seen[CORELEND_ARM_COUNT];
	struct team_size_tally recent[CORELEND_ARM_COUNT];
	bool on_trial;
	unsigned int wins;
	double team_gain;
	uint64_t regions;
};

enum team_size_stage {
	TEAM_SIZE_RESTING,
	TEAM_SIZE_WIDENING,
	TEAM_SIZE_NARROWING,
	TEAM_SIZE_SORTING, /* sites into those that gain from a team and those that do not */
};

/**
 * struct team_size - one process's
 * @model: the result
 * @changed: @model is worth storing again
 * @trials: how many were run
 * @gain: the other result: the whole program's speed by threads, as of the last series of trials
 * @gain_expiry_ns: when that is forgotten, should there be no further one
 * @least_rate: of regions a nanosecond; below it the program has changed, and @gain goes sooner
 * @fresh_regions: how many it has started since the next
 * @fresh_since_ns: when that rate was last looked at
 * @widths: the speed of its teams alone, at the widths that this audit has tried
 * @untimed: since the last series, some team has run whose time the tallies lack
 * @cpus: the most threads that a team may have, or 0 while trials are not allowed
 * @stage: what the trial asks
 * @trial_threads: the challenger's width, unless sites are being sorted
 * @wins: trials running that this has won
 * @trial_ns: how long the trial lasts
 * @trial_end_ns: when it ends
 * @audit_ns: when every choice is next tried again
 * @began_ns: the time of team_size_init()
 * @stepped_ns: and of the last step
 * @steady_ns: the time that the steady tallies cover, fading as they do
 * @saved_ns: of that, what changes of width have since taken out of the tallies
 * @site_count: of @sites
 * @sites: as the channel numbers them; the rest are never touched
 */
struct team_size {
	struct team_model model;
	bool changed;
	unsigned int trials;
	struct gain_curve gain;
	uint64_t gain_expiry_ns;
	double least_rate, fresh_regions;
	uint64_t fresh_since_ns;
	struct gain_curve widths;
	bool untimed;

	unsigned int cpus;
	enum team_size_stage stage;
	unsigned int trial_threads, wins;
	uint64_t trial_ns, trial_end_ns, audit_ns, began_ns, stepped_ns;
	double steady_ns, saved_ns;
	size_t site_count;
	struct team_size_site sites[CORELEND_TEAM_SITES];
};

void team_size_init(struct team_size *team_size, const struct team_model *remembered,
		    uint64_t now_ns, uint32_t seed);

/* Takes a copy of the channel's sites. With fewer than two @cpus there are no trials. */
void team_size_step(struct team_size *team_size, const struct corelend_team_site *sites,
		    size_t count, unsigned int cpus, uint64_t now_ns);

/* Says that the program has ended, so that a clear result counts without being confirmed. */
void team_size_conclude(struct team_size *team_size);

/* Fills in all of @plan but its CPUs. */
void team_size_plan(const struct team_size *team_size, struct corelend_team_plan *plan);

bool team_size_is_serial(const struct team_size *team_size, uint32_t key);

#endif
