// SPDX-License-Identifier: MIT
#include "agent/controllers/table.h"

#include "agent/controllers/loops/loops.h"
#include "agent/controllers/named/named.h"
#include "agent/controllers/pools/pools.h"
#include "agent/controllers/search/search.h"
#include "agent/controllers/speculation/speculation.h"

/*
 * A knob belongs to the first controller that claims it, and the demand of a later one overrides
 * that of an earlier one. This is also the order of the clauses in a reason.
 */
const struct controller_ops *const controller_table[] = {
	&search_controller, &speculation_controller, &pools_controller,
	&loops_controller,  &named_controller,	     NULL,
};
