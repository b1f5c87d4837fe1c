// SPDX-License-Identifier: MIT
/*
 * A gain is relative, so programs that count different things compare, and handing each core to
 * the greatest gain maximises the product of their speeds. That is proportional fairness: Kelly,
 * "Charging and rate control for elastic traffic" (1997).
 */
#include "common/learn/gain.h"

#include <math.h>
#include <string.h>

/* A core that adds less than this share of what the others average is lost in a trial's noise. */
#define LEAST_EFFICIENCY 0.1

void gain_record(struct gain_curve *curve, unsigned int cores, double rate)
{
	struct gain_point *point = curve->points, *end = point + curve->count;

	if (!cores || !isnormal((float)rate) || rate < 0)
		return;
	while (point < end && point->cores < cores)
		point++;
	if (point < end && point->cores == cores) {
		point->rate = fmax(point->rate, rate);
	} else if (curve->count < GAIN_POINTS) {
		memmove(point + 1, point, (end - point) * sizeof(*point));
		*point = (struct gain_point){ cores, rate };
		curve->count++;
	}
}

/* Straight between the points and on past the last, and never falling: cores can be left unused. */
double gain_speed_on(const struct gain_curve *curve, unsigned int cores)
{
	struct gain_point last = { 0 };
	double slope = 0;

	for (unsigned int index = 0; index < curve->count && last.cores < cores; index++) {
		struct gain_point next = curve->points[index];

		next.rate = fmaxf(next.rate, last.rate);
		slope = (next.rate - last.rate) / (double)(next.cores - last.cores);
		last = next;
	}
	return last.rate + slope * ((double)cores - last.cores);
}

double gain_of_next(const struct gain_curve *curve, unsigned int cores)
{
	double speed, slope;

	if (!cores)
		return INFINITY;
	/* What is not measured is taken to scale, so that it gets the cores to be measured on. */
	if (!curve->count)
		return 1.0 / cores;
	speed = gain_speed_on(curve, cores);
	slope = gain_speed_on(curve, cores + 1) - speed;
	/* One thread runs uninstrumented, so it may take several more to gain at all. */
	for (const struct gain_point *point = curve->points; point < curve->points + curve->count;
	     point++)
		if (point->cores > cores)
			slope = fmax(slope, (point->rate - speed) / (point->cores - cores));
	return slope * cores < LEAST_EFFICIENCY * speed ? 0 : slope / speed;
}
