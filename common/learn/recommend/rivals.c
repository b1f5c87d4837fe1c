// SPDX-License-Identifier: MIT
/*
 * A search of a few milliseconds can be wrong, and the best configuration moves with the work
 * between transactions and with where the host puts the cores. So a choice is never final. Each
 * rival is retried once a multiple of what that costs has passed, and the multiple doubles with each
 * retry. It replaces the choice if it is faster than the choice was both before and after.
 */
#include "common/learn/recommend/rivals.h"

#include <math.h>
#include <sys/param.h>

#include "common/knobs.h"
#include "common/units.h"

/* A retry's usual length. */
#define RETRY_NS (4.5 * MILLISECOND)

/* The least that it is taken to cost, as a share of that: changing over leaves the caches cold. */
#define LEAST_LOSS 0.3

/* Retries of the untuned program also measure the run's gain, so they stay the most frequent. */
#define FIRST_PATIENCE 16
#define MOST_PATIENCE 1024
#define MOST_UNTUNED_PATIENCE 256

/* The other back ends seldom catch up from this far behind, so only a long phase retries them. */
#define FAR_BEHIND 0.75
#define FIRST_PATIENCE_IF_BEHIND 256

/* When the choice's rate has moved by this factor since, a rival's last retry says little. */
#define OUTDATED_FACTOR 1.6

/* More than for a search's winner, since there are many more occasions to be lucky. */
#define WINNING_MARGIN 1.06

/* The share of commits that write may drift far from the search's. So many samples tell it. */
#define CALIBRATING_SAMPLES 64

/* What is assumed of one that the search did not try. */
#define UNTRIED_SHARE 0.7

/* The latest search's last trial of @knobs, or NULL. */
static const struct trial_record *searched(const struct tuner *tuner,
					   const struct corelend_knobs *knobs)
{
	for (size_t age = 1; age <= MIN(tuner->trial_count, TUNER_HISTORY); age++) {
		const struct trial_record *trial =
			&tuner->history[(tuner->trial_count - age) % TUNER_HISTORY];

		if (trial->search == tuner->searches &&
		    knobs_same_configuration(&trial->knobs, knobs))
			return trial;
	}
	return NULL;
}

static struct rival *find(struct rivals *rivals, const struct corelend_knobs *knobs)
{
	for (struct rival *rival = rivals->list; rival < rivals->list + rivals->count; rival++)
		if (knobs_same_configuration(&rival->knobs, knobs))
			return rival;
	return NULL;
}

static void enlist(struct rivals *rivals, const struct tuner *tuner,
		   const struct corelend_knobs *wanted)
{
	struct corelend_knobs knobs = settings_impose(&tuner->settings, wanted);
	const struct trial_record *trial = searched(tuner, &knobs);
	const struct trial_record *chosen = searched(tuner, &tuner->knobs);
	double share = trial && chosen ? trial->rate / chosen->rate : UNTRIED_SHARE;
	bool behind = rivals->count && knobs.backend != CORELEND_BACKEND_LOCK && share < FAR_BEHIND;

	if (rivals->count < MOST_RIVALS && !find(rivals, &knobs) && !(trial && trial->starved))
		rivals->list[rivals->count++] = (struct rival){
			.knobs = knobs,
			.share = share,
			.patience = behind ? FIRST_PATIENCE_IF_BEHIND : FIRST_PATIENCE,
		};
}

static void start(struct rivals *rivals, const struct tuner *tuner)
{
	struct corelend_knobs lock = tuner->settings.knobs;
	const struct trial_record *other = NULL;

	*rivals = (struct rivals){ .search = tuner->searches, .retries = rivals->retries };
	rivals->current.metric = tuner->trial.metric;
	/* A retry is right beside its reference, so it also catches polling that went unseen. */
	rivals->current.metric.lenient = false;
	enlist(rivals, tuner, &tuner->settings.knobs);
	enlist(rivals, tuner, &tuner->knobs);
	lock.backend = CORELEND_BACKEND_LOCK;
	enlist(rivals, tuner, &lock);
	lock.threads = 1;
	enlist(rivals, tuner, &lock);
	for (const struct trial_record *trial = tuner->history;
	     trial < tuner->history + MIN(tuner->trial_count, TUNER_HISTORY); trial++)
		if (trial->search == tuner->searches && trial->stage == TUNER_SEARCHING &&
		    trial->knobs.backend != CORELEND_BACKEND_LOCK &&
		    (!other || trial->rate > other->rate))
			other = trial;
	if (!other || other->rate < FAR_BEHIND * tuner->best_rate)
		enlist(rivals, tuner, &tuner->passed_over);
	if (other)
		enlist(rivals, tuner, &other->knobs);
}

const struct corelend_knobs *rivals_knobs(const struct rivals *rivals, const struct tuner *tuner)
{
	return rivals->stage == RIVALS_RETRYING ? &rivals->retried->knobs : &tuner->knobs;
}

static void enter(struct rivals *rivals, enum rivals_stage stage)
{
	rivals->warm = stage != RIVALS_RETRYING && rivals->stage != RIVALS_RETRYING;
	rivals->stage = stage;
	rivals->current = (struct trial){ .metric = rivals->current.metric };
}

void rivals_rest(struct rivals *rivals)
{
	if (rivals->stage != RIVALS_RESTING)
		enter(rivals, RIVALS_RESTING);
}

void rivals_add(struct rivals *rivals, const struct interval *interval)
{
	rivals->clock_ns += interval->duration_ns;
	if (rivals->warm)
		trial_add(&rivals->current, interval);
	rivals->warm = true;
	if (rivals->stage != RIVALS_RESTING)
		return;
	counts_accumulate(&rivals->recent, NULL, &interval->counts);
	if (rivals->recent.samples >= CALIBRATING_SAMPLES) {
		/* Even if the choice writes nothing, a rival that does is to get the credit. */
		rivals->recent.updates += !rivals->recent.updates;
		metric_calibrate(&rivals->current.metric, &rivals->recent);
		rivals->recent = (struct corelend_counts){ 0 };
	}
}

/* Unlike a rate of work, this can be compared across calibrations. */
static double commit_rate(const struct trial *trial)
{
	return fmax(trial->sum.counts.commits, 1) * SECOND / fmax(trial->sum.duration_ns, 1);
}

/* How many times its wait has passed. */
static double urgency(const struct rivals *rivals, const struct rival *rival, double rate)
{
	bool outdated = fabs(log(rate / rival->beside_rate)) > log(OUTDATED_FACTOR);
	double cost_ns = fmax(RETRY_NS, rivals->retry.sum.duration_ns) *
			 fmax(1 - rival->share, LEAST_LOSS);

	return (rivals->clock_ns - rival->tried_ns) /
	       (cost_ns * (outdated ? FIRST_PATIENCE : rival->patience));
}

static void retry_if_due(struct rivals *rivals, const struct tuner *tuner)
{
	double rate = commit_rate(&rivals->before), greatest = 1;

	rivals->retried = NULL;
	for (struct rival *rival = rivals->list; rival < rivals->list + rivals->count; rival++) {
		rival->beside_rate = rival->beside_rate ?: rate;
		if (!knobs_same_configuration(&rival->knobs, &tuner->knobs) &&
		    urgency(rivals, rival, rate) > greatest) {
			greatest = urgency(rivals, rival, rate);
			rivals->retried = rival;
		}
	}
	enter(rivals, rivals->retried ? RIVALS_RETRYING : RIVALS_RESTING);
}

static void note_share(struct rivals *rivals, struct rival *rival, double share, double beside_rate)
{
	rival->share = share;
	rival->beside_rate = beside_rate;
	rival->tried_ns = rivals->clock_ns;
	rival->patience = MIN(2 * rival->patience,
			      rival == rivals->list ? MOST_UNTUNED_PATIENCE : MOST_PATIENCE);
}

/* Threads with roles gain at each other's cost, so there a site has a claim only to its untuned rate. */
static bool starves(const struct trial *trial, const struct tuner *tuner,
		    const struct trial choice[2])
{
	return trial_starves(trial, trial->metric.rare_share ? tuner->untuned : choice);
}

/* What the untuned program does to a site is no starvation, whatever the choice did for it. */
static bool beats(const struct rivals *rivals, const struct tuner *tuner,
		  const struct trial *choice)
{
	return trial_rate(&rivals->retry) > WINNING_MARGIN * trial_rate(choice) &&
	       (rivals->retried == rivals->list ||
		!starves(&rivals->retry, tuner, (struct trial[]){ *choice, *choice }));
}

static void finish_retry(struct rivals *rivals, const struct tuner *tuner)
{
	rivals->retry = rivals->current;
	rivals->retries++;
	note_share(rivals, rivals->retried,
		   trial_rate(&rivals->retry) / trial_rate(&rivals->before),
		   commit_rate(&rivals->before));
	enter(rivals, beats(rivals, tuner, &rivals->before) ? RIVALS_RECHECKING : RIVALS_RESTING);
}

static void change_choice(struct rivals *rivals, struct tuner *tuner, const struct rival *choice,
			  const struct trial *own, const struct trial *old)
{
	double gain = trial_rate(own) / trial_rate(old);

	rivals->replaced = find(rivals, &tuner->knobs);
	if (rivals->replaced)
		note_share(rivals, rivals->replaced, 1, commit_rate(old));
	for (struct rival *rival = rivals->list; rival < rivals->list + rivals->count; rival++) {
		rival->share /= gain;
		rival->beside_rate *= commit_rate(own) / commit_rate(old);
	}
	tuner_replace_choice(tuner, &choice->knobs, gain);
}

static void replace_choice(struct rivals *rivals, struct tuner *tuner)
{
	rivals->after = rivals->current;
	change_choice(rivals, tuner, rivals->retried, &rivals->retry, &rivals->after);
	enter(rivals, rivals->replaced && rivals->retried != rivals->list ? RIVALS_ON_PROBATION :
									    RIVALS_RESTING);
}

static void judge_probation(struct rivals *rivals, struct tuner *tuner)
{
	if (rivals->current.sum.duration_ns < tuner_probation_ns(tuner))
		return;
	if (starves(&rivals->current, tuner, (struct trial[]){ rivals->before, rivals->after })) {
		change_choice(rivals, tuner, rivals->replaced, &rivals->after, &rivals->retry);
		rivals->retried->patience = MOST_PATIENCE;
	}
	enter(rivals, RIVALS_RESTING);
}

void rivals_judge(struct rivals *rivals, struct tuner *tuner)
{
	bool retrying = rivals->stage == RIVALS_RETRYING;

	if (tuner->stage != TUNER_SETTLED || !tuner->gain) {
		rivals_rest(rivals);
	} else if (rivals->search != tuner->searches) {
		start(rivals, tuner);
	} else if (rivals->stage == RIVALS_ON_PROBATION) {
		judge_probation(rivals, tuner);
	} else if (!trial_finished(&rivals->current, retrying ? trial_rate(&rivals->before) : 0)) {
		return;
	} else if (retrying) {
		finish_retry(rivals, tuner);
	} else if (rivals->stage == RIVALS_RECHECKING && beats(rivals, tuner, &rivals->current)) {
		replace_choice(rivals, tuner);
	} else if (tuner->held) {
		enter(rivals, RIVALS_RESTING);
	} else {
		rivals->before = rivals->current;
		retry_if_due(rivals, tuner);
	}
}
