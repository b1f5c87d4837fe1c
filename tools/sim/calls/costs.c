// SPDX-License-Identifier: MIT
#include "tools/sim/calls/costs.h"

const struct costs live_costs = {
	.start = 9000000,
	.loan = 4000000,
	.spawn = 1000000,
	.count = 20,
	.observe = 1100,
	.dispatch = 8000,
	.predict = 200,
	.commit = 1200,
	.accept = 400,
	.compare = 70,
	.inspect = 2000,
	.apply = 400,
	.wake = 50000,
	.job = 25000,
	.call = 1000,
	.fault = 7000,
	.refresh = 1000,
	.scan = 200,
	.learning_failures = 1,
	.held_pages = 1024,
	.sharing = 5,
	.crowding = 10,
	.tracking = 40,
	.jitter = 15,
};
