// SPDX-License-Identifier: MIT
/*
 * libgomp ends the threads that a smaller team leaves over, unless it is a team of one. So a
 * process has one width, and each site either has a team of that width or is serial.
 *
 * A trial alternates the incumbent and a challenger in short slices, so that both meet the same
 * phase of the program and the same load. The KPI is the time from a region's start to its end,
 * compared only within a site and weighted by the site's share of the time. Counting regions would
 * reward a setting that makes many small ones quick and the few large ones slow. For the same
 * reason, time that a site spends in regions larger than the trial met is taken to scale perfectly.
 *
 * A challenger must win two trials running. All choices are tried again now and then.
 *
 * The same trials tell the arbiter what a core is worth: the time spent in teams shrinks with their
 * width as was measured, and the rest of the program's time does not (Amdahl's law).
 */
#include "common/learn/openmp/team_size.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "common/units.h"

/* A trial lasts one part in this many of the program's age, and an audit rests this many trials. */
#define PATIENCE 32
#define SHORTEST_TRIAL (16 * MILLISECOND)
#define LONGEST_TRIAL SECOND
#define SLICES 16

/* The steady tallies fade by a factor of e in this many trials' time. */
#define MEMORY_TRIALS 8

/*
 * A site is tried if a trial would meet this many of its regions, and judged on this many a side.
 */
#define REGIONS_TO_TRY 48
#define REGIONS_TO_JUDGE 8

/* A site with less of the program's time is not worth a trial. */
#define LEAST_SHARE 0.02

/* The width is tried only if sites that can be judged have this much of the time spent in teams. */
#define LEAST_COVERAGE 0.75

/* Fewer threads must be this many times as fast. More, the untuned direction, win a tie. */
#define NARROWING_MARGIN 1.1
#define WINS_NEEDED 2

/* Two means within this factor differ by chance, which must not add up over a series of widths. */
#define NOISE_FACTOR 1.2

/* A gain that counts unconfirmed, when the program ends first. */
#define CLEAR_GAIN 1.5

/* A serial site gets its team back once its regions are this many times as long, for this long. */
#define GROWTH_FACTOR 4
#define GROWTH_NS (5 * MILLISECOND)

/* Long enough to count the regions of a program that shares its one core with others. */
#define RATE_WINDOW (250 * MILLISECOND)

/* What was remembered is audited at a random age below this, so that short runs correct it too. */
#define FIRST_AUDIT_MS 1000

static const struct team_verdict *find_verdict(const struct team_model *model, uint32_t key)
{
	for (size_t index = 0; index < model->count; index++)
		if (model->verdicts[index].key == key)
			return &model->verdicts[index];
	return NULL;
}

bool team_size_is_serial(const struct team_size *team_size, uint32_t key)
{
	const struct team_verdict *verdict = find_verdict(&team_size->model, key);

	return verdict && verdict->serial;
}

static double mean_ns(const struct team_size_tally *tally)
{
	return tally->regions > 0 ? tally->ns / tally->regions : 0;
}

static void drop_verdict(struct team_model *model, const struct team_verdict *verdict)
{
	size_t index = verdict - model->verdicts;

	memmove(&model->verdicts[index], verdict + 1, (--model->count - index) * sizeof(*verdict));
}

/* The newest go last, and the oldest makes room: it may be of a library's earlier build. */
static void pass_verdict(struct team_size *team_size, struct team_size_site *site, bool serial,
			 double region_ns)
{
	struct team_model *model = &team_size->model;
	const struct team_verdict *earlier = find_verdict(model, site->key);

	team_size->changed |= !earlier || earlier->serial != serial;
	if (serial != (earlier && earlier->serial)) {
		site->recent[CORELEND_ARM_STEADY] = (struct team_size_tally){ 0 };
		team_size->widths.count = 0;
		team_size->untimed |= !serial;
	}
	if (earlier || model->count == TEAM_SIZE_VERDICTS)
		drop_verdict(model, earlier ?: model->verdicts);
	model->verdicts[model->count++] = (struct team_verdict){ site->key, serial, region_ns };
	site->on_trial = false;
	site->wins = 0;
}

static uint64_t trial_length(const struct team_size *team_size)
{
	return MIN(MAX((team_size->stepped_ns - team_size->began_ns) / PATIENCE, SHORTEST_TRIAL),
		   LONGEST_TRIAL);
}

static void take_tallies(struct team_size *team_size, struct team_size_site *site,
			 const struct corelend_team_site *sample, double fading)
{
	const struct team_verdict *verdict = find_verdict(&team_size->model, sample->key);

	site->key = sample->key;
	site->most = sample->most;
	team_size->untimed |= !sample->most && sample->requested > 1 &&
			      sample->regions != site->regions;
	team_size->fresh_regions += saturating_delta(site->regions, sample->regions);
	site->regions = sample->regions;
	site->recent[CORELEND_ARM_STEADY].regions *= fading;
	site->recent[CORELEND_ARM_STEADY].ns *= fading;
	for (enum corelend_team_arm arm = 0; arm < CORELEND_ARM_COUNT; arm++) {
		struct team_size_tally fresh = {
			saturating_delta(site->seen[arm].regions, sample->tallies[arm].regions),
			saturating_delta(site->seen[arm].ns, sample->tallies[arm].ns),
			saturating_delta(site->seen[arm].long_ns, sample->tallies[arm].long_ns),
		};

		site->seen[arm] = sample->tallies[arm];
		site->recent[arm].regions += fresh.regions;
		site->recent[arm].ns += fresh.ns;
		site->recent[arm].long_ns += fresh.long_ns;
		if (arm == CORELEND_ARM_STEADY && team_size->cpus && verdict && verdict->serial &&
		    fresh.ns > GROWTH_NS && mean_ns(&fresh) > GROWTH_FACTOR * verdict->region_ns) {
			site->on_trial = false;
			drop_verdict(&team_size->model, verdict);
			team_size->changed = true;
		}
	}
}

/* The largest team that any site may have now, given a width. */
static unsigned int threads_at_width(const struct team_size *team_size, unsigned int width)
{
	unsigned int most = 0;

	for (size_t index = 0; index < team_size->site_count; index++)
		most = MAX(most, team_size->sites[index].most);
	return MIN(MIN(most, team_size->cpus), width ?: most);
}

static bool is_frequent(const struct team_size *team_size, const struct team_size_site *site)
{
	return site->most > 1 &&
	       site->recent[CORELEND_ARM_STEADY].regions * trial_length(team_size) >
		       REGIONS_TO_TRY * team_size->steady_ns;
}

static bool is_worth_trying(const struct team_size *team_size, const struct team_size_site *site)
{
	return is_frequent(team_size, site) &&
	       (site->recent[CORELEND_ARM_STEADY].ns > LEAST_SHARE * team_size->steady_ns ||
		team_size_is_serial(team_size, site->key));
}

static bool can_judge(const struct team_size_site *site)
{
	return site->recent[CORELEND_ARM_INCUMBENT].regions >= REGIONS_TO_JUDGE &&
	       site->recent[CORELEND_ARM_CHALLENGER].regions >= REGIONS_TO_JUDGE;
}

/*
 * A region's mean time under the challenger, given the two teams. One long region would decide a
 * trial by the side that it fell on, so those count only against the smaller team. The steady mean
 * shows regions that the trial did not meet, where it is over @tolerance times the incumbent's.
 */
static double expected_ns(const struct team_size_site *site, double scaling, double tolerance,
			  double *incumbent_ns)
{
	struct team_size_tally incumbent = site->recent[CORELEND_ARM_INCUMBENT];
	struct team_size_tally challenger = site->recent[CORELEND_ARM_CHALLENGER];
	struct team_size_tally *larger = scaling > 1 ? &incumbent : &challenger;

	*incumbent_ns = fmax(mean_ns(&site->recent[CORELEND_ARM_STEADY]), mean_ns(&incumbent));
	if (!can_judge(site))
		return *incumbent_ns * scaling;
	larger->ns = fmax(larger->ns - larger->long_ns, 0);
	return mean_ns(&challenger) +
	       fmax(*incumbent_ns - tolerance * mean_ns(&incumbent), 0) * scaling;
}

/* The site's time under the challenger over that under the incumbent, whose teams are as given. */
static double relative_time(const struct team_size_site *site, unsigned int incumbent,
			    unsigned int challenger, double tolerance)
{
	double scaling = (double)MIN(incumbent, site->most) / MIN(challenger, site->most);
	double incumbent_ns, ns = expected_ns(site, scaling, tolerance, &incumbent_ns);

	return incumbent_ns && scaling != 1 ? ns / incumbent_ns : scaling;
}

static double team_time(const struct team_size *team_size, const struct team_size_site *site)
{
	return site->most > 1 && !team_size_is_serial(team_size, site->key) ?
		       site->recent[CORELEND_ARM_STEADY].ns :
		       0;
}

/* Trials give only ratios. So the first width is taken to scale, and the others follow from it. */
static void note_width(struct team_size *team_size, unsigned int size, unsigned int tried,
		       double speedup)
{
	if (!team_size->widths.count)
		gain_record(&team_size->widths, size, size);
	gain_record(&team_size->widths, tried, gain_speed_on(&team_size->widths, size) * speedup);
}

static void draw_gain(struct team_size *team_size)
{
	unsigned int size = threads_at_width(team_size, team_size->model.width);
	double teams_ns = 0, alone_ns = 0, regions = 0, serial_ns;
	bool untimed = team_size->untimed;
	struct gain_curve *gain = &team_size->gain;

	*gain = (struct gain_curve){ 0 };
	team_size->untimed = false;
	if (untimed)
		return;
	for (const struct team_size_site *site = team_size->sites;
	     site < team_size->sites + team_size->site_count; site++) {
		regions += site->recent[CORELEND_ARM_STEADY].regions;
		teams_ns += team_time(team_size, site);
		alone_ns += team_time(team_size, site) * (site->team_gain ?: MIN(size, site->most));
	}
	serial_ns = fmax(team_size->steady_ns - team_size->saved_ns - teams_ns, 0);
	note_width(team_size, size, 1, alone_ns ? teams_ns / alone_ns : 1);
	/*
	 * On past the widest that was tried, for a program that has had too few CPUs to try more.
	 */
	for (unsigned int threads = 1; threads <= CORELEND_MAX_CPUS;
	     threads += powerof2(threads) ? (threads + 1) / 2 : threads / 3)
		gain_record(gain, threads,
			    SECOND / (serial_ns +
				      teams_ns * gain_speed_on(&team_size->widths, size) /
					      gain_speed_on(&team_size->widths,
							    MIN(threads, team_size->model.width ?:
										 threads))));
	team_size->least_rate = regions / (serial_ns + alone_ns) / GROWTH_FACTOR;
	/* Two audits' time. */
	team_size->gain_expiry_ns = team_size->stepped_ns + 2 * PATIENCE * trial_length(team_size);
}

/* A program that was left one core has no trials and no tallies, and must get to ask again. */
static void doubt_gain(struct team_size *team_size)
{
	uint64_t elapsed_ns = team_size->stepped_ns - team_size->fresh_since_ns;

	if (elapsed_ns < RATE_WINDOW)
		return;
	if (team_size->stepped_ns >= team_size->gain_expiry_ns ||
	    team_size->fresh_regions < team_size->least_rate * elapsed_ns)
		team_size->gain.count = 0;
	team_size->fresh_regions = 0;
	team_size->fresh_since_ns = team_size->stepped_ns;
}

static void start_trial(struct team_size *team_size, enum team_size_stage stage)
{
	for (size_t index = 0; index < team_size->site_count; index++) {
		struct team_size_tally *recent = team_size->sites[index].recent;

		recent[CORELEND_ARM_INCUMBENT] = (struct team_size_tally){ 0 };
		recent[CORELEND_ARM_CHALLENGER] = (struct team_size_tally){ 0 };
	}
	team_size->stage = stage;
	team_size->trial_ns = trial_length(team_size);
	team_size->trial_end_ns = team_size->stepped_ns + team_size->trial_ns;
	team_size->trials++;
}

static void rest(struct team_size *team_size)
{
	team_size->stage = TEAM_SIZE_RESTING;
	team_size->wins = 0;
	for (size_t index = 0; index < team_size->site_count; index++) {
		team_size->sites[index].on_trial = false;
		team_size->sites[index].wins = 0;
	}
}

static void start_sorting(struct team_size *team_size, bool only_untried)
{
	bool any = false;

	rest(team_size);
	for (struct team_size_site *site = team_size->sites;
	     site < team_size->sites + team_size->site_count; site++) {
		site->on_trial = is_worth_trying(team_size, site) &&
				 !(only_untried && find_verdict(&team_size->model, site->key));
		any |= site->on_trial;
	}
	if (any)
		start_trial(team_size, TEAM_SIZE_SORTING);
}

/* Tries the next width in the stage's direction. False if there is none, or it cannot be judged. */
static bool start_width(struct team_size *team_size, enum team_size_stage stage)
{
	unsigned int size = threads_at_width(team_size, team_size->model.width);
	double covered_ns = 0, all_ns = 0;

	for (size_t index = 0; index < team_size->site_count; index++) {
		double ns = team_time(team_size, &team_size->sites[index]);

		all_ns += ns;
		covered_ns += is_frequent(team_size, &team_size->sites[index]) ? ns : 0;
	}
	team_size->wins = 0;
	team_size->trial_threads = stage == TEAM_SIZE_WIDENING ?
					   threads_at_width(team_size, size * 3 / 2) :
					   size * 2 / 3;
	if (team_size->trial_threads < 2 || team_size->trial_threads == size || !all_ns ||
	    (stage == TEAM_SIZE_NARROWING && covered_ns < LEAST_COVERAGE * all_ns))
		return false;
	start_trial(team_size, stage);
	return true;
}

static bool has_won(double gain, bool narrows)
{
	return gain >= (narrows ? NARROWING_MARGIN : 1);
}

static void judge_width(struct team_size *team_size)
{
	unsigned int size = threads_at_width(team_size, team_size->model.width);
	double incumbent_ns = 0, challenger_ns = 0;
	enum team_size_stage stage = team_size->stage;

	for (struct team_size_site *site = team_size->sites;
	     site < team_size->sites + team_size->site_count; site++) {
		double ns = team_time(team_size, site);

		incumbent_ns += ns;
		challenger_ns += ns ? ns * relative_time(site, size, team_size->trial_threads, 1) :
				      0;
	}
	note_width(team_size, size, team_size->trial_threads, incumbent_ns / challenger_ns);
	if (!has_won(incumbent_ns / challenger_ns, stage == TEAM_SIZE_NARROWING)) {
		if (stage == TEAM_SIZE_NARROWING || !start_width(team_size, TEAM_SIZE_NARROWING))
			start_sorting(team_size, false);
		return;
	}
	if (++team_size->wins < WINS_NEEDED) {
		start_trial(team_size, stage);
		return;
	}
	/* What the steady tallies would have been, so that the next trial is read against them. */
	for (struct team_size_site *site = team_size->sites;
	     site < team_size->sites + team_size->site_count; site++) {
		double ns = team_time(team_size, site);
		double saved_ns = ns ? ns * (1 - relative_time(site, size, team_size->trial_threads,
							       NOISE_FACTOR)) :
				       0;

		site->recent[CORELEND_ARM_STEADY].ns -= saved_ns;
		team_size->saved_ns += saved_ns;
	}
	team_size->model.width = team_size->trial_threads < threads_at_width(team_size, 0) ?
					 team_size->trial_threads :
					 0;
	team_size->changed = true;
	if (!start_width(team_size, stage))
		start_sorting(team_size, false);
}

/* Returns whether the site needs another trial. */
static bool judge_site(struct team_size *team_size, struct team_size_site *site, bool is_last)
{
	unsigned int size = threads_at_width(team_size, team_size->model.width);
	bool serial = team_size_is_serial(team_size, site->key);
	double gain = 1 / relative_time(site, serial ? 1 : size, serial ? size : 1, 1);

	site->team_gain = serial ? gain : 1 / gain;
	if (!can_judge(site)) {
		/*
		 * It is not asked again at once, or a site that comes in bursts would be for ever.
		 */
		if (!serial && !is_last)
			pass_verdict(team_size, site, false, 0);
		site->on_trial = false;
	} else if (!has_won(gain, !serial)) {
		pass_verdict(team_size, site, serial,
			     mean_ns(&site->recent[CORELEND_ARM_INCUMBENT]));
	} else if (++site->wins >= WINS_NEEDED || (is_last && gain >= CLEAR_GAIN)) {
		pass_verdict(team_size, site, !serial,
			     mean_ns(&site->recent[CORELEND_ARM_CHALLENGER]));
	}
	return site->on_trial;
}

static bool judge_sites(struct team_size *team_size, bool is_last)
{
	bool again = false;

	for (size_t index = 0; index < team_size->site_count; index++)
		if (team_size->sites[index].on_trial && team_size->sites[index].most > 1)
			again |= judge_site(team_size, &team_size->sites[index], is_last);
	return again;
}

static void consider_trial(struct team_size *team_size)
{
	if (team_size->stepped_ns >= team_size->audit_ns)
		team_size->widths.count = 0;
	if (team_size->stepped_ns < team_size->audit_ns)
		start_sorting(team_size, true);
	else if (!start_width(team_size, TEAM_SIZE_WIDENING) &&
		 !start_width(team_size, TEAM_SIZE_NARROWING))
		start_sorting(team_size, false);
	if (team_size->stage != TEAM_SIZE_RESTING && team_size->stepped_ns >= team_size->audit_ns)
		team_size->audit_ns = team_size->stepped_ns + PATIENCE * team_size->trial_ns;
}

static void finish_trial(struct team_size *team_size)
{
	if (team_size->stage != TEAM_SIZE_SORTING)
		judge_width(team_size);
	else if (judge_sites(team_size, false))
		start_trial(team_size, TEAM_SIZE_SORTING);
	else
		rest(team_size);
	if (team_size->stage == TEAM_SIZE_RESTING)
		draw_gain(team_size);
}

void team_size_step(struct team_size *team_size, const struct corelend_team_site *sites,
		    size_t count, unsigned int cpus, uint64_t now_ns)
{
	double elapsed_ns = saturating_delta(MAX(team_size->stepped_ns, team_size->trial_end_ns),
					     now_ns);
	double fading = exp(-elapsed_ns / (MEMORY_TRIALS * (double)trial_length(team_size)));

	cpus = cpus < 2 ? 0 : cpus;
	/* What was measured with other CPUs says nothing of these. */
	if (cpus != team_size->cpus) {
		rest(team_size);
		team_size->cpus = 0;
		fading = 0;
	}
	team_size->stepped_ns = now_ns;
	team_size->steady_ns = team_size->steady_ns * fading + elapsed_ns;
	team_size->saved_ns *= fading;
	for (; team_size->site_count < count; team_size->site_count++)
		team_size->sites[team_size->site_count] = (struct team_size_site){ 0 };
	team_size->site_count = count;
	for (size_t index = 0; index < count; index++)
		take_tallies(team_size, &team_size->sites[index], &sites[index], fading);
	team_size->cpus = cpus;
	doubt_gain(team_size);
	if (threads_at_width(team_size, team_size->model.width) < 2)
		rest(team_size);
	else if (team_size->stage == TEAM_SIZE_RESTING)
		consider_trial(team_size);
	else if (now_ns >= team_size->trial_end_ns)
		finish_trial(team_size);
}

void team_size_conclude(struct team_size *team_size)
{
	if (team_size->stage == TEAM_SIZE_SORTING)
		judge_sites(team_size, true);
	rest(team_size);
}

static void add_rule(struct corelend_team_plan *plan, uint32_t key, uint32_t flag)
{
	uint32_t index = key % CORELEND_TEAM_RULES;

	while (plan->rules[index] && plan->rules[index] >> 32 != key)
		index = (index + 1) % CORELEND_TEAM_RULES;
	plan->rules[index] |= (uint64_t)key << 32 | flag;
}

void team_size_plan(const struct team_size *team_size, struct corelend_team_plan *plan)
{
	_Static_assert(TEAM_SIZE_VERDICTS + CORELEND_TEAM_SITES <= CORELEND_TEAM_RULES,
		       "every rule must find a place");

	*plan = (struct corelend_team_plan){ 0 };
	for (size_t index = 0; index < team_size->model.count; index++)
		if (team_size->model.verdicts[index].serial)
			add_rule(plan, team_size->model.verdicts[index].key, CORELEND_RULE_SERIAL);
	if (team_size->stage == TEAM_SIZE_RESTING)
		return;
	for (size_t index = 0; index < team_size->site_count; index++)
		if (team_size->sites[index].on_trial)
			add_rule(plan, team_size->sites[index].key, CORELEND_RULE_ON_TRIAL);
	plan->trial_threads = team_size->stage == TEAM_SIZE_SORTING ? 0 : team_size->trial_threads;
	plan->slice_ns = team_size->trial_ns / SLICES;
	plan->trial_end_ns = team_size->trial_end_ns;
}

void team_size_init(struct team_size *team_size, const struct team_model *remembered,
		    uint64_t now_ns, uint32_t seed)
{
	memset(team_size, 0, offsetof(struct team_size, sites));
	team_size->model = *remembered;
	team_size->began_ns = team_size->stepped_ns = team_size->fresh_since_ns = now_ns;
	if (remembered->count || remembered->width)
		team_size->audit_ns = now_ns + seed % FIRST_AUDIT_MS * MILLISECOND;
}
