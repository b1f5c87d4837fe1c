/* SPDX-License-Identifier: MIT */
/* Puts this process, and what it starts, under a real quota of one CPU. */
#ifndef CORELEND_BENCH_QUOTA_H
#define CORELEND_BENCH_QUOTA_H

#include <stdbool.h>

/* False if no control group can be made. */
bool quota_enter(void);

/* The same, and if it fails prints that the row @name is skipped. */
bool quota_enter_or_skip(const char *name);

/* Goes back, and removes the group. Does nothing outside one. Also called at exit. */
void quota_leave(void);

#endif
