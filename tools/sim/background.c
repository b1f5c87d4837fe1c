// SPDX-License-Identifier: MIT
#include "tools/sim/background.h"

#include <math.h>

/* Beyond any simulated time, and still safe to add to. */
#define NEVER 0x1p60

static uint64_t draw_length(struct background *background, double mean)
{
	return 1 + (uint64_t)fmin(-mean * log(1 - random_uniform(&background->random)), NEVER);
}

struct background background_start(double load, double burst, struct random random)
{
	struct background background = { .start = NEVER, .end = NEVER, .random = random };

	if (!load)
		return background;
	background.busy = burst;
	background.idle = burst * (1 - load) / load;
	background.start = random_uniform(&background.random) < load ?
				   0 :
				   draw_length(&background, background.idle);
	background.end = background.start + draw_length(&background, burst);
	return background;
}

void background_advance(struct background *background, uint64_t now)
{
	while (background->end <= now) {
		background->start = background->end + draw_length(background, background->idle);
		background->end = background->start + draw_length(background, background->busy);
	}
}
