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

static void believe(struct room *room, double cpus)
{
	room->believed = fmax(1, fmin(cpus, room->ceiling));
	room->less = room->more = (struct room_evidence){ 0 };
}

static void weigh(struct room *room, struct room_evidence *evidence, double excess_ns,
		  double usable_ns, double elapsed_ns)
{
	evidence->level_ns += excess_ns;
	evidence->usable_ns += usable_ns;
	evidence->elapsed_ns += elapsed_ns;
	if (evidence->level_ns <= 0)
		*evidence = (struct room_evidence){ 0 };
	else if (evidence->level_ns > ALARM_LEVEL * sqrt(fmax(room->ceiling / 2.0, 1)))
		believe(room, evidence->usable_ns / evidence->elapsed_ns + TOLERANCE);
}

/* Returns whether the belief has changed. */
static bool share_equally(struct room *room, const struct room_sample *sample)
{
	unsigned int equal = sample->ceiling / sample->sharers;
	bool changes = sample->ceiling != room->ceiling ||
		       (sample->sharers > room->sharers && equal < room->believed) ||
		       (sample->sharers < room->sharers && equal > room->believed);

	room->ceiling = sample->ceiling;
	room->sharers = sample->sharers;
	if (changes)
		believe(room, equal);
	return changes;
}

unsigned int room_step(struct room *room, const struct room_sample *sample)
{
	double usable_ns = sample->own_ns + (double)sample->idle_ns / sample->sharers;
	double elapsed_ns = sample->elapsed_ns;

	/* After such a change, the sample is of a time that is over. */
	if (!share_equally(room, sample) && sample->elapsed_ns) {
		weigh(room, &room->less, (room->believed - TOLERANCE) * elapsed_ns - usable_ns,
		      usable_ns, elapsed_ns);
		weigh(room, &room->more, usable_ns - (room->believed + 1 - TOLERANCE) * elapsed_ns,
		      usable_ns, elapsed_ns);
	}
	/* The best of all glances, since a task that is runnable at one may be gone by the next. */
	if (sample->age_ns < ROOM_GLANCE_NS) {
		room->most_vacant = MAX(room->most_vacant, MAX(sample->vacant, 1));
		return MIN(room->believed, room->most_vacant);
	}
	if (room->most_vacant && room->most_vacant < room->believed)
		believe(room, room->most_vacant);
	room->most_vacant = 0;
	return room->believed;
}

bool room_is_in_doubt(const struct room *room)
{
	return room->believed > 1 && room->less.level_ns > 0;
}
