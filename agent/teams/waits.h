/* SPDX-License-Identifier: MIT */
/* Whether teams that other work has left short of CPUs are faster spinning all the same. Pure. */
#ifndef CORELEND_AGENT_WAITS_H
#define CORELEND_AGENT_WAITS_H

#include <stdbool.h>
#include <stdint.h>

/**
 * struct waits - zeroed to start, and whenever the shortage is over
 * @spins: the way of waiting that is in force
 * @began_ns: of the present window
 * @regions: the process's total at that time
 * @other_rate: regions a second in the last window of the other way
 * @windows: since the way was changed
 * @retries: how often the other way was tried again
 */
struct waits {
	bool spins;
	uint64_t began_ns, regions;
	double other_rate;
	unsigned int windows, retries;
};

/* Takes the process's total of @regions at each round of a shortage, and sets @waits->spins. */
void waits_step(struct waits *waits, uint64_t regions, uint64_t now_ns);

#endif
