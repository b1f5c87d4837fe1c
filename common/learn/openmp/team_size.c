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

/* A site is tried if a trial would meet this many of its regions, and judged on this many a side. */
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

bool sizer_is_serial(const struct sizer *sizer, uint32_t key)
{
	const struct team_verdict *verdict = find_verdict(&sizer->model, key);

	return verdict && verdict->serial;
}

static double mean_ns(const struct sizer_tally *tally)
{
	return tally->regions > 0 ? tally->ns / tally->regions : 0;
}

static void drop_verdict(struct team_model *model, const struct team_verdict *verdict)
{
	size_t index = verdict - model->verdicts;

	memmove(&model->verdicts[index], verdict + 1, (--model->count - index) * sizeof(*verdict));
}

/* The newest go last, and the oldest makes room: it may be of a library's earlier build. */
static void pass_verdict(struct sizer *sizer, struct sizer_site *site, bool serial,
			 double region_ns)
{
	struct team_model *model = &sizer->model;
	const struct team_verdict *earlier = find_verdict(model, site->key);

	sizer->changed |= !earlier || earlier->serial != serial;
	if (serial != (earlier && earlier->serial)) {
		site->recent[CORELEND_ARM_STEADY] = (struct sizer_tally){ 0 };
		sizer->widths.count = 0;
		sizer->untimed |= !serial;
	}
	if (earlier || model->count == SIZER_VERDICTS)
		drop_verdict(model, earlier ?: model->verdicts);
	model->verdicts[model->count++] = (struct team_verdict){ site->key, serial, region_ns };
	site->on_trial = false;
	site->wins = 0;
}

static uint64_t trial_length(const struct sizer *sizer)
{
	return MIN(MAX((sizer->stepped_ns - sizer->began_ns) / PATIENCE, SHORTEST_TRIAL),
		   LONGEST_TRIAL);
}

static void take_tallies(struct sizer *sizer, struct sizer_site *site,
			 const struct corelend_team_site *sample, double fading)
{
	const struct team_verdict *verdict = find_verdict(&sizer->model, sample->key);

	site->key = sample->key;
	site->most = sample->most;
	sizer->untimed |= !sample->most && sample->requested > 1 &&
			  sample->regions != site->regions;
	sizer->fresh_regions += saturating_delta(site->regions, sample->regions);
	site->regions = sample->regions;
	site->recent[CORELEND_ARM_STEADY].regions *= fading;
	site->recent[CORELEND_ARM_STEADY].ns *= fading;
	for (enum corelend_team_arm arm = 0; arm < CORELEND_ARM_COUNT; arm++) {
		struct sizer_tally fresh = {
			saturating_delta(site->seen[arm].regions, sample->tallies[arm].regions),
			saturating_delta(site->seen[arm].ns, sample->tallies[arm].ns),
			saturating_delta(site->seen[arm].long_ns, sample->tallies[arm].long_ns),
		};

		site->seen[arm] = sample->tallies[arm];
		site->recent[arm].regions += fresh.regions;
		site->recent[arm].ns += fresh.ns;
		site->recent[arm].long_ns += fresh.long_ns;
		if (arm == CORELEND_ARM_STEADY && sizer->cpus && verdict && verdict->serial &&
		    fresh.ns > GROWTH_NS && mean_ns(&fresh) > GROWTH_FACTOR * verdict->region_ns) {
			site->on_trial = false;
			drop_verdict(&sizer->model, verdict);
			sizer->changed = true;
		}
	}
}

/* The largest team that any site may have now, given a width. */
static unsigned int team_size(const struct sizer *sizer, unsigned int width)
{
	unsigned int most = 0;

	for (size_t index = 0; index < sizer->site_count; index++)
		most = MAX(most, sizer->sites[index].most);
	return MIN(MIN(most, sizer->cpus), width ?: most);
}

static bool is_frequent(const struct sizer *sizer, const struct sizer_site *site)
{
	return site->most > 1 && site->recent[CORELEND_ARM_STEADY].regions * trial_length(sizer) >
					 REGIONS_TO_TRY * sizer->steady_ns;
}

static bool is_worth_trying(const struct sizer *sizer, const struct sizer_site *site)
{
	return is_frequent(sizer, site) &&
	       (site->recent[CORELEND_ARM_STEADY].ns > LEAST_SHARE * sizer->steady_ns ||
		sizer_is_serial(sizer, site->key));
}

static bool can_judge(const struct sizer_site *site)
{
	return site->recent[CORELEND_ARM_INCUMBENT].regions >= REGIONS_TO_JUDGE &&
	       site->recent[CORELEND_ARM_CHALLENGER].regions >= REGIONS_TO_JUDGE;
}

/*
 * A region's mean time under the challenger, given the two teams. One long region would decide a
 * trial by the side that it fell on, so those count only against the smaller team. The steady mean
 * shows regions that the trial did not meet, where it is over @tolerance times the incumbent's.
 */
static double expected_ns(const struct sizer_site *site, double scaling, double tolerance,
			  double *incumbent_ns)
{
	struct sizer_tally incumbent = site->recent[CORELEND_ARM_INCUMBENT];
	struct sizer_tally challenger = site->recent[CORELEND_ARM_CHALLENGER];
	struct sizer_tally *larger = scaling > 1 ? &incumbent : &challenger;

	*incumbent_ns = fmax(mean_ns(&site->recent[CORELEND_ARM_STEADY]), mean_ns(&incumbent));
	if (!can_judge(site))
		return *incumbent_ns * scaling;
	larger->ns = fmax(larger->ns - larger->long_ns, 0);
	return mean_ns(&challenger) +
	       fmax(*incumbent_ns - tolerance * mean_ns(&incumbent), 0) * scaling;
}

/* The site's time under the challenger over that under the incumbent, whose teams are as given. */
static double relative_time(const struct sizer_site *site, unsigned int incumbent,
			    unsigned int challenger, double tolerance)
{
	double scaling = (double)MIN(incumbent, site->most) / MIN(challenger, site->most);
	double incumbent_ns, ns = expected_ns(site, scaling, tolerance, &incumbent_ns);

	return incumbent_ns && scaling != 1 ? ns / incumbent_ns : scaling;
}

static double team_time(const struct sizer *sizer, const struct sizer_site *site)
{
	return site->most > 1 && !sizer_is_serial(sizer, site->key) ?
		       site->recent[CORELEND_ARM_STEADY].ns :
		       0;
}

/* Trials give only ratios. So the first width is taken to scale, and the others follow from it. */
static void note_width(struct sizer *sizer, unsigned int size, unsigned int tried, double speedup)
{
	if (!sizer->widths.count)
		gain_record(&sizer->widths, size, size);
	gain_record(&sizer->widths, tried, gain_speed_on(&sizer->widths, size) * speedup);
}

static void draw_gain(struct sizer *sizer)
{
	unsigned int size = team_size(sizer, sizer->model.width);
	double teams_ns = 0, alone_ns = 0, regions = 0, serial_ns;
	bool untimed = sizer->untimed;
	struct gain_curve *gain = &sizer->gain;

	*gain = (struct gain_curve){ 0 };
	sizer->untimed = false;
	if (untimed)
		return;
	for (const struct sizer_site *site = sizer->sites; site < sizer->sites + sizer->site_count;
	     site++) {
		regions += site->recent[CORELEND_ARM_STEADY].regions;
		teams_ns += team_time(sizer, site);
		alone_ns += team_time(sizer, site) * (site->team_gain ?: MIN(size, site->most));
	}
	serial_ns = fmax(sizer->steady_ns - sizer->saved_ns - teams_ns, 0);
	note_width(sizer, size, 1, alone_ns ? teams_ns / alone_ns : 1);
	/* On past the widest that was tried, for a program that has had too few CPUs to try more. */
	for (unsigned int threads = 1; threads <= CORELEND_MAX_CPUS;
	     threads += powerof2(threads) ? (threads + 1) / 2 : threads / 3)
		gain_record(gain, threads,
			    SECOND / (serial_ns +
				      teams_ns * gain_speed_on(&sizer->widths, size) /
					      gain_speed_on(&sizer->widths,
							    MIN(threads,
								sizer->model.width ?: threads))));
	sizer->least_rate = regions / (serial_ns + alone_ns) / GROWTH_FACTOR;
	/* Two audits' time. */
	sizer->gain_expiry_ns = sizer->stepped_ns + 2 * PATIENCE * trial_length(sizer);
}

/* A program that was left one core has no trials and no tallies, and must get to ask again. */
static void doubt_gain(struct sizer *sizer)
{
	uint64_t elapsed_ns = sizer->stepped_ns - sizer->fresh_since_ns;

	if (elapsed_ns < RATE_WINDOW)
		return;
	if (sizer->stepped_ns >= sizer->gain_expiry_ns ||
	    sizer->fresh_regions < sizer->least_rate * elapsed_ns)
		sizer->gain.count = 0;
	sizer->fresh_regions = 0;
	sizer->fresh_since_ns = sizer->stepped_ns;
}

static void start_trial(struct sizer *sizer, enum sizer_stage stage)
{
	for (size_t index = 0; index < sizer->site_count; index++) {
		struct sizer_tally *recent = sizer->sites[index].recent;

		recent[CORELEND_ARM_INCUMBENT] = (struct sizer_tally){ 0 };
		recent[CORELEND_ARM_CHALLENGER] = (struct sizer_tally){ 0 };
	}
	sizer->stage = stage;
	sizer->trial_ns = trial_length(sizer);
	sizer->trial_end_ns = sizer->stepped_ns + sizer->trial_ns;
	sizer->trials++;
}

static void rest(struct sizer *sizer)
{
	sizer->stage = SIZER_RESTING;
	sizer->wins = 0;
	for (size_t index = 0; index < sizer->site_count; index++) {
		sizer->sites[index].on_trial = false;
		sizer->sites[index].wins = 0;
	}
}

static void start_sorting(struct sizer *sizer, bool only_untried)
{
	bool any = false;

	rest(sizer);
	for (struct sizer_site *site = sizer->sites; site < sizer->sites + sizer->site_count;
	     site++) {
		site->on_trial = is_worth_trying(sizer, site) &&
				 !(only_untried && find_verdict(&sizer->model, site->key));
		any |= site->on_trial;
	}
	if (any)
		start_trial(sizer, SIZER_SORTING);
}

/* Tries the next width in the stage's direction. False if there is none, or it cannot be judged. */
static bool start_width(struct sizer *sizer, enum sizer_stage stage)
{
	unsigned int size = team_size(sizer, sizer->model.width);
	double covered_ns = 0, all_ns = 0;

	for (size_t index = 0; index < sizer->site_count; index++) {
		double ns = team_time(sizer, &sizer->sites[index]);

		all_ns += ns;
		covered_ns += is_frequent(sizer, &sizer->sites[index]) ? ns : 0;
	}
	sizer->wins = 0;
	sizer->trial_threads = stage == SIZER_WIDENING ? team_size(sizer, size * 3 / 2) :
							 size * 2 / 3;
	if (sizer->trial_threads < 2 || sizer->trial_threads == size || !all_ns ||
	    (stage == SIZER_NARROWING && covered_ns < LEAST_COVERAGE * all_ns))
		return false;
	start_trial(sizer, stage);
	return true;
}

static bool has_won(double gain, bool narrows)
{
	return gain >= (narrows ? NARROWING_MARGIN : 1);
}

static void judge_width(struct sizer *sizer)
{
	unsigned int size = team_size(sizer, sizer->model.width);
	double incumbent_ns = 0, challenger_ns = 0;
	enum sizer_stage stage = sizer->stage;

	for (struct sizer_site *site = sizer->sites; site < sizer->sites + sizer->site_count;
	     site++) {
		double ns = team_time(sizer, site);

		incumbent_ns += ns;
		challenger_ns += ns ? ns * relative_time(site, size, sizer->trial_threads, 1) : 0;
	}
	note_width(sizer, size, sizer->trial_threads, incumbent_ns / challenger_ns);
	if (!has_won(incumbent_ns / challenger_ns, stage == SIZER_NARROWING)) {
		if (stage == SIZER_NARROWING || !start_width(sizer, SIZER_NARROWING))
			start_sorting(sizer, false);
		return;
	}
	if (++sizer->wins < WINS_NEEDED) {
		start_trial(sizer, stage);
		return;
	}
	/* What the steady tallies would have been, so that the next trial is read against them. */
	for (struct sizer_site *site = sizer->sites; site < sizer->sites + sizer->site_count;
	     site++) {
		double ns = team_time(sizer, site);
		double saved_ns = ns ? ns * (1 - relative_time(site, size, sizer->trial_threads,
							       NOISE_FACTOR)) :
				       0;

		site->recent[CORELEND_ARM_STEADY].ns -= saved_ns;
		sizer->saved_ns += saved_ns;
	}
	sizer->model.width = sizer->trial_threads < team_size(sizer, 0) ? sizer->trial_threads : 0;
	sizer->changed = true;
	if (!start_width(sizer, stage))
		start_sorting(sizer, false);
}

/* Returns whether the site needs another trial. */
static bool judge_site(struct sizer *sizer, struct sizer_site *site, bool is_last)
{
	unsigned int size = team_size(sizer, sizer->model.width);
	bool serial = sizer_is_serial(sizer, site->key);
	double gain = 1 / relative_time(site, serial ? 1 : size, serial ? size : 1, 1);

	site->team_gain = serial ? gain : 1 / gain;
	if (!can_judge(site)) {
		/* It is not asked again at once, or a site that comes in bursts would be for ever. */
		if (!serial && !is_last)
			pass_verdict(sizer, site, false, 0);
		site->on_trial = false;
	} else if (!has_won(gain, !serial)) {
		pass_verdict(sizer, site, serial, mean_ns(&site->recent[CORELEND_ARM_INCUMBENT]));
	} else if (++site->wins >= WINS_NEEDED || (is_last && gain >= CLEAR_GAIN)) {
		pass_verdict(sizer, site, !serial, mean_ns(&site->recent[CORELEND_ARM_CHALLENGER]));
	}
	return site->on_trial;
}

static bool judge_sites(struct sizer *sizer, bool is_last)
{
	bool again = false;

	for (size_t index = 0; index < sizer->site_count; index++)
		if (sizer->sites[index].on_trial && sizer->sites[index].most > 1)
			again |= judge_site(sizer, &sizer->sites[index], is_last);
	return again;
}

static void consider_trial(struct sizer *sizer)
{
	if (sizer->stepped_ns >= sizer->audit_ns)
		sizer->widths.count = 0;
	if (sizer->stepped_ns < sizer->audit_ns)
		start_sorting(sizer, true);
	else if (!start_width(sizer, SIZER_WIDENING) && !start_width(sizer, SIZER_NARROWING))
		start_sorting(sizer, false);
	if (sizer->stage != SIZER_RESTING && sizer->stepped_ns >= sizer->audit_ns)
		sizer->audit_ns = sizer->stepped_ns + PATIENCE * sizer->trial_ns;
}

static void finish_trial(struct sizer *sizer)
{
	if (sizer->stage != SIZER_SORTING)
		judge_width(sizer);
	else if (judge_sites(sizer, false))
		start_trial(sizer, SIZER_SORTING);
	else
		rest(sizer);
	if (sizer->stage == SIZER_RESTING)
		draw_gain(sizer);
}

void sizer_step(struct sizer *sizer, const struct corelend_team_site *sites, size_t count,
		unsigned int cpus, uint64_t now_ns)
{
	double elapsed_ns = saturating_delta(MAX(sizer->stepped_ns, sizer->trial_end_ns), now_ns);
	double fading = exp(-elapsed_ns / (MEMORY_TRIALS * (double)trial_length(sizer)));

	cpus = cpus < 2 ? 0 : cpus;
	/* What was measured with other CPUs says nothing of these. */
	if (cpus != sizer->cpus) {
		rest(sizer);
		sizer->cpus = 0;
		fading = 0;
	}
	sizer->stepped_ns = now_ns;
	sizer->steady_ns = sizer->steady_ns * fading + elapsed_ns;
	sizer->saved_ns *= fading;
	for (; sizer->site_count < count; sizer->site_count++)
		sizer->sites[sizer->site_count] = (struct sizer_site){ 0 };
	sizer->site_count = count;
	for (size_t index = 0; index < count; index++)
		take_tallies(sizer, &sizer->sites[index], &sites[index], fading);
	sizer->cpus = cpus;
	doubt_gain(sizer);
	if (team_size(sizer, sizer->model.width) < 2)
		rest(sizer);
	else if (sizer->stage == SIZER_RESTING)
		consider_trial(sizer);
	else if (now_ns >= sizer->trial_end_ns)
		finish_trial(sizer);
}

void sizer_conclude(struct sizer *sizer)
{
	if (sizer->stage == SIZER_SORTING)
		judge_sites(sizer, true);
	rest(sizer);
}

static void add_rule(struct corelend_team_plan *plan, uint32_t key, uint32_t flag)
{
	uint32_t index = key % CORELEND_TEAM_RULES;

	while (plan->rules[index] && plan->rules[index] >> 32 != key)
		index = (index + 1) % CORELEND_TEAM_RULES;
	plan->rules[index] |= (uint64_t)key << 32 | flag;
}

void sizer_plan(const struct sizer *sizer, struct corelend_team_plan *plan)
{
	_Static_assert(SIZER_VERDICTS + CORELEND_TEAM_SITES <= CORELEND_TEAM_RULES,
		       "every rule must find a place");

	*plan = (struct corelend_team_plan){ 0 };
	for (size_t index = 0; index < sizer->model.count; index++)
		if (sizer->model.verdicts[index].serial)
			add_rule(plan, sizer->model.verdicts[index].key, CORELEND_RULE_SERIAL);
	if (sizer->stage == SIZER_RESTING)
		return;
	for (size_t index = 0; index < sizer->site_count; index++)
		if (sizer->sites[index].on_trial)
			add_rule(plan, sizer->sites[index].key, CORELEND_RULE_ON_TRIAL);
	plan->trial_threads = sizer->stage == SIZER_SORTING ? 0 : sizer->trial_threads;
	plan->slice_ns = sizer->trial_ns / SLICES;
	plan->trial_end_ns = sizer->trial_end_ns;
}

void sizer_init(struct sizer *sizer, const struct team_model *remembered, uint64_t now_ns,
		uint32_t seed)
{
	memset(sizer, 0, offsetof(struct sizer, sites));
	sizer->model = *remembered;
	sizer->began_ns = sizer->stepped_ns = sizer->fresh_since_ns = now_ns;
	if (remembered->count || remembered->width)
		sizer->audit_ns = now_ns + seed % FIRST_AUDIT_MS * MILLISECOND;
}
