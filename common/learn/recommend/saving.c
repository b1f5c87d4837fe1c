// SPDX-License-Identifier: MIT
/*
 * A run is stretches of tuned work, with short untuned measurements between them. Each stretch is
 * priced at the untuned rates on both sides of it, and their difference is its error. Time without
 * such work, like a serial part, is taken to be the same either way.
 */
#include "common/learn/recommend/saving.h"

#include <math.h>

#include "common/units.h"

/* Shorter untuned pieces are put together, until they are this long and hold this much work. */
#define SHORTEST_MEASUREMENT_NS MILLISECOND
#define LEAST_COMMITS 20

/* The error of a measurement that agrees with its neighbour, and of one that has none. */
#define LEAST_ERROR 0.06
#define LONE_ERROR 0.3

/* How much of a stretch shows the rate that it began with. */
#define OPENING_NS (20 * MILLISECOND)

/*
 * The error that all of a run's untuned measurements share, and that their number does not lessen.
 * Each is short, and begins with the caches as another configuration has left them. That makes it
 * too slow, so as much is also taken off the price.
 */
#define SHARED_ERROR 0.07

/* What corelend may cost outside transactions, which no counter shows: once, and as a share. */
#define UNSEEN_COST_NS (15 * MILLISECOND)
#define UNSEEN_SHARE 0.02

/* A gain must be within this factor of the true one, even if it is off by so many standard errors. */
#define TOLERANCE 1.25
#define STANDARD_ERRORS 2

static bool is_enough(const struct trial *untuned)
{
	const struct interval *sum = &untuned->sum;

	return sum->duration_ns >= SHORTEST_MEASUREMENT_NS &&
	       (sum->counts.commits >= LEAST_COMMITS || sum->counts.progress >= LEAST_COMMITS);
}

/* How many times as fast as @reference @trial was, and in @site_gain, its slowest site. */
static double gain_over(struct trial trial, struct trial reference, double *site_gain)
{
	reference.metric.brief = reference.metric.lenient = true;
	metric_calibrate(&reference.metric, &reference.sum.counts);
	trial.metric = reference.metric;
	if (site_gain)
		*site_gain = trial_least_site_gain(&trial,
						   (struct trial[]){ reference, reference });
	return trial_rate(&trial) / trial_rate(&reference);
}

/* @other is a second untuned measurement, which counts as much as @one only if it @flanks it. */
static void price(const struct saving_meter *meter, const struct trial *one,
		  const struct trial *other, bool flanks, struct saving *sum)
{
	double spent_ns = meter->stretch.sum.duration_ns, gain, second, site_gain, error;

	if (!is_enough(one)) {
		sum->variance += spent_ns * spent_ns;
		return;
	}
	gain = gain_over(meter->stretch, *one, &site_gain);
	second = is_enough(other) ? gain_over(meter->stretch, *other, NULL) : 0;
	error = second ? fmax(fabs(gain - second) / 2, LEAST_ERROR * gain) : LONE_ERROR * gain;
	/* With nothing after it, a stretch whose own rate has moved may be other work by now. */
	if (!flanks)
		error = fmax(error,
			     gain * fabs(log(gain_over(meter->stretch, meter->opening, NULL))));
	/* The program may be waiting for just the site that was left behind. */
	if (site_gain * UNEVEN_FACTOR < gain)
		error = fmax(error, gain - site_gain);
	if (second)
		gain = (gain + second) / 2;
	sum->priced_ns += spent_ns * gain;
	sum->saved_ns += spent_ns * (gain - 1);
	sum->variance += pow(spent_ns * error, 2);
}

static void price_stretch(const struct saving_meter *meter, struct saving *sum)
{
	if (!meter->stretch.intervals)
		return;
	if (is_enough(&meter->next))
		price(meter, &meter->next, &meter->last, is_enough(&meter->last), sum);
	else
		price(meter, &meter->last, &meter->earlier, false, sum);
}

void saving_add(struct saving_meter *meter, const struct interval *interval, bool untuned)
{
	if (untuned) {
		trial_add(&meter->next, interval);
		return;
	}
	if (is_enough(&meter->next)) {
		price_stretch(meter, &meter->closed);
		meter->earlier = meter->last;
		meter->last = meter->next;
		meter->next = meter->stretch = meter->opening = (struct trial){ 0 };
	}
	trial_add(&meter->stretch, interval);
	if (meter->opening.sum.duration_ns < OPENING_NS)
		trial_add(&meter->opening, interval);
}

void saving_restart(struct saving_meter *meter)
{
	struct saving sum = { 0 };

	saving_sum(meter, &sum);
	*meter = (struct saving_meter){ .closed = sum };
}

void saving_sum(const struct saving_meter *meter, struct saving *sum)
{
	sum->priced_ns += meter->closed.priced_ns;
	sum->saved_ns += meter->closed.saved_ns;
	sum->variance += meter->closed.variance;
	price_stretch(meter, sum);
}

double saving_gain(const struct saving *saving, uint64_t run_ns)
{
	double shared_ns = SHARED_ERROR * saving->priced_ns;
	double saved_ns = saving->saved_ns - shared_ns, untuned_ns = run_ns + saved_ns;
	double margin_ns = STANDARD_ERRORS * sqrt(saving->variance + pow(shared_ns, 2) +
						  pow(UNSEEN_COST_NS + UNSEEN_SHARE * run_ns, 2));

	if (!run_ns || fabs(saved_ns) < margin_ns ||
	    untuned_ns > TOLERANCE * (untuned_ns - margin_ns))
		return 0;
	return untuned_ns / run_ns;
}
