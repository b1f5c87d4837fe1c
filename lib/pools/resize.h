/* SPDX-License-Identifier: MIT */
/*
 * Thread counts under the knob resize=yes, for programs that have not set OpenMP's dynamic flag.
 * Such a program may rely on any count that it knows. So a num_threads clause is always obeyed,
 * and nothing changes once it has called omp_set_num_threads(). A module's answer from
 * omp_get_max_threads() follows the load only until the module starts a team with no clause. From
 * then on both stay at the least that it was told, so no array that it has sized is too short.
 */
#ifndef CORELEND_POOLS_RESIZE_H
#define CORELEND_POOLS_RESIZE_H

#include <limits.h>

#include "lib/pools/pool.h"

/* Stays true once it has been, so that what was changed is put back when the agent goes. */
bool resize_is_permitted(void);

/* The most threads that a pool should use now; UINT_MAX when there is no plan. */
unsigned int resize_limit(void);

#define RESIZE_ANY UINT_MAX

/*
 * For a region with that @code and no num_threads clause. Returns the size that its team must have,
 * RESIZE_ANY, or 0 to leave that to the library.
 */
unsigned int resize_team(const struct pool *pool, void *code);

handler resize_on_get_threads, resize_on_set_threads;

#endif
