// SPDX-License-Identifier: MIT
#include "common/learn/recommend/trial.h"

#include <math.h>

#include "common/units.h"

/* A trial ends when its rate is known to within this share, from this many intervals or more... */
#define WANTED_ERROR 0.03
#define FEWEST_INTERVALS 3
/* ...or after this long, if it has seen enough work to count... */
#define USUAL_LIMIT (27 * MILLISECOND)
#define LEAST_WORK 30
/* ...or after this long in any case. */
#define LONGEST_TRIAL SECOND

/* The usual limit of a brief trial, and its least length: short intervals hide slower swings. */
#define BRIEF_LIMIT (3500 * MICROSECOND)
#define SHORTEST_BRIEF_TRIAL (1400 * MICROSECOND)

/* Where threads depend on each other no trial is brief, and none is shorter than this. */
#define SHORTEST_TRIAL (6 * MILLISECOND)

/*
 * It is cut short when even two standard errors more would leave it below this share of the best.
 */
#define HOPELESS_SHARE 0.8

/* So is a brief one, when even two less would leave it this many times the best. */
#define RUNAWAY_FACTOR 1.25

/*
 * Under a share, threads in excess of it must make their CPU time this much more fruitful to stay.
 * A trial then lasts the usual limit at least, since CPU time moves by scheduler ticks.
 */
#define GREED_SURCHARGE 1.4

/* Neighbours and drift, which no short trial can see: 2% of the rate. */
#define LEAST_VARIANCE 4e-4

/*
 * How far sampling alone takes the count of updates: deviations, and gaps that the trial's ends
 * cut.
 */
#define SAMPLING_DEVIATIONS 3
#define UNFINISHED_GAPS 4

/* With a smaller share of updates, the other transactions may be waiting for those. */
#define RARE_UPDATES 0.01

/*
 * Where threads have roles, the total is that of the threads that never pause, while the program
 * more likely waits for those that commit least. So their site has this weight in a geometric mean
 * with the total, which still decides if they keep a pace of their own.
 */
#define RARE_SITE_WEIGHT 0.85

/* A site starves below this share of its untuned rate, if that predicts enough commits to tell. */
#define STARVED_SHARE 0.1
#define LEAST_EXPECTED_COMMITS 10

/* Where nothing polls, any site may be what the program waits for, and this share is the limit. */
#define SLOWED_SHARE 0.75

void counts_accumulate(struct corelend_counts *sum, const struct corelend_counts *before,
		       const struct corelend_counts *after)
{
	static const struct corelend_counts zeroes;
	const __u64 *first = (const __u64 *)(before ?: &zeroes), *last = (const __u64 *)after;
	__u64 *totals = (__u64 *)sum;

	for (size_t index = 0; index < sizeof(*sum) / sizeof(__u64); index++)
		totals[index] += saturating_delta(first[index], last[index]);
}

enum kpi kpi_choose(const struct corelend_counts *counts)
{
	if (counts->progress)
		return KPI_PROGRESS;
	return counts->updates ? KPI_UPDATES : KPI_COMMITS;
}

void metric_calibrate(struct metric *metric, const struct corelend_counts *counts)
{
	metric->kpi = kpi_choose(counts);
	metric->update_share = fmin(counts->updates / fmax(counts->commits, 1), 1);
}

void metric_weigh_roles(struct metric *metric, const struct interval *untuned)
{
	const struct corelend_counts *counts = &untuned->counts;
	uint64_t least = counts->commits;

	if (!(untuned->flags & CORELEND_PERIOD_ROLES) || untuned->flags & CORELEND_PERIOD_POLLED)
		return;
	for (unsigned int site = 0; site < CORELEND_SITES; site++) {
		if (counts->site_commits[site] >= LEAST_WORK &&
		    counts->site_commits[site] < least) {
			least = counts->site_commits[site];
			metric->rare_share = (double)least / counts->commits;
			metric->rare_site = site;
		}
	}
}

const char *kpi_name(enum kpi kpi)
{
	static const char *const names[] = { "progress", "updates", "commits" };

	return names[kpi];
}

static double kpi_work(enum kpi kpi, const struct corelend_counts *counts)
{
	if (kpi == KPI_PROGRESS)
		return counts->progress;
	return kpi == KPI_UPDATES ? counts->updates : counts->commits;
}

void trial_add(struct trial *trial, const struct interval *interval)
{
	if (!interval->duration_ns)
		return;
	trial->intervals++;
	for (enum kpi kpi = 0; kpi < KPI_COUNT; kpi++)
		trial->weighted_squares[kpi] += pow(kpi_work(kpi, &interval->counts), 2) /
						interval->duration_ns;
	trial->sum.duration_ns += interval->duration_ns;
	trial->sum.cpu_ns += interval->cpu_ns;
	counts_accumulate(&trial->sum.counts, NULL, &interval->counts);
	trial->sum.flags |= interval->flags;
	trial->sum.alive = interval->alive;
	for (size_t word = 0; word < ARRAY_SIZE(interval->active.words); word++)
		trial->sum.active.words[word] |= interval->active.words[word];
}

/* The runtime does not see a thread that polls many places in turn, but then updates are rare. */
static bool may_poll(const struct trial *trial)
{
	return trial->sum.flags & CORELEND_PERIOD_POLLED ||
	       trial->metric.update_share < RARE_UPDATES;
}

/*
 * Updates may be estimated from a few samples, while commits are exact. As long as the samples
 * agree with the untuned program's share of updates, nothing is polling and commits are the better
 * count.
 */
static bool commits_will_do(const struct trial *trial)
{
	const struct corelend_counts *counts = &trial->sum.counts;
	double share = trial->metric.update_share, samples = counts->samples;
	double surprise = (counts->updates / fmax(counts->commits, 1) - share) * samples;

	if (trial->metric.lenient && !may_poll(trial))
		surprise = fmax(surprise, 0);
	return trial->metric.kpi == KPI_UPDATES && share > 0 &&
	       fabs(surprise) <= SAMPLING_DEVIATIONS * sqrt(samples * share * (1 - share)) +
					 UNFINISHED_GAPS * share;
}

static double weighted_commits(const struct trial *trial)
{
	const struct corelend_counts *counts = &trial->sum.counts;
	double rare = fmax(counts->site_commits[trial->metric.rare_site], 0.5);

	if (!trial->metric.rare_share)
		return counts->commits;
	return pow(rare / trial->metric.rare_share, RARE_SITE_WEIGHT) *
	       pow(counts->commits, 1 - RARE_SITE_WEIGHT);
}

double trial_work(const struct trial *trial)
{
	return commits_will_do(trial) ? weighted_commits(trial) * trial->metric.update_share :
					kpi_work(trial->metric.kpi, &trial->sum.counts);
}

/* Where nothing is seen to poll, commits are events enough, however few of them write. */
static double events_for(const struct trial *trial, double work)
{
	return trial->metric.brief && !(trial->sum.flags & CORELEND_PERIOD_POLLED) &&
			       commits_will_do(trial) ?
		       work / trial->metric.update_share :
		       work;
}

static double work_done(const struct trial *trial)
{
	return fmax(trial_work(trial), 0.5 / events_for(trial, 1));
}

/*
 * In a crowd the clock says more of the neighbours than of the configuration, and rewards taking
 * their cores. CPU time does neither. The clock counts only where the share is left unused.
 */
static double charged_ns(const struct trial *trial)
{
	const struct cpu_share *cpu_share = &trial->metric.cpu_share;

	if (!cpu_share->share)
		return trial->sum.duration_ns;
	return fmax(trial->sum.cpu_ns * (trial->metric.greedy ? GREED_SURCHARGE : 1),
		    trial->sum.duration_ns * cpu_share->assured) /
	       cpu_share->share;
}

double trial_rate(const struct trial *trial)
{
	return work_done(trial) * SECOND / fmax(charged_ns(trial), 1);
}

/* The squared standard error of the rate, as a share of it, with intervals weighted by length. */
static double squared_error(const struct trial *trial)
{
	enum kpi counted = commits_will_do(trial) ? KPI_COMMITS : trial->metric.kpi;
	double work = fmax(kpi_work(counted, &trial->sum.counts), 0.5);

	if (trial->intervals < 2)
		return 1;
	return fmax(trial->weighted_squares[counted] * trial->sum.duration_ns / (work * work) - 1,
		    0) /
		       (trial->intervals - 1) +
	       1 / (work * work);
}

double trial_variance(const struct trial *trial)
{
	return fmin(squared_error(trial), 1) + LEAST_VARIANCE;
}

bool trial_finished(const struct trial *trial, double best_rate)
{
	double error = sqrt(squared_error(trial)), rate = trial_rate(trial);
	double best_work = best_rate * trial->sum.duration_ns / SECOND;
	bool brief = trial->metric.brief && !threads_depend(&trial->sum);
	uint64_t limit_ns = brief ? BRIEF_LIMIT : USUAL_LIMIT;

	if (trial->sum.duration_ns >= LONGEST_TRIAL)
		return true;
	if (trial->metric.cpu_share.share && trial->sum.duration_ns < USUAL_LIMIT)
		return false;
	if (trial->metric.brief && !brief && trial->sum.duration_ns < SHORTEST_TRIAL)
		return false;
	if (trial->intervals >= 2 && events_for(trial, best_work) >= LEAST_WORK &&
	    rate * (1 + 2 * error) < HOPELESS_SHARE * best_rate)
		return true;
	/* The error is the total's, and says little of the rare site. */
	if ((error <= WANTED_ERROR && !trial->metric.rare_share) ||
	    (brief && best_rate && rate * (1 - 2 * error) > RUNAWAY_FACTOR * best_rate))
		limit_ns = SHORTEST_BRIEF_TRIAL;
	return events_for(trial, trial_work(trial)) >= LEAST_WORK &&
	       trial->intervals >= FEWEST_INTERVALS && trial->sum.duration_ns >= limit_ns;
}

/* The least, over the sites that the untuned trials can speak for, of the rate against theirs. */
static double least_site_gain(const struct trial *trial, const struct trial untuned[2],
			      double (*time_ns)(const struct trial *trial), double deviations)
{
	double least = INFINITY;

	for (unsigned int site = 0; site < CORELEND_SITES; site++) {
		double commits = trial->sum.counts.site_commits[site], expected = INFINITY;

		for (const struct trial *other = untuned; other < untuned + 2; other++)
			expected = fmin(expected, other->sum.counts.site_commits[site] *
							  time_ns(trial) / fmax(time_ns(other), 1));
		if (expected >= LEAST_EXPECTED_COMMITS)
			least = fmin(least, (commits + deviations * sqrt(commits)) / expected);
	}
	return least;
}

static double elapsed_ns(const struct trial *trial)
{
	return trial->sum.duration_ns;
}

/* A site that polls commits less when it is served better, so there its count tells little. */
double trial_least_site_gain(const struct trial *trial, const struct trial untuned[2])
{
	return commits_will_do(trial) ?
		       least_site_gain(trial, untuned, charged_ns, SAMPLING_DEVIATIONS) :
		       INFINITY;
}

bool trial_starves(const struct trial *trial, const struct trial untuned[2])
{
	const struct interval *sum = &trial->sum;

	for (size_t word = 0; word < ARRAY_SIZE(sum->active.words); word++)
		if (untuned[0].sum.active.words[word] & untuned[1].sum.active.words[word] &
		    sum->alive.words[word] & ~sum->active.words[word])
			return true;
	return least_site_gain(trial, untuned, elapsed_ns, 0) < STARVED_SHARE ||
	       trial_least_site_gain(trial, untuned) < SLOWED_SHARE;
}
