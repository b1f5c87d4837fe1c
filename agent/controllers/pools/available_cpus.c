// SPDX-License-Identifier: MIT
/*
 * What a process can use is what it got, plus its part of what nobody took. Spinning cannot inflate
 * that, since it only turns idle time into the process's own. Each sharer counts an equal part of
 * the idle time, so that two never grow into the same CPU.
 *
 * Idle time comes in steps of 10 ms, so a CUSUM in each direction decides when the figure has
 * moved. Two things are quicker: the coming and going of a sharer, and at launch the run queues.
 */
#include "agent/controllers/pools/available_cpus.h"

#include <math.h>
#include <sys/param.h>

#include "common/units.h"

/* A CPU counts as whole if no more than this part is missing, as daemons and a host take. */
#define TOLERANCE 0.3

/* Above the rounding of two CPUs' times. That of more grows with the root of their number. */
#define ALARM_LEVEL (20 * MILLISECOND)

static void set_estimate(struct available_cpus *available, double cpus)
{
	available->estimate = fmax(1, fmin(cpus, available->ceiling));
	available->less = available->more = (struct available_cpus_evidence){ 0 };
}

static void weigh(struct available_cpus *available, struct available_cpus_evidence *evidence,
		  double excess_ns, double usable_ns, double elapsed_ns)
{
	evidence->level_ns += excess_ns;
	evidence->usable_ns += usable_ns;
	evidence->elapsed_ns += elapsed_ns;
	if (evidence->level_ns <= 0)
		*evidence = (struct available_cpus_evidence){ 0 };
	else if (evidence->level_ns > ALARM_LEVEL * sqrt(fmax(available->ceiling / 2.0, 1)))
		set_estimate(available, evidence->usable_ns / evidence->elapsed_ns + TOLERANCE);
}

/* Returns whether the estimate has changed. */
static bool share_equally(struct available_cpus *available,
			  const struct available_cpus_sample *sample)
{
	unsigned int equal = sample->ceiling / sample->sharers;
	bool changes = sample->ceiling != available->ceiling ||
		       (sample->sharers > available->sharers && equal < available->estimate) ||
		       (sample->sharers < available->sharers && equal > available->estimate);

	available->ceiling = sample->ceiling;
	available->sharers = sample->sharers;
	if (changes)
		set_estimate(available, equal);
	return changes;
}

unsigned int available_cpus_update(struct available_cpus *available,
				   const struct available_cpus_sample *sample)
{
	double usable_ns = sample->own_ns + (double)sample->idle_ns / sample->sharers;
	double elapsed_ns = sample->elapsed_ns;

	/* After such a change, the sample is of a time that is over. */
	if (!share_equally(available, sample) && sample->elapsed_ns) {
		weigh(available, &available->less,
		      (available->estimate - TOLERANCE) * elapsed_ns - usable_ns, usable_ns,
		      elapsed_ns);
		weigh(available, &available->more,
		      usable_ns - (available->estimate + 1 - TOLERANCE) * elapsed_ns, usable_ns,
		      elapsed_ns);
	}
	/*
	 * The best of all readings, since a task that is runnable at one may be gone by the next.
	 */
	if (sample->age_ns < RUN_QUEUE_TIME_NS) {
		available->most_vacant = MAX(available->most_vacant, MAX(sample->vacant, 1));
		return MIN(available->estimate, available->most_vacant);
	}
	if (available->most_vacant && available->most_vacant < available->estimate)
		set_estimate(available, available->most_vacant);
	available->most_vacant = 0;
	return available->estimate;
}

bool available_cpus_may_fall(const struct available_cpus *available)
{
	return available->estimate > 1 && available->less.level_ns > 0;
}
