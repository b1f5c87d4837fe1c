// SPDX-License-Identifier: MIT
/* Random walks that share one generator, so that each depends on the one before. */
#include "tools/workloads/loops/digest.h"
#include "tools/workloads/serial/random.h"

#define WALKS 2000
#define RECORDS 500
#define STEPS 600

static double places[WALKS][RECORDS];

int main(void)
{
	uint64_t state = seeded(1);

	for (int walk = 0; walk < WALKS; walk++) {
		double place = 0;

		for (int record = 0; record < RECORDS; record++) {
			for (int step = 0; step < STEPS; step++)
				place += uniform(&state) - 0.5;
			places[walk][record] = place;
		}
	}
	print_digest(places, sizeof(places));
	return 0;
}
