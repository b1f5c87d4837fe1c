/* SPDX-License-Identifier: MIT */
/* Checks that the program's address space is still as a job found it. */
#ifndef CORELEND_SPECULATE_LAYOUT_H
#define CORELEND_SPECULATE_LAYOUT_H

#include "lib/speculate/commit.h"

/* Unless it fails, the program has one thread and can use the job's pages as the worker did. */
enum corelend_failure layout_check(struct commit *commit);

#endif
