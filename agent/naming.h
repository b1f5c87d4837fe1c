/* SPDX-License-Identifier: MIT */
/* What a client has while root names it. agent/named/ keeps it, and a controller reports it. */
#ifndef CORELEND_AGENT_NAMING_H
#define CORELEND_AGENT_NAMING_H

#include <corelend/maps.h>

#include "common/learn/gang/turn_trial.h"
#include "common/learn/gang/turns.h"
#include "common/names.h"

/**
 * struct naming - zeroed when the client is named
 * @label: of the name that covers it
 * @checked_ns: when that was last found to
 * @busy_ns: when it was last seen to be busy
 * @spun_ns: and to spin, or 0
 * @sample: the observer's totals at the last tick, while it spins
 * @member: its part in the plan of turns
 * @width: how many of its threads were runnable in recent ticks
 * @held: the module holds it
 * @outcome: why it takes turns now, or does not
 * @gain: the useful work with turns over that without, while that is GANG_GAIN
 * @rival_ns: when it last competed for CPUs with another process that spins
 * @turns: how often it was released for a turn
 * @held_ns: how long it has waited for those
 */
struct naming {
	char label[NAME_LABEL_SIZE];
	uint64_t checked_ns, busy_ns, spun_ns;
	struct corelend_sched_sample sample;
	struct gang_member member;
	struct gang_width width;
	bool held;
	enum gang_outcome outcome;
	double gain;
	uint64_t rival_ns, turns, held_ns;
};

#endif
