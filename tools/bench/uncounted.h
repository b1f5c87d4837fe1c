/* SPDX-License-Identifier: MIT */
/*
 * Put ahead of each of the TM runtime's sources, this makes a runtime that counts nothing, samples
 * nothing and keeps its first decision for good. The benchmark measures those costs against it.
 */
#include "lib/tm/sampling.h"

#define corelend_count(counter, amount) ((void)(counter), (void)(amount))
#define tm_monitor_count_commit(monitor) ((void)(monitor))
#define tm_monitor_begin(monitor, site) true
