/* SPDX-License-Identifier: MIT */
/*
 * The calls that GCC's code makes, which both OpenMP libraries serve: all that start a team of
 * threads, and those that wait. GOMP_teams_reg(), target regions and OpenACC start no thread on the
 * host; the parallel regions inside them come through here.
 */
#ifndef CORELEND_POOLS_OPENMP_H
#define CORELEND_POOLS_OPENMP_H

#include "lib/pools/pool.h"

/* Finds the library's omp_* functions, without calling any. */
bool openmp_prepare(struct pool *pool);

/* As pool_ops.find_handler. */
handler *openmp_find_handler(enum hook_symbol symbol);

#endif
