/* SPDX-License-Identifier: MIT */
/*
 * Put ahead of each of the TM runtime's sources, this makes a runtime that counts nothing, samples
 * nothing and keeps its first decision for good. The benchmark measures those costs against it.
 */
#include "lib/tm/sampling.h"

#define corelend_count(counter, amount) ((void)(counter), (void)(amount))
#define tm_sampler_count_commit(sampler) ((void)(sampler))
#define tm_sampler_begin(sampler, site) true
